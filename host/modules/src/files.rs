//! Reading no more of a file than it can sensibly hold.

use std::io::{self, Read};
use std::path::Path;
use std::sync::OnceLock;

/// For anything that a person writes, and for keys and certificates.
pub const DOCUMENT: usize = 16 << 20;
/// For what `kubectl get` prints of a whole cluster.
pub const EXPORT: usize = 1 << 30;

pub fn read(path: &Path) -> io::Result<Vec<u8>> {
    read_up_to(path, DOCUMENT)
}

pub fn read_up_to(path: &Path, limit: usize) -> io::Result<Vec<u8>> {
    let file = std::fs::File::open(path)?;
    check(file.metadata()?.len(), limit)?;
    // A pipe or a device gives no size.
    read_all(file, limit)
}

pub fn is_stdin(path: &Path) -> bool {
    path.as_os_str() == "-"
}

pub fn name(path: &Path) -> String {
    if is_stdin(path) { "standard input".to_owned() } else { path.display().to_string() }
}

/// `-` is standard input, which gives the same each time.
pub fn read_or_stdin(path: &Path, limit: usize) -> io::Result<Vec<u8>> {
    static STDIN: OnceLock<Result<Vec<u8>, String>> = OnceLock::new();
    if !is_stdin(path) {
        return read_up_to(path, limit);
    }
    let read = || read_all(io::stdin(), limit).map_err(|error| error.to_string());
    STDIN.get_or_init(read).clone().map_err(io::Error::other)
}

fn read_all(reader: impl Read, limit: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let length = reader.take((limit as u64).saturating_add(1)).read_to_end(&mut bytes)?;
    check(length as u64, limit)?;
    Ok(bytes)
}

fn check(length: u64, limit: usize) -> io::Result<()> {
    if length <= limit as u64 {
        return Ok(());
    }
    let message = format!("it is over {}; make it smaller", with_unit(limit));
    Err(io::Error::new(io::ErrorKind::FileTooLarge, message))
}

fn with_unit(bytes: usize) -> String {
    for (unit, size) in [("GiB", 1 << 30), ("MiB", 1 << 20), ("KiB", 1 << 10)] {
        if bytes.is_multiple_of(size) {
            return format!("{} {unit}", bytes / size);
        }
    }
    format!("{bytes} B")
}
