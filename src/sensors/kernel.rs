//! Reads the kernel's small text files, and tells apart the ways in which that fails.

use std::cell::RefCell;
use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

/// `proc/stat` of a machine with thousands of threads is the longest file, at under a tenth of this.
const MAX_FILE_BYTES: usize = 4 << 20;

/// Why a source gave no reading. Later kinds are the more useful to hear of.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub enum Fault {
    #[error("absent: {0}")]
    Absent(String),
    #[error("broken: {0}")]
    Broken(String),
    #[error("denied: {0}")]
    Denied(String),
}

impl Fault {
    pub(super) fn io(path: &Path, error: &io::Error) -> Self {
        let path = path.display();
        match error.kind() {
            io::ErrorKind::NotFound => Self::Absent(format!("{path} does not exist")),
            io::ErrorKind::PermissionDenied => Self::Denied(format!("may not read {path}")),
            _ => Self::Broken(format!("{path}: {error}")),
        }
    }

    pub(super) fn broken(path: &Path, problem: impl Display) -> Self {
        Self::Broken(format!("{} {problem}", path.display()))
    }
}

/// Hands the text of `file` to `parse`, which must not read another file meanwhile. One buffer
/// serves the thousand files of a sample.
pub fn parse_file<T>(mut file: File, parse: impl FnOnce(&str) -> T) -> io::Result<T> {
    thread_local!(static BUFFER: RefCell<Vec<u8>> = RefCell::new(vec![0; 16 << 10]));
    BUFFER.with_borrow_mut(|buffer| {
        let mut length = 0;
        loop {
            match file.read(&mut buffer[length..])? {
                0 => break,
                read => length += read,
            }
            if length >= MAX_FILE_BYTES {
                return Err(io::ErrorKind::FileTooLarge.into());
            }
            if length == buffer.len() {
                buffer.resize(2 * length, 0);
            }
        }
        Ok(match str::from_utf8(&buffer[..length]) {
            Ok(text) => parse(text),
            Err(_) => parse(&String::from_utf8_lossy(&buffer[..length])),
        })
    })
}

/// What `parse` makes of the file at `path`. `None` from it means that the file is garbled.
pub fn read<T>(path: &Path, parse: impl FnOnce(&str) -> Option<T>) -> Result<T, Fault> {
    File::open(path)
        .and_then(|file| parse_file(file, parse))
        .map_err(|error| Fault::io(path, &error))?
        .ok_or_else(|| Fault::broken(path, "is not in the kernel's format"))
}

/// A one-line attribute, or nothing if it cannot be read.
pub fn attribute(path: &Path) -> String {
    read(path, |text| Some(shorten(text.trim()).to_owned())).unwrap_or_default()
}

/// Enough of `text` to recognise it by, so that no odd name gets a whole sample refused.
pub fn shorten(text: &str) -> &str {
    &text[..text.floor_char_boundary(255)]
}

pub fn number(text: &str) -> Option<u64> {
    text.trim().parse().ok()
}

/// The number that follows `key` at the start of a line.
pub fn field(text: &str, key: &str) -> Option<u64> {
    text.lines().find_map(|line| {
        let rest = line.strip_prefix(key)?.strip_prefix([' ', '\t'])?;
        rest.split_ascii_whitespace().next()?.parse().ok()
    })
}

/// The names and paths in a folder, in order.
pub fn entries(folder: &Path) -> Result<Vec<(String, PathBuf)>, Fault> {
    let listing = fs::read_dir(folder).map_err(|error| Fault::io(folder, &error))?;
    let mut entries: Vec<_> = listing
        .flatten()
        .filter_map(|entry| Some((entry.file_name().into_string().ok()?, entry.path())))
        .collect();
    entries.sort();
    Ok(entries)
}

/// Whether `name` is `prefix` and a number, as `eth0` is.
pub fn is_numbered(name: &str, prefix: &str) -> bool {
    name.strip_prefix(prefix)
        .is_some_and(|rest| !rest.is_empty() && rest.bytes().all(|byte| byte.is_ascii_digit()))
}
