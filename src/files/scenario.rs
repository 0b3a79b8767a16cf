//! A scenario folder: `nodes.csv`, `workloads.csv` and `usage.csv`, each gzipped or not.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::table::{self, Column, Columns, Fault, Kind, Role, TIME, quoted};
use super::{Cell, Error, Options, TextColumn, WriteError, write_csv};
use crate::cluster::{Name, Resources};
use crate::forecast::STEP;
use crate::simulate::{Scenario, ScenarioNode, ScenarioWorkload};
use crate::units::{Bytes, Cores, Timestamp, Watts};

const NODE_COLUMNS: [&str; 17] = [
    "node",
    "class",
    "zone",
    "cpu",
    "cpu_allocatable",
    "memory_gib",
    "watts_0",
    "watts_10",
    "watts_20",
    "watts_30",
    "watts_40",
    "watts_50",
    "watts_60",
    "watts_70",
    "watts_80",
    "watts_90",
    "watts_100",
];
const WORKLOAD_COLUMNS: [&str; 7] = [
    "workload",
    "owner",
    "start",
    "end",
    "cpu_request",
    "memory_request_gib",
    "node",
];

/// The scenario, and notes for the user. Nothing is skipped: a gap would change the result.
pub fn read(folder: &Path, options: &Options) -> Result<(Scenario, Vec<String>), Error> {
    if !folder.is_dir() {
        let cause = "expected a folder with nodes.csv, workloads.csv and usage.csv";
        return Err(Fault::new(cause).in_file(folder));
    }
    let (nodes, about_nodes) = read_nodes(&locate(folder, "nodes")?, options)?;
    let (usage, about_usage) = read_usage(&locate(folder, "usage")?, options)?;
    let (workloads, about_workloads) =
        read_workloads(&locate(folder, "workloads")?, options, &nodes, &usage)?;
    let scenario = Scenario {
        nodes,
        workloads,
        owners: usage.owners,
        usage: usage.cores,
    };
    scenario
        .check()
        .map_err(|invalid| Fault::new(invalid.to_string()).in_file(folder))?;
    Ok((
        scenario,
        [about_nodes, about_usage, about_workloads].concat(),
    ))
}

/// Writes the three files into `folder`, which exists, and returns their paths.
pub fn write(folder: &Path, scenario: &Scenario) -> Result<[PathBuf; 3], WriteError> {
    let paths = ["nodes.csv", "workloads.csv.gz", "usage.csv.gz"].map(|name| folder.join(name));
    let amounts =
        |amount: Resources| [amount.cpu.0, amount.memory / Bytes::GIB].map(|v| Cell::Rounded(v, 6));
    write_csv(&paths[0], &NODE_COLUMNS, |csv| {
        scenario.nodes.iter().try_for_each(|node| {
            let names = [&node.name, &node.class, &node.zone].map(|name| Cell::Text(name));
            let sizes = [Cell::Number(node.threads.0)]
                .into_iter()
                .chain(amounts(node.allocatable));
            let curve = node.watts.map(|watts| Cell::Rounded(watts.0, 2));
            csv.row(names.into_iter().chain(sizes).chain(curve))
        })
    })?;
    write_csv(&paths[1], &WORKLOAD_COLUMNS, |csv| {
        scenario.workloads.iter().try_for_each(|workload| {
            let names =
                [&workload.name, &scenario.owners[workload.owner]].map(|name| Cell::Text(name));
            let times = [workload.start, workload.end].map(|time| Cell::Integer(time as i64));
            let node = Cell::Text(workload.node.map_or("", |node| &scenario.nodes[node].name));
            csv.row(
                names
                    .into_iter()
                    .chain(times)
                    .chain(amounts(workload.requests))
                    .chain([node]),
            )
        })
    })?;
    let header: Vec<_> = [TIME.name]
        .into_iter()
        .chain(scenario.owners.iter().map(|name| &**name))
        .collect();
    write_csv(&paths[2], &header, |csv| {
        (0..scenario.steps()).try_for_each(|step| {
            let time = Cell::Integer((STEP * step as u32).as_secs() as i64);
            let cores = scenario
                .usage
                .iter()
                .map(|cores| Cell::Rounded(cores[step], 4));
            csv.row([time].into_iter().chain(cores))
        })
    })?;
    Ok(paths)
}

fn locate(folder: &Path, stem: &str) -> Result<PathBuf, Error> {
    let names = [format!("{stem}.csv"), format!("{stem}.csv.gz")];
    let entries = folder
        .read_dir()
        .map_err(|error| Fault::from(error).in_file(folder))?;
    let mut found = entries.flatten().filter(|entry| {
        names
            .iter()
            .any(|name| entry.file_name().eq_ignore_ascii_case(name))
    });
    let [plain, gzipped] = &names;
    let cause = match (found.next(), found.next()) {
        (Some(only), None) => return Ok(only.path()),
        (None, _) => format!("there is neither {plain} nor {gzipped}"),
        _ => format!("there are both {plain} and {gzipped}; remove one"),
    };
    Err(Fault::new(cause).in_file(folder))
}

/// A column in which every row has a number of zero or more.
fn amounts(columns: &mut Columns, column: Column, name: &str) -> Result<Vec<f64>, Fault> {
    let values = columns.numbers(column);
    match values
        .iter()
        .position(|value| value.is_nan() || *value < 0.0)
    {
        Some(row) => Err(Fault::at(
            columns.lines[row],
            format!("{} is missing or negative", quoted(name)),
        )),
        None => Ok(values),
    }
}

fn moments(columns: &mut Columns, column: Column, name: &str) -> Result<Vec<Timestamp>, Fault> {
    let times = columns.times(column).into_iter().zip(&columns.lines);
    times
        .map(|(time, &line)| time.ok_or_else(|| Fault::at(line, format!("{name} is missing"))))
        .collect()
}

/// A column that names each row differently.
fn keys(columns: &mut Columns, column: Column, what: &str) -> Result<Vec<Name>, Fault> {
    let texts = columns.labels(column);
    let key = |(row, &line): (usize, &u64)| match texts.get(row) {
        "" => Err(Fault::at(line, format!("the {what} has no name"))),
        name if texts.ids[row] as usize == row => Ok(name.into()),
        name => Err(Fault::at(
            line,
            format!("{what} {} is listed twice", quoted(name)),
        )),
    };
    columns.lines.iter().enumerate().map(key).collect()
}

fn read_nodes(path: &Path, options: &Options) -> Result<(Vec<ScenarioNode>, Vec<String>), Error> {
    let roles = NODE_COLUMNS.map(Role::named);
    table::read(path, options, &roles, |mut table, notes| {
        let [name, class, zone, numbers @ ..] = roles;
        let (name, class) = (
            table.required(name, Kind::Text)?,
            table.required(class, Kind::Text)?,
        );
        let zone = table.optional(zone, Kind::Text)?;
        let wanted = numbers
            .iter()
            .map(|role| Ok((table.required(*role, Kind::Number)?, role.name)));
        let wanted = wanted.collect::<Result<Vec<_>, Fault>>()?;

        let mut columns = table.read(notes)?;
        let numbers = wanted
            .into_iter()
            .map(|(column, name)| amounts(&mut columns, column, name));
        let numbers = numbers.collect::<Result<Vec<_>, _>>()?;
        let (classes, zones) = (columns.labels(class), zone.map(|zone| columns.labels(zone)));
        let node = |(row, name)| {
            let [threads, cpu, gib, watts @ ..]: [f64; 14] =
                std::array::from_fn(|at| numbers[at][row]);
            ScenarioNode {
                name,
                class: classes.get(row).into(),
                zone: TextColumn::get_or_empty(zones.as_ref(), row).into(),
                threads: Cores(threads),
                allocatable: Resources {
                    cpu: Cores(cpu),
                    memory: Bytes::GIB * gib,
                },
                watts: watts.map(Watts),
            }
        };
        Ok(keys(&mut columns, name, "node")?
            .into_iter()
            .enumerate()
            .map(node)
            .collect())
    })
}

struct Usage {
    start: Timestamp,
    owners: Vec<Name>,
    cores: Vec<Vec<f64>>,
}

fn read_usage(path: &Path, options: &Options) -> Result<(Usage, Vec<String>), Error> {
    table::read(path, options, &[TIME], |mut table, notes| {
        let time = table.find(TIME)?.ok_or_else(|| table.lacks(TIME))?;
        let series = table.others(Some(time))?.into_iter();
        let series: Vec<_> = series
            .map(|(at, name)| (table.take(at, Kind::FractionOrText), name))
            .collect();
        let time = table.take(time, Kind::Time);

        let mut columns = table.read(notes)?;
        let times = moments(&mut columns, time, "the time")?;
        if let Some(row) = times.windows(2).position(|pair| pair[0] + STEP != pair[1]) {
            return Err(Fault::at(
                columns.lines[row + 1],
                "rows must be 300 seconds apart",
            ));
        }
        let mut usage = Usage {
            start: times[0],
            owners: Vec::new(),
            cores: Vec::new(),
        };
        for (column, name) in series {
            if columns.has_numbers(column) {
                usage.cores.push(amounts(&mut columns, column, &name)?);
                usage.owners.push(name.into());
            } else {
                notes.push(format!(
                    "ignored the column {}, which has no numbers",
                    quoted(&name)
                ));
            }
        }
        Ok(usage)
    })
}

/// Finds names as written, or else in another letter case.
struct Index(HashMap<String, usize>);

impl Index {
    fn of<'a>(names: impl Iterator<Item = &'a Name>) -> Self {
        let mut index = HashMap::new();
        for (position, name) in names.enumerate() {
            index.entry(name.to_lowercase()).or_insert(position);
            index.insert(name.to_string(), position);
        }
        Self(index)
    }

    fn find(&self, name: &str) -> Option<usize> {
        self.0
            .get(name)
            .or_else(|| self.0.get(&name.to_lowercase()))
            .copied()
    }
}

fn read_workloads(
    path: &Path,
    options: &Options,
    fleet: &[ScenarioNode],
    usage: &Usage,
) -> Result<(Vec<ScenarioWorkload>, Vec<String>), Error> {
    let roles = WORKLOAD_COLUMNS.map(Role::named);
    table::read(path, options, &roles, |mut table, notes| {
        let [name, owner, start, end, cpu, memory, node] = roles;
        let (name, owner) = (
            table.required(name, Kind::Text)?,
            table.required(owner, Kind::Text)?,
        );
        let (start, end) = (
            table.required(start, Kind::Time)?,
            table.required(end, Kind::Time)?,
        );
        let requests = [
            table.required(cpu, Kind::Number)?,
            table.required(memory, Kind::Number)?,
        ];
        let node = table.optional(node, Kind::Text)?;

        let mut columns = table.read(notes)?;
        let names = keys(&mut columns, name, "workload")?;
        let (starts, ends) = (
            moments(&mut columns, start, "start")?,
            moments(&mut columns, end, "end")?,
        );
        let cores = amounts(&mut columns, requests[0], cpu.name)?;
        let gib = amounts(&mut columns, requests[1], memory.name)?;
        let (owners, places) = (columns.labels(owner), node.map(|node| columns.labels(node)));
        let owner_index = Index::of(usage.owners.iter());
        let node_index = Index::of(fleet.iter().map(|node| &node.name));
        let workload = |(row, name)| {
            let fault = |cause: String| Fault::at(columns.lines[row], cause);
            if starts[row] < usage.start || ends[row] < starts[row] {
                return Err(fault(
                    "it starts before the first row of usage, or after its end".into(),
                ));
            }
            let owner = owners.get(row);
            let place = TextColumn::get_or_empty(places.as_ref(), row);
            let no_owner = || fault(format!("owner {} has no column of usage", quoted(owner)));
            let no_node = || fault(format!("node {} is not among the nodes", quoted(place)));
            Ok(ScenarioWorkload {
                name,
                owner: owner_index.find(owner).ok_or_else(no_owner)?,
                start: starts[row].since(usage.start).as_secs(),
                end: ends[row].since(usage.start).as_secs(),
                requests: Resources {
                    cpu: Cores(cores[row]),
                    memory: Bytes::GIB * gib[row],
                },
                node: (!place.is_empty())
                    .then(|| node_index.find(place).ok_or_else(no_node))
                    .transpose()?,
            })
        };
        names.into_iter().enumerate().map(workload).collect()
    })
}

#[cfg(test)]
mod tests;
