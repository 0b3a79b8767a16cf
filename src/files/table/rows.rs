//! Cuts text into records with their line numbers, and tells data rows from the rest.

use std::borrow::Cow;
use std::io::Read;

use csv::ByteRecord;

use super::layout::Layout;
use super::text::{self, Text};
use super::{Fault, Tally};

#[derive(Default)]
pub struct Record {
    /// Where the record starts, from 1.
    pub line: u64,
    fields: ByteRecord,
    /// Line ends within quotes.
    inner_lines: u64,
    /// Why the record is no proper row. Its cells then read as empty.
    pub fault: Option<String>,
}

impl Record {
    pub fn cells(&self) -> impl Iterator<Item = Cow<'_, str>> {
        self.fields.iter().map(text::decode)
    }

    pub fn cell(&self, position: usize) -> Cow<'_, str> {
        match self.fields.get(position) {
            Some(cell) if self.fault.is_none() => text::decode(cell),
            _ => Cow::Borrowed(""),
        }
    }

    pub fn is_blank(&self) -> bool {
        self.cells().all(|cell| cell.is_empty())
    }

    pub fn is_code_fence(&self) -> bool {
        self.fields.len() == 1 && self.fields[0].starts_with(b"```")
    }

    fn is_total(&self) -> bool {
        let labels = ["total", "totals", "grand total", "sum", "average", "mean"];
        let first = self.cells().find(|cell| !cell.is_empty());
        first.is_some_and(|cell| labels.contains(&cell.to_lowercase().trim_end_matches(':')))
    }
}

pub struct Records<R> {
    reader: csv::Reader<R>,
    separator: u8,
    empty: Tally,
}

impl<R: Read> Records<R> {
    pub fn new(text: R, separator: u8) -> Self {
        let mut builder = csv::ReaderBuilder::new();
        builder
            .has_headers(false)
            .flexible(true)
            .delimiter(separator);
        Self {
            reader: builder.from_reader(text),
            separator,
            empty: Tally::default(),
        }
    }

    pub fn read(&mut self, record: &mut Record) -> Result<bool, Fault> {
        let before = self.reader.position().line();
        if !self.reader.read_byte_record(&mut record.fields)? {
            return Ok(false);
        }
        // The parser passes over empty lines in silence, so count back from the record's end.
        let after = self.reader.position().line();
        record.inner_lines = 0;
        if after > before + 1 {
            let pieces = record.fields.as_slice().split(|&byte| byte == b'\n');
            record.inner_lines = pieces.count() as u64 - 1;
        }
        record.line = after.saturating_sub(record.inner_lines + 1).max(before);
        (before..record.line).for_each(|line| self.empty.add(line));
        if self.separator == b' ' {
            record.fields = record
                .fields
                .iter()
                .filter(|cell| !cell.is_empty())
                .collect();
        }
        Ok(true)
    }
}

/// The data rows. It reads one ahead, to know the last row, which may hold totals.
pub struct Rows<'a> {
    records: Records<Text>,
    layout: &'a Layout,
    /// Columns up to the last one with a name.
    named: usize,
    current: Record,
    ahead: Record,
    has_ahead: Option<bool>,
    total: Tally,
}

impl<'a> Rows<'a> {
    pub fn new(text: Text, layout: &'a Layout) -> Self {
        let last_name = layout.names.iter().rposition(|name| !name.is_empty());
        Self {
            records: Records::new(text, layout.separator),
            layout,
            named: last_name.map_or(0, |at| at + 1),
            current: Record::default(),
            ahead: Record::default(),
            has_ahead: None,
            total: Tally::default(),
        }
    }

    pub fn next(&mut self) -> Result<Option<&Record>, Fault> {
        let has_row = match self.has_ahead {
            Some(known) => known,
            None => self.read_ahead()?,
        };
        if !has_row {
            return Ok(None);
        }
        std::mem::swap(&mut self.current, &mut self.ahead);
        if !self.read_ahead()? && self.current.is_total() {
            self.total.add(self.current.line);
            return Ok(None);
        }
        self.current.fault = self.check_shape()?;
        Ok(Some(&self.current))
    }

    pub fn notes(&self) -> impl Iterator<Item = String> {
        let empty = self
            .records
            .empty
            .note("skipped", "row", "with nothing in it");
        let total = self.total.note("skipped", "row", "of totals");
        self.layout.notes.iter().cloned().chain(empty).chain(total)
    }

    fn read_ahead(&mut self) -> Result<bool, Fault> {
        let found = loop {
            if !self.records.read(&mut self.ahead)? {
                break false;
            }
            let row = &self.ahead;
            if row.line < self.layout.first_data_line || row.is_code_fence() {
                continue;
            }
            // In a single column, `""` is how programs write a missing value.
            if !row.is_blank() || (self.named == 1 && row.fields == [""][..]) {
                break true;
            }
            self.records.empty.add(row.line);
        };
        self.has_ahead = Some(found);
        Ok(found)
    }

    fn check_shape(&self) -> Result<Option<String>, Fault> {
        let (row, width) = (&self.current, self.layout.names.len());
        let swallows_rows = |cell: &[u8]| {
            let pieces = cell.split(|&byte| byte == self.layout.separator).count();
            cell.contains(&b'\n') && pieces >= width
        };
        if row.inner_lines > 0 && row.fields.iter().any(swallows_rows) {
            let cause = "a quotation mark opens here and takes in the rows below";
            return Err(Fault::at(row.line, cause));
        }
        let count = row.fields.len();
        let has_surplus = count > width && row.cells().skip(width).any(|cell| !cell.is_empty());
        Ok((count < self.named || has_surplus)
            .then(|| format!("the table has {width} columns but this row has {count}")))
    }
}
