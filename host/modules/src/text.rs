/// Reads UTF-8, or UTF-16 after a byte order mark, as Windows PowerShell writes it.
pub fn decode(bytes: &[u8]) -> anyhow::Result<String> {
    let (text, _, is_damaged) = encoding_rs::UTF_8.decode(bytes);
    anyhow::ensure!(!is_damaged, "it is not UTF-8; save the file as UTF-8");
    Ok(text.into_owned())
}
