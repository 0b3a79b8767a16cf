//! How commands print their results. `println!` panics on a closed pipe, so they use these.

use std::io::{self, Write};

use comfy_table::{Table, presets};
use serde::Serialize;

use super::terminal;

/// The `-o` flag of a command that prints a table or JSON.
#[derive(Clone, Copy, clap::Args)]
pub struct Output {
    /// Output format
    #[arg(short = 'o', long = "output", value_enum, default_value_t = Format::Text)]
    pub format: Format,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

impl Output {
    /// Prints `result` as JSON, or as `text` puts it.
    pub fn print<T: Serialize>(
        self,
        result: &T,
        text: impl FnOnce(&T) -> String,
    ) -> io::Result<()> {
        match self.format {
            Format::Text => print(&text(result)),
            Format::Json => print_json(result),
        }
    }
}

/// The `-o` flag of a command whose table has more columns on request.
#[derive(Clone, Copy, clap::Args)]
pub struct WideOutput {
    /// Output format
    #[arg(short = 'o', long = "output", value_enum, default_value_t = WideFormat::Text)]
    format: WideFormat,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum WideFormat {
    Text,
    Wide,
    Json,
}

impl WideOutput {
    /// Prints `result` as JSON, or as `text` puts it, which is told whether to be wide.
    pub fn print<T: Serialize>(
        self,
        result: &T,
        text: impl FnOnce(&T, bool) -> String,
    ) -> io::Result<()> {
        match self.format {
            WideFormat::Json => print_json(result),
            format => match text(result, format == WideFormat::Wide).as_str() {
                "" => Ok(()),
                text => print(text),
            },
        }
    }
}

pub fn print(text: &str) -> io::Result<()> {
    writeln!(io::stdout().lock(), "{text}")
}

pub fn print_json(result: &impl Serialize) -> io::Result<()> {
    print(&serde_json::to_string_pretty(result)?)
}

/// Columns without borders, as kubectl prints them. Control characters in cells are replaced, so
/// that a name cannot drive the terminal.
pub fn table(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut table = Table::new();
    table
        .load_style(presets::NOTHING)
        .set_header(header.iter().copied());
    for row in rows {
        table.add_row(row.iter().map(|cell| terminal::plain(cell)));
    }
    for column in table.column_iter_mut() {
        column.set_padding((0, 3));
    }
    table.trim_fmt()
}

/// Whether the reader of standard output went away, as `head` does.
pub fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error
        .downcast_ref::<io::Error>()
        .is_some_and(|io| io.kind() == io::ErrorKind::BrokenPipe)
}
