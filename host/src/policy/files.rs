use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

pub fn is_module(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "wasm")
}

/// Writes a file in one step, so that a failure loses nothing and no reader sees half of it.
pub fn replace(path: &Path, bytes: &[u8]) -> std::io::Result<()> {
    let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    let existing = path.metadata().map(|metadata| metadata.permissions());
    let mut file = tempfile::Builder::new()
        .permissions(existing.unwrap_or(PermissionsExt::from_mode(0o644)))
        .tempfile_in(path.parent().unwrap_or(&path))?;
    file.write_all(bytes)?;
    file.persist(path)?;
    Ok(())
}
