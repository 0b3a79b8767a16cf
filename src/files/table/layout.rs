//! Finds a table's separator and header in its first lines, below whatever title there is.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::number::{self, Reading};
use super::rows::{Record, Records};
use super::{Decimal, Fault, Options, time};

/// In order of preference: a file with semicolons often has commas too, but seldom the reverse.
const SEPARATORS: [u8; 4] = *b";|\t,";
/// ASCII's unit separator stands for "none": it leaves each line in one piece.
const ONE_COLUMN: u8 = 0x1f;

pub struct Layout {
    pub separator: u8,
    pub header_line: Option<u64>,
    /// Lines before this one are the title, the header and its units.
    pub first_data_line: u64,
    pub names: Vec<String>,
    pub notes: Vec<String>,
}

struct Line {
    number: u64,
    cells: Vec<String>,
}

impl Line {
    fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.is_empty()).count()
    }

    fn has_value(&self) -> bool {
        self.cells.iter().any(|cell| {
            matches!(number::read(cell), Some(Reading::Number(_))) || time::is_date(cell)
        })
    }

    /// In such a row a dash means "no unit".
    fn is_units(&self) -> bool {
        let has_dash = self.cells.len() > 1 && self.cells.iter().any(|cell| cell == "-");
        self.is_words() || (has_dash && !self.has_value())
    }

    fn is_words(&self) -> bool {
        let is_missing = |cell: &String| matches!(number::read(cell), Some(Reading::Missing));
        !self.has_value() && !self.cells.iter().all(is_missing)
    }
}

impl Layout {
    pub fn detect(
        head: &[u8],
        options: &Options,
        is_known: impl Fn(&str) -> bool,
    ) -> Result<Self, Fault> {
        let separator = match options.separator {
            Some(given) => given,
            None => separator(head, options)?,
        };
        let lines = split(head, separator)?;
        let Some((width, _)) = usual_width(&lines) else {
            return Err(Fault::new("the file is empty"));
        };
        let header = header(&lines, width, is_known);
        let mut first_data = header.map_or(0, |at| at + 1);
        let mut notes = Vec::new();
        if let Some(above @ 1..) = header {
            let line = lines[above].number;
            notes.push(format!(
                "skipped what stands above the header on line {line}"
            ));
        }
        if header.is_some()
            && let [units, below, ..] = &lines[first_data..]
            && units.is_units()
            && below.has_value()
        {
            let line = units.number;
            notes.push(format!("skipped line {line}, taken for a row of units"));
            first_data += 1;
        }
        if header.is_none() {
            let is_title = |line: &&Line| line.cells.len() != width && line.is_words();
            first_data = lines.iter().take_while(is_title).count();
        }
        Ok(Self {
            separator,
            header_line: header.map(|at| lines[at].number),
            first_data_line: first_data
                .checked_sub(1)
                .map_or(1, |at| lines[at].number + 1),
            names: match header {
                Some(at) => lines[at].cells.clone(),
                None => (1..=width).map(|number| number.to_string()).collect(),
            },
            notes,
        })
    }
}

fn split(head: &[u8], separator: u8) -> Result<Vec<Line>, Fault> {
    let mut records = Records::new(head, separator);
    let (mut lines, mut record) = (Vec::new(), Record::default());
    while records.read(&mut record)? {
        if !record.is_blank() && !record.is_code_fence() {
            lines.push(Line {
                number: record.line,
                cells: record
                    .cells()
                    .map(|cell| super::column::unguard(&cell).to_owned())
                    .collect(),
            });
        }
    }
    Ok(lines)
}

/// The commonest number of cells in a line, and how many lines have it. Lines with values count
/// first, so that a long title does not outvote a short table.
fn usual_width(lines: &[Line]) -> Option<(usize, usize)> {
    let mut votes = BTreeMap::<usize, (usize, usize)>::new();
    for line in lines {
        let (with_values, all) = votes.entry(line.cells.len()).or_default();
        *with_values += usize::from(line.has_value());
        *all += 1;
    }
    let winner = votes.into_iter().max_by_key(|&(_, votes)| votes);
    winner.map(|(width, (_, all))| (width, all))
}

/// The separator that cuts the most lines into the same number of cells.
fn separator(head: &[u8], options: &Options) -> Result<u8, Fault> {
    let mut best = (0, ONE_COLUMN);
    for candidate in SEPARATORS {
        if let Some((2.., agreeing)) = usual_width(&split(head, candidate)?)
            && agreeing > best.0
        {
            best = (agreeing, candidate);
        }
    }
    let whole = split(head, ONE_COLUMN)?;
    let numbers = whole
        .iter()
        .filter(|line| number::read(&line.cells[0]).is_some());
    if numbers.count() * 2 >= whole.len() {
        // Lines such as `12,5` are one column, or two. A header has the last word.
        let mut words = whole.iter().take_while(|line| line.is_words());
        let has_title = words.clone().next().is_some();
        let is_one_column = match words.find(|line| line.cells[0].contains(',')) {
            Some(_) => false,
            None => has_title || options.decimal == Some(Decimal::Comma),
        };
        return Ok(if is_one_column { ONE_COLUMN } else { best.1 });
    }
    Ok(match best {
        (0, _) if whole.iter().any(Line::has_value) => ONE_COLUMN,
        (0, _) if matches!(usual_width(&split(head, b' ')?), Some((2.., _))) => b' ',
        (_, separator) => separator,
    })
}

/// The line most like a header: it names the most known columns, or else is the fullest line of
/// words above the data.
fn header(lines: &[Line], width: usize, is_known: impl Fn(&str) -> bool) -> Option<usize> {
    let is_data = |line: &Line| line.filled() * 2 > width && line.has_value();
    let data = lines.iter().position(is_data).unwrap_or(lines.len());
    if width == 1 {
        return lines[..data].iter().rposition(Line::is_words);
    }
    // Export details can look like data, so a known name is sought somewhat further down.
    let candidates = lines.iter().enumerate().take(data + 20);
    let scored = candidates.filter_map(|(at, line)| {
        let known = line.cells.iter().filter(|cell| is_known(cell)).count();
        let fits = line.cells.len().abs_diff(width) <= 1 && line.filled() * 2 >= width;
        let is_plausible = match (known, line.is_words()) {
            (0, words) => words && fits && at < data,
            (1, false) => fits && at <= data,
            (1, true) => fits || at + 1 == data,
            _ => true,
        };
        is_plausible.then(|| (known, line.filled(), Reverse(at)))
    });
    scored.max().map(|(_, _, Reverse(at))| at)
}
