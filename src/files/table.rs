//! The one reader of tables. It streams, and keeps only the columns that are asked for.
//!
//! `text` undoes compression and encoding, `layout` finds the separator and the header, `header`
//! matches names, and `number` and `time` read cells. A spelling with two readings, such as
//! `1,234` or `01/02/2024`, is settled by the rest of the file or refused; it is never guessed.

mod column;
mod header;
mod layout;
mod number;
mod options;
mod rows;
mod text;
mod time;

use std::io;
use std::path::{Path, PathBuf};

pub use column::{Column, Columns, Kind, TextColumn};
pub use header::{Role, TIME, same_name};
pub use options::{DateOrder, Decimal, Mapping, Options, TimeUnit};

use column::Builder;
use layout::Layout;
use rows::Rows;

/// Why a file was refused: its name, the line if one is to blame, and the cause.
#[derive(Debug, thiserror::Error)]
#[error("{}{}: {cause}", path.display(), line.map_or(String::new(), |line| format!(", line {line}")))]
pub struct Error {
    path: PathBuf,
    line: Option<u64>,
    cause: String,
}

/// A cause of refusal, from code that does not know the file's name.
#[derive(Debug)]
pub struct Fault {
    line: Option<u64>,
    cause: String,
}

impl Fault {
    pub fn new(cause: impl Into<String>) -> Self {
        Self {
            line: None,
            cause: cause.into(),
        }
    }

    pub fn at(line: u64, cause: impl Into<String>) -> Self {
        Self {
            line: Some(line),
            cause: cause.into(),
        }
    }

    pub fn in_file(self, path: &Path) -> Error {
        Error {
            path: path.to_owned(),
            line: self.line,
            cause: self.cause,
        }
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        Self::new(error.to_string())
    }
}

impl From<csv::Error> for Fault {
    fn from(error: csv::Error) -> Self {
        Self::new(error.to_string())
    }
}

/// Counts the rows or cells that share a fate, and remembers where the first one is.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    count: usize,
    first_line: u64,
}

impl Tally {
    pub fn add(&mut self, line: u64) {
        if self.count == 0 || line < self.first_line {
            self.first_line = line;
        }
        self.count += 1;
    }

    /// "skipped 3 rows with no time (first on line 7)", or nothing if there was none.
    pub fn note(self, verb: &str, noun: &str, why: &str) -> Option<String> {
        let Self { count, first_line } = self;
        let (plural, first) = if count == 1 {
            ("", "")
        } else {
            ("s", "first on ")
        };
        (count > 0)
            .then(|| format!("{verb} {count} {noun}{plural} {why} ({first}line {first_line})"))
    }
}

/// Opens the table at `path`, whose header may name any of `roles`, and hands it to `format`.
/// Notes that `format` leaves in its second argument come back with the file's name on them.
pub fn read<T>(
    path: &Path,
    options: &Options,
    roles: &[Role],
    format: impl FnOnce(Table, &mut Vec<String>) -> Result<T, Fault>,
) -> Result<(T, Vec<String>), Error> {
    let mut notes = Vec::new();
    let result = Table::open(path, options, roles)
        .and_then(|table| format(table, &mut notes))
        .map_err(|fault| fault.in_file(path))?;
    let named = |note| format!("{}: {note}", path.display());
    Ok((result, notes.into_iter().map(named).collect()))
}

/// A file whose header has been found. Ask for columns, then read them all in one pass.
pub struct Table<'a> {
    options: &'a Options,
    layout: Layout,
    text: text::Text,
    wanted: Vec<Builder>,
}

impl<'a> Table<'a> {
    fn open(path: &Path, options: &'a Options, roles: &[Role]) -> Result<Self, Fault> {
        let (head, text) = text::open(path)?;
        let is_known = |name: &str| {
            roles.iter().any(|role| role.answers_to(name))
                || options.mappings.iter().any(|map| map.mentions(name))
        };
        Ok(Self {
            options,
            layout: Layout::detect(&head, options, is_known)?,
            text,
            wanted: Vec::new(),
        })
    }

    /// The columns' names; their numbers from 1 if the file has no header.
    pub fn names(&self) -> &[String] {
        &self.layout.names
    }

    pub fn has_header(&self) -> bool {
        self.layout.header_line.is_some()
    }

    /// Asks for the column at `position`.
    pub fn take(&mut self, position: usize, kind: Kind) -> Column {
        let name = self.layout.names[position].clone();
        let mut builder = Builder::new(position, name, kind);
        if kind == Kind::Time && same_name(&self.names()[position], "time") {
            builder.date_position = self.names().iter().position(|name| same_name(name, "date"));
        }
        self.wanted.push(builder);
        Column(self.wanted.len() - 1)
    }

    /// Reads the columns asked for. Every data row yields one value in each of them.
    pub fn read(mut self, notes: &mut Vec<String>) -> Result<Columns, Fault> {
        let mut rows = Rows::new(self.text, &self.layout);
        let mut lines = Vec::new();
        let mut bad = Tally::default();
        while let Some(row) = rows.next()? {
            let mut fault = row.fault.clone();
            for column in &mut self.wanted {
                let mut cell = row.cell(column.position);
                if let Some(date) = column.date_position
                    && cell.contains(':')
                    && !time::is_date(&cell)
                {
                    cell = format!("{} {cell}", row.cell(date)).into();
                }
                if let Err(cause) = column.push(&cell, row.line, self.options) {
                    fault.get_or_insert(cause);
                }
            }
            match fault {
                Some(_) if self.options.skip_bad_rows => bad.add(row.line),
                Some(cause) => return Err(bad_row(row.line, &cause)),
                None => {}
            }
            lines.push(row.line);
        }
        if lines.is_empty() {
            return Err(Fault::new("there are no data rows below the header"));
        }
        notes.extend(rows.notes());
        notes.extend(bad.note("ignored what cannot be read in", "row", "of the file"));
        Columns::finish(self.wanted, lines, &self.layout, self.options, notes)
    }
}

fn bad_row(line: u64, cause: &str) -> Fault {
    Fault::at(line, format!("{cause}; correct it or pass --skip-bad-rows"))
}

/// `text` as a message can show it: quoted, escaped and of bounded length.
pub fn quoted(text: &str) -> String {
    const LONGEST: usize = 48;
    match text.char_indices().nth(LONGEST) {
        Some((end, _)) => format!("{:?}…", &text[..end]),
        None => format!("{text:?}"),
    }
}
