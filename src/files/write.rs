//! Writing files: all or nothing, and CSV that a spreadsheet can open without running anything.

use std::fmt::Write as _;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use flate2::Compression;
use flate2::write::GzEncoder;

#[derive(Debug, thiserror::Error)]
#[error("cannot write {}", path.display())]
pub struct WriteError {
    path: PathBuf,
    source: io::Error,
}

/// Replaces `path` with what `write` produces, or leaves it as it was. Devices and pipes, which
/// cannot be replaced, are written to directly.
pub fn write_atomically(
    path: &Path,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<(), WriteError> {
    replace(path, write).map_err(|source| WriteError {
        path: path.to_owned(),
        source,
    })
}

fn replace(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    static DRAFTS: AtomicU64 = AtomicU64::new(0);
    let write_to = |file: &File| {
        let mut buffered = BufWriter::new(file);
        write(&mut buffered)?;
        buffered.flush()
    };
    let old = fs::metadata(path).ok();
    if old.as_ref().is_some_and(|old| !old.is_file()) || path.starts_with("/dev/stdout") {
        return write_to(&File::options().append(true).open(path)?);
    }
    // Through a symbolic link, the file behind it is the one to replace.
    let target = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
    let serial = DRAFTS.fetch_add(1, Ordering::Relaxed);
    let draft = target.with_file_name(format!(".wattsched-{}-{serial}.tmp", std::process::id()));
    let file = File::create_new(&draft)?;
    old.map_or(Ok(()), |old| file.set_permissions(old.permissions()))
        .and_then(|()| write_to(&file))
        .and_then(|()| file.sync_all())
        .and_then(|()| fs::rename(&draft, &target))
        .inspect_err(|_| drop(fs::remove_file(&draft)))
}

/// Writes a CSV file atomically, gzipped if its name ends in `.gz`.
pub fn write_csv(
    path: &Path,
    header: &[impl AsRef<str>],
    rows: impl FnOnce(&mut CsvWriter) -> io::Result<()>,
) -> Result<(), WriteError> {
    let table = |out: &mut dyn Write| {
        let mut writer = CsvWriter::new(out, header)?;
        rows(&mut writer)?;
        writer.finish()
    };
    write_atomically(path, |out| {
        if path
            .extension()
            .is_none_or(|ending| !ending.eq_ignore_ascii_case("gz"))
        {
            return table(out);
        }
        let mut gzip = GzEncoder::new(out, Compression::default());
        table(&mut gzip)?;
        gzip.try_finish()
    })
}

#[derive(Clone, Copy, Debug)]
pub enum Cell<'a> {
    Text(&'a str),
    Integer(i64),
    /// Written in full; as an empty cell if it is not finite.
    Number(f64),
    /// Written with at most this many decimals; as an empty cell if it is not finite.
    Rounded(f64, u8),
}

/// Whether a spreadsheet would take `text` for a formula, or the reader for a guarded one.
pub(super) fn needs_guard(text: &str) -> bool {
    text.trim_start_matches('\'')
        .starts_with(['=', '+', '-', '@', '\t', '\r'])
}

/// Text that would run as a formula gets an apostrophe before it, which the reader takes off.
pub struct CsvWriter<'a> {
    out: csv::Writer<&'a mut dyn Write>,
    cell: String,
}

impl<'a> CsvWriter<'a> {
    pub fn new(out: &'a mut dyn Write, header: &[impl AsRef<str>]) -> io::Result<Self> {
        let mut writer = Self {
            out: csv::Writer::from_writer(out),
            cell: String::new(),
        };
        writer.row(header.iter().map(|name| Cell::Text(name.as_ref())))?;
        Ok(writer)
    }

    pub fn row<'c>(&mut self, cells: impl IntoIterator<Item = Cell<'c>>) -> io::Result<()> {
        for cell in cells {
            self.cell.clear();
            let text = &mut self.cell;
            match cell {
                Cell::Text(value) if needs_guard(value) => write!(text, "'{value}"),
                Cell::Text(value) => write!(text, "{value}"),
                Cell::Integer(value) => write!(text, "{value}"),
                Cell::Number(value) | Cell::Rounded(value, _) if !value.is_finite() => Ok(()),
                Cell::Number(value) => write!(text, "{value}"),
                Cell::Rounded(value, decimals) => {
                    let scale = 10_f64.powi(decimals.into());
                    // Adding zero turns -0 into 0.
                    write!(text, "{}", (value * scale).round() / scale + 0.0)
                }
            }
            .map_err(io::Error::other)?;
            self.out.write_field(&self.cell).map_err(io_error)?;
        }
        self.out.write_record(None::<&[u8]>).map_err(io_error)
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.out.flush()
    }
}

/// Keeps the error's kind, so that callers can tell a closed pipe.
fn io_error(error: csv::Error) -> io::Error {
    match error.kind() {
        csv::ErrorKind::Io(inner) => io::Error::new(inner.kind(), error),
        _ => io::Error::other(error),
    }
}
