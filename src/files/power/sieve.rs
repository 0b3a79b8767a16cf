//! Finds the rows that lack something, and counts each under the first thing it lacks.

use crate::files::table::{Columns, Fault, Tally, TextColumn};
use crate::units::Timestamp;

pub struct Sieve {
    lines: Vec<u64>,
    complete: Vec<bool>,
    lacking: Vec<(String, Tally)>,
}

impl Sieve {
    pub fn new(columns: &Columns) -> Self {
        Self {
            lines: columns.lines.clone(),
            complete: vec![true; columns.lines.len()],
            lacking: Vec::new(),
        }
    }

    pub fn check(&mut self, what: &str, present: impl Iterator<Item = bool>) -> Result<(), Fault> {
        let (mut tally, mut any) = (Tally::default(), false);
        for ((present, complete), &line) in present.zip(&mut self.complete).zip(&self.lines) {
            any |= present;
            if !present && std::mem::take(complete) {
                tally.add(line);
            }
        }
        self.lacking.push((format!("without {what}"), tally));
        if any {
            Ok(())
        } else {
            Err(Fault::new(format!("no row has {what}")))
        }
    }

    pub fn check_amounts(&mut self, name: &str, values: &mut [f64]) -> Result<(), Fault> {
        for value in values
            .iter_mut()
            .filter(|value| !(0.0..f64::INFINITY).contains(*value))
        {
            *value = f64::NAN;
        }
        let present = values.iter().map(|value| !value.is_nan());
        self.check(&format!("a {name} value of zero or more"), present)
    }

    /// A row without a time gets that of the row before, in case the caller keeps it.
    pub fn check_times(&mut self, times: Vec<Option<Timestamp>>) -> Result<Vec<Timestamp>, Fault> {
        self.check("a time", times.iter().map(Option::is_some))?;
        let mut latest = times.iter().flatten().next().copied().unwrap_or_default();
        let filled = times.into_iter().map(|time| {
            latest = time.unwrap_or(latest);
            latest
        });
        Ok(filled.collect())
    }

    pub fn notes(&self, verb: &str) -> Result<Vec<String>, Fault> {
        let notes = self
            .lacking
            .iter()
            .filter_map(|(why, tally)| tally.note(verb, "row", why));
        let notes: Vec<_> = notes.collect();
        if self.complete.contains(&true) {
            Ok(notes)
        } else {
            Err(Fault::new(format!(
                "no row is complete: {}",
                notes.join("; ")
            )))
        }
    }

    pub fn retain<T>(&self, column: &mut Vec<T>) {
        let mut complete = self.complete.iter();
        column.retain(|_| complete.next() == Some(&true));
    }

    /// Also drops the names that no row has any more.
    pub fn retain_labels(&self, labels: &mut TextColumn) {
        self.retain(&mut labels.ids);
        let mut old_names = std::mem::take(&mut labels.names);
        let mut new_ids = vec![None; old_names.len()];
        for id in &mut labels.ids {
            let old = *id as usize;
            *id = *new_ids[old].get_or_insert_with(|| {
                labels.names.push(std::mem::take(&mut old_names[old]));
                labels.names.len() as u32 - 1
            });
        }
    }
}
