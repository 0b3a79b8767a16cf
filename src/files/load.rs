//! Load files: wide, long, or a bare column of numbers, brought onto a grid of five minutes.

use std::collections::HashSet;
use std::path::Path;

use super::power::{CPU, NODE};
use super::table::{self, Column, Fault, Kind, Role, TIME, Table, Tally, quoted, same_name};
use super::{Error, Options, TextColumn};
use crate::forecast::STEP;
use crate::units::Timestamp;

const STEP_MILLIS: i64 = STEP.as_millis() as i64;
/// Ten years. A longer span means a stray timestamp or a wrong unit.
const MOST_STEPS: usize = 10 * 365 * 288;
/// Steps times series: 2 GB of values.
const MOST_VALUES: usize = 250_000_000;

const VALUE: Role = Role::named("value");

#[derive(Clone, Debug, PartialEq)]
pub struct Series {
    pub name: String,
    /// One per step, in the file's own unit (but `12%` is 0.12); NaN where there is no sample.
    pub values: Vec<f64>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct LoadFile {
    /// The time of step 0; `None` if the file has no times.
    pub start: Option<Timestamp>,
    /// At least one, and all of the same length.
    pub series: Vec<Series>,
    /// For each step, the 0-based data row that opens it; `None` if no row falls in it. For a long
    /// file it is the row that the wide form would have: steps with data, counted from 0.
    pub rows: Vec<Option<usize>>,
    /// What was skipped or assumed, for the user.
    pub notes: Vec<String>,
}

pub fn read(path: &Path, options: &Options) -> Result<LoadFile, Error> {
    let (file, notes) = table::read(path, options, &[TIME, NODE, CPU, VALUE], from_table)?;
    Ok(LoadFile { notes, ..file })
}

/// A series' name, and the columns that add up to it.
type Source = (String, Vec<(Column, f64)>);

fn from_table(mut table: Table, notes: &mut Vec<String>) -> Result<LoadFile, Fault> {
    table.check_mappings(&[TIME, NODE, CPU])?;
    let time = table.find(TIME)?;
    let named = table.names().iter().filter(|name| !name.is_empty()).count();
    if time.is_none() && named > 1 && !table.is_mapped(CPU) {
        return Err(table.lacks(TIME));
    }
    let (hosts, sources) = choose_columns(&mut table, time, notes)?;
    let time = time.map(|at| table.take(at, Kind::Time));
    if hosts.is_some() && time.is_none() {
        return Err(table.lacks(TIME));
    }

    let mut columns = table.read(notes)?;
    let grid = if let Some(time) = time {
        let times = columns.times(time);
        if hosts.is_none() {
            check_wide(&times, &columns.lines)?;
        }
        Grid::of_times(&times, &columns.lines, notes)?
    } else {
        notes.push("there are no times, so rows count as five minutes apart".to_owned());
        Grid::of_rows(columns.lines.len())
    };
    let hosts = hosts.map(|hosts| columns.labels(hosts));
    if hosts.as_ref().is_some_and(|hosts| hosts.names == [""]) {
        return Err(Fault::new("no row has a node"));
    }
    let count = hosts
        .as_ref()
        .map_or(sources.len(), |hosts| hosts.names.len());
    if count.saturating_mul(grid.len) > MOST_VALUES {
        let cause = format!(
            "{count} series of {} steps are too many; split the file",
            grid.len
        );
        return Err(Fault::new(cause));
    }
    let (mut series, mut missing, mut merged) = (Vec::new(), Tally::default(), 0);
    for (name, parts) in sources {
        let values = columns.sum(&parts);
        if values.iter().all(|value| !value.is_finite()) {
            notes.push(format!(
                "ignored the column {}, which has no numbers",
                quoted(&name)
            ));
            continue;
        }
        let gaps = values
            .iter()
            .zip(&columns.lines)
            .filter(|(value, _)| !value.is_finite());
        gaps.for_each(|(_, &line)| missing.add(line));
        let groups = match &hosts {
            Some(hosts) => rows_by_node(hosts, &columns.lines, notes),
            None => vec![(name, (0..values.len()).collect())],
        };
        for (name, rows) in groups {
            let values = grid.means(rows.iter().map(|&row| (row, values[row])), &mut merged);
            if values.iter().any(|value| value.is_finite()) {
                series.push(Series { name, values });
            } else {
                notes.push(format!("ignored {}, which has no samples", quoted(&name)));
            }
        }
    }
    if series.is_empty() {
        return Err(Fault::new("no column beside the time has numbers"));
    }
    notes.extend(missing.note("found", "sample", "missing"));
    if merged > 0 {
        notes.push(format!(
            "samples that share a step of five minutes were averaged ({merged})"
        ));
    }
    Ok(LoadFile {
        start: grid.start,
        series,
        rows: grid.rows(hosts.is_some()),
        notes: Vec::new(),
    })
}

/// Asks for the node column if the file is long, and for the columns that hold load.
fn choose_columns(
    table: &mut Table,
    time: Option<usize>,
    notes: &mut Vec<String>,
) -> Result<(Option<Column>, Vec<Source>), Fault> {
    let node = table.find(NODE)?;
    let mut cpu = match table.find_parts(CPU) {
        // `cpu (a)` and `cpu (b)` are two series.
        Err(_) if node.is_none() && !table.is_mapped(CPU) => Vec::new(),
        found => found?,
    };
    if node.is_some() && cpu.is_empty() {
        cpu.extend(table.find(VALUE)?);
    }
    let names = table.names().to_vec();
    if cpu.is_empty()
        && node.is_some_and(|at| table.is_mapped(NODE) || same_name(&names[at], "node"))
    {
        return Err(table.lacks(CPU));
    }
    // A wide file may have a series called `cpu`; one with `CPU usage [%]` describes one machine.
    let is_one_machine = matches!(cpu[..], [at] if !same_name(&names[at], CPU.name));
    if !cpu.is_empty() && (node.is_some() || table.is_mapped(CPU) || is_one_machine) {
        let name = cpu
            .iter()
            .map(|&at| names[at].as_str())
            .collect::<Vec<_>>()
            .join("+");
        if is_one_machine && node.is_none() && !table.is_mapped(CPU) && names.len() > 2 {
            notes.push(format!(
                "took {} for the load; --column cpu= takes another",
                quoted(&name)
            ));
        }
        let parts = cpu
            .iter()
            .map(|&at| (table.take(at, Kind::Fraction), 1.0))
            .collect();
        return Ok((
            node.map(|at| table.take(at, Kind::Text)),
            vec![(name, parts)],
        ));
    }
    let is_bare = !table.has_header() && names.len() == 1;
    let sources = table.others(time)?.into_iter().map(|(at, name)| {
        let name = if is_bare { CPU.name.to_owned() } else { name };
        (name, vec![(table.take(at, Kind::FractionOrText), 1.0)])
    });
    Ok((None, sources.collect()))
}

/// A long file whose node column went unnoticed would read as the mean of all its nodes.
fn check_wide(times: &[Option<Timestamp>], lines: &[u64]) -> Result<(), Fault> {
    let mut seen = HashSet::new();
    let dated = times.iter().zip(lines).filter(|(time, _)| time.is_some());
    let repeats: Vec<_> = dated.filter(|(time, _)| !seen.insert(*time)).collect();
    match repeats.first() {
        Some(&(_, &line)) if 3 * repeats.len() > times.len() => Err(Fault::at(
            line,
            "times repeat throughout; if the file has a row per node and time, pass --column node=COLUMN",
        )),
        _ => Ok(()),
    }
}

fn rows_by_node(
    hosts: &TextColumn,
    lines: &[u64],
    notes: &mut Vec<String>,
) -> Vec<(String, Vec<usize>)> {
    let (mut groups, mut nameless) = (Vec::new(), Tally::default());
    for (name, rows) in hosts.groups() {
        if name.is_empty() {
            for row in rows {
                nameless.add(lines[row]);
            }
        } else {
            groups.push((name.to_owned(), rows));
        }
    }
    notes.extend(nameless.note("skipped", "row", "without a node"));
    groups
}

/// Which step each data row falls in.
struct Grid {
    start: Option<Timestamp>,
    steps: Vec<Option<usize>>,
    /// How many steps one sample stands for, in a file with fewer than one a step.
    hold: usize,
    len: usize,
}

impl Grid {
    fn of_rows(len: usize) -> Self {
        Self {
            start: None,
            steps: (0..len).map(Some).collect(),
            hold: 1,
            len,
        }
    }

    fn of_times(
        times: &[Option<Timestamp>],
        lines: &[u64],
        notes: &mut Vec<String>,
    ) -> Result<Self, Fault> {
        let mut sorted: Vec<Timestamp> = times.iter().flatten().copied().collect();
        sorted.sort_unstable();
        sorted.dedup();
        let (Some(&start), Some(&end)) = (sorted.first(), sorted.last()) else {
            return Err(Fault::new("no row has a time"));
        };
        if end.since(start) > STEP * MOST_STEPS as u32 {
            let middle = sorted[sorted.len() / 2];
            let stray = if middle.since(start) > end.since(middle) {
                start
            } else {
                end
            };
            let row = times
                .iter()
                .position(|&time| time == Some(stray))
                .unwrap_or(0);
            let cause = format!("{stray} is years from {middle}; correct it or pass --time-unit");
            return Err(Fault::at(lines[row], cause));
        }
        let mut gaps: Vec<i64> = sorted
            .windows(2)
            .map(|t| t[1].millis() - t[0].millis())
            .collect();
        gaps.sort_unstable();
        // The lower quartile, since holes in the data only ever lengthen gaps.
        let interval = gaps.get(gaps.len() / 4).copied().unwrap_or(STEP_MILLIS);
        // Half an interval of slack keeps a sample that is a little early in its own step.
        let slack = interval.min(STEP_MILLIS) / 2;
        let step =
            |time: Timestamp| ((time.millis() - start.millis() + slack) / STEP_MILLIS) as usize;
        let hold = ((interval + STEP_MILLIS / 2) / STEP_MILLIS).max(1) as usize;
        if hold > 1 {
            let minutes = 5 * hold;
            notes.push(format!(
                "samples are {minutes} minutes apart, so each fills {hold} steps"
            ));
        }
        let mut timeless = Tally::default();
        let without = times.iter().zip(lines).filter(|(time, _)| time.is_none());
        without.for_each(|(_, &line)| timeless.add(line));
        notes.extend(timeless.note("skipped", "row", "without a time"));
        Ok(Self {
            start: Some(start),
            steps: times.iter().map(|time| time.map(step)).collect(),
            hold,
            len: step(end) + hold,
        })
    }

    /// The mean of the samples in each step. `merged` counts those that were not the first in theirs.
    fn means(&self, samples: impl Iterator<Item = (usize, f64)>, merged: &mut usize) -> Vec<f64> {
        let mut sums = vec![(0.0, 0_usize); self.len];
        for (row, value) in samples.filter(|(_, value)| value.is_finite()) {
            if let Some(step) = self.steps[row] {
                let (sum, count) = &mut sums[step];
                *merged += usize::from(*count > 0);
                (*sum, *count) = (*sum + value, *count + 1);
            }
        }
        let (mut latest, mut age) = (f64::NAN, 0);
        let means = sums.into_iter().map(|(sum, count)| {
            (latest, age) = if count > 0 {
                (sum / count as f64, 0)
            } else {
                (latest, age + 1)
            };
            if age < self.hold { latest } else { f64::NAN }
        });
        means.collect()
    }

    fn rows(&self, is_long: bool) -> Vec<Option<usize>> {
        let mut rows = vec![None; self.len];
        for (row, step) in self.steps.iter().enumerate() {
            if let Some(step) = *step {
                rows[step].get_or_insert(row);
            }
        }
        if is_long {
            rows.iter_mut()
                .flatten()
                .enumerate()
                .for_each(|(rank, row)| *row = rank);
        }
        rows
    }
}
