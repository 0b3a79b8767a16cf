//! What a user can tell the reader about a file that does not explain itself.

use std::str::FromStr;

use super::same_name;

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub mappings: Vec<Mapping>,
    pub separator: Option<u8>,
    pub decimal: Option<Decimal>,
    pub date_order: Option<DateOrder>,
    pub time_unit: Option<TimeUnit>,
    /// Treat what cannot be read as missing, instead of refusing the file.
    pub skip_bad_rows: bool,
}

/// `role=source`: the file's column `source` plays `role`. The source is a name, a number from 1,
/// or several of those joined by `+`, to be added up.
#[derive(Clone, Debug)]
pub struct Mapping {
    pub role: String,
    pub source: String,
}

impl Mapping {
    pub(super) fn mentions(&self, name: &str) -> bool {
        let mut names = self.source.split('+').chain([self.source.as_str()]);
        name.parse::<f64>().is_err() && names.any(|part| same_name(part, name))
    }
}

impl FromStr for Mapping {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.split_once('=').map(|(a, b)| (a.trim(), b.trim())) {
            Some((role, source)) if !role.is_empty() && !source.is_empty() => Ok(Self {
                role: role.to_owned(),
                source: source.to_owned(),
            }),
            _ => Err("expected NAME=COLUMN, such as watts=PSU1+PSU2"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Decimal {
    /// 1,234.5
    Point,
    /// 1.234,5
    Comma,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum DateOrder {
    /// 31/01/2024
    DayFirst,
    /// 01/31/2024
    MonthFirst,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum TimeUnit {
    Seconds,
    Milliseconds,
    Microseconds,
    Nanoseconds,
    Minutes,
    /// Steps of five minutes
    Steps,
    /// Days since 1899-12-30, as spreadsheets count them
    Spreadsheet,
}
