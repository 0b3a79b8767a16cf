//! Typed columns: filled cell by cell, and settled once the whole file has been seen.

use std::collections::HashMap;

use super::layout::Layout;
use super::number::{self, Mark, Reading};
use super::time::Times;
use super::{Decimal, Fault, Options, bad_row, quoted};
use crate::units::Timestamp;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// `12%` is 12.
    Number,
    /// `12%` is 0.12.
    Fraction,
    /// As `Fraction`, but a column without a single number is no error.
    FractionOrText,
    Time,
    Text,
}

/// The ticket for a column that was asked for.
#[derive(Clone, Copy)]
pub struct Column(pub(super) usize);

/// A column of text that repeats, such as names of runs or nodes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TextColumn {
    /// Each distinct text, in order of first appearance. An empty cell is the empty text.
    pub names: Vec<String>,
    /// For each row, its place in `names`.
    pub ids: Vec<u32>,
}

impl TextColumn {
    pub fn get(&self, row: usize) -> &str {
        &self.names[self.ids[row] as usize]
    }

    /// The text of a row in a column that a file need not have; empty if it has none.
    pub fn get_or_empty(column: Option<&Self>, row: usize) -> &str {
        column.map_or("", |column| column.get(row))
    }

    /// Each distinct text with the rows that have it.
    pub fn groups(&self) -> Vec<(&str, Vec<usize>)> {
        let mut groups: Vec<_> = (self.names.iter().map(|name| (&**name, Vec::new()))).collect();
        for (row, &id) in self.ids.iter().enumerate() {
            groups[id as usize].1.push(row);
        }
        groups
    }
}

/// Takes off the apostrophe that keeps a spreadsheet from running a text as a formula.
pub(super) fn unguard(cell: &str) -> &str {
    let rest = cell.strip_prefix('\'');
    rest.filter(|rest| crate::files::write::needs_guard(rest))
        .unwrap_or(cell)
}

#[derive(Default)]
struct Numbers {
    values: Vec<f64>,
    /// Whether some cell is sure to have a decimal point, or a decimal comma.
    sure: [bool; 2],
    /// Cells like `1,234`: row, mark, and whether the value has been divided by 100.
    unsure: Vec<(u32, Decimal, bool)>,
    first_unsure: Option<(u64, String)>,
    first_text: Option<(u64, String)>,
}

impl Numbers {
    fn push(&mut self, cell: &str, line: u64, kind: Kind) -> Result<(), &'static str> {
        let reading = number::read(cell);
        let Some(Reading::Number(number)) = reading else {
            self.values.push(f64::NAN);
            return reading.map(drop).ok_or("is not a number");
        };
        let is_hundredths = number.percent && kind != Kind::Number;
        match number.mark {
            Mark::Silent => {}
            Mark::Sure(style) => self.sure[style as usize] = true,
            Mark::Unsure(style) => {
                self.unsure
                    .push((self.values.len() as u32, style, is_hundredths));
                self.first_unsure
                    .get_or_insert_with(|| (line, quoted(cell)));
            }
        }
        self.values.push(if is_hundredths {
            number.value / 100.0
        } else {
            number.value
        });
        Ok(())
    }

    /// Reads the unsure cells by `given`, else by the column's own sure cells, else by the file's.
    fn settle(
        mut self,
        given: Option<Decimal>,
        in_file: [bool; 2],
        separator: u8,
    ) -> Result<Vec<f64>, Fault> {
        let Some((line, text)) = self.first_unsure else {
            return Ok(self.values);
        };
        let only_points = self
            .unsure
            .iter()
            .all(|&(_, mark, _)| mark == Decimal::Point);
        let decimal = match (given, self.sure, in_file) {
            (Some(given), ..) => given,
            (_, [true, false], _) | (_, [false, false], [true, false]) => Decimal::Point,
            (_, [false, true], _) | (_, [false, false], [false, true]) => Decimal::Comma,
            // Semicolons are the one sign of a country where 1.234 is over a thousand.
            (_, _, [false, false]) if only_points && separator != b';' => Decimal::Point,
            _ => {
                let advice = "pass --decimal point or --decimal comma";
                let cause = format!("{text} could have decimals or thousands; {advice}");
                return Err(Fault::at(line, cause));
            }
        };
        for (row, mark, is_hundredths) in self.unsure {
            if mark != decimal {
                let (value, per) = (&mut self.values[row as usize], [1.0, 100.0]);
                let per = per[usize::from(is_hundredths)];
                *value = (*value * 1000.0 * per).round() / per;
            }
        }
        Ok(self.values)
    }
}

enum Cells {
    Numbers(Numbers),
    /// Times that are numbers can have marks between thousands like any others.
    Times(Box<Times>, Numbers),
    Text(TextColumn, HashMap<String, u32>),
}

pub(super) struct Builder {
    pub position: usize,
    /// For a time of day, the column that has its date.
    pub date_position: Option<usize>,
    name: String,
    kind: Kind,
    cells: Cells,
}

impl Builder {
    pub fn new(position: usize, name: String, kind: Kind) -> Self {
        let cells = match kind {
            Kind::Time => Cells::Times(Box::default(), Numbers::default()),
            Kind::Text => Cells::Text(TextColumn::default(), HashMap::new()),
            _ => Cells::Numbers(Numbers::default()),
        };
        Self {
            position,
            date_position: None,
            name,
            kind,
            cells,
        }
    }

    /// Adds one row, as missing if `cell` cannot be read.
    pub fn push(&mut self, cell: &str, line: u64, options: &Options) -> Result<(), String> {
        let explain = |why| format!("{} in column {} {why}", quoted(cell), quoted(&self.name));
        match &mut self.cells {
            Cells::Numbers(numbers) => match numbers.push(cell, line, self.kind) {
                Err(why) if self.kind == Kind::FractionOrText => {
                    numbers
                        .first_text
                        .get_or_insert_with(|| (line, explain(why)));
                    Ok(())
                }
                other => other.map_err(explain),
            },
            Cells::Times(times, numbers) => {
                // A date is no number, and `times` says what is neither.
                let _ = numbers.push(cell, line, self.kind);
                times.push(cell, line, options).map_err(explain)
            }
            Cells::Text(labels, known) => {
                let text = unguard(cell);
                let id = known.get(text).copied().unwrap_or_else(|| {
                    labels.names.push(text.to_owned());
                    known.insert(text.to_owned(), known.len() as u32);
                    known.len() as u32 - 1
                });
                labels.ids.push(id);
                Ok(())
            }
        }
    }
}

/// What was read. Each column can be taken out once, as the kind it was asked for.
#[derive(Default)]
pub struct Columns {
    /// The line of each data row.
    pub lines: Vec<u64>,
    numbers: HashMap<usize, Vec<f64>>,
    times: HashMap<usize, Vec<Option<Timestamp>>>,
    labels: HashMap<usize, TextColumn>,
}

impl Columns {
    pub(super) fn finish(
        builders: Vec<Builder>,
        lines: Vec<u64>,
        layout: &Layout,
        options: &Options,
        notes: &mut Vec<String>,
    ) -> Result<Self, Fault> {
        let in_file = [0, 1].map(|style| {
            let is_sure = |b: &Builder| matches!(&b.cells, Cells::Numbers(n) if n.sure[style]);
            builders.iter().any(is_sure)
        });
        let mut columns = Self {
            lines,
            ..Self::default()
        };
        for (ticket, builder) in builders.into_iter().enumerate() {
            match builder.cells {
                Cells::Numbers(numbers) => {
                    if let Some((line, cause)) = &numbers.first_text
                        && numbers.values.iter().any(|value| value.is_finite())
                    {
                        if !options.skip_bad_rows {
                            return Err(bad_row(*line, cause));
                        }
                        notes.push(format!("line {line}: {cause}; ignored all such cells"));
                    }
                    let values = numbers.settle(options.decimal, in_file, layout.separator)?;
                    columns.numbers.insert(ticket, values);
                }
                Cells::Times(mut times, numbers) => {
                    times.correct(numbers.settle(options.decimal, in_file, layout.separator)?);
                    columns.times.insert(ticket, times.finish(options, notes)?);
                }
                Cells::Text(labels, _) => {
                    columns.labels.insert(ticket, labels);
                }
            }
        }
        Ok(columns)
    }

    pub fn has_numbers(&self, column: Column) -> bool {
        let values = self.numbers.get(&column.0);
        values.is_some_and(|values| values.iter().any(|value| value.is_finite()))
    }

    /// NaN where a value is missing.
    pub fn numbers(&mut self, column: Column) -> Vec<f64> {
        self.numbers.remove(&column.0).unwrap_or_default()
    }

    /// The sum, row by row, of several columns, each times its factor.
    pub fn sum(&mut self, parts: &[(Column, f64)]) -> Vec<f64> {
        let mut total = vec![0.0; self.lines.len()];
        for &(column, factor) in parts {
            for (total, value) in total.iter_mut().zip(self.numbers(column)) {
                *total += value * factor;
            }
        }
        total
    }

    pub fn times(&mut self, column: Column) -> Vec<Option<Timestamp>> {
        self.times.remove(&column.0).unwrap_or_default()
    }

    pub fn labels(&mut self, column: Column) -> TextColumn {
        self.labels.remove(&column.0).unwrap_or_default()
    }
}
