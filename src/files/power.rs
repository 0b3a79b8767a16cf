//! Power files (a machine's use and watts, row by row) and the containers that ran on it.

mod sieve;

use std::path::Path;

use super::table::{self, Column, Fault, Kind, Role, TIME, Table};
use super::{Error, Options, TextColumn};
use crate::units::{Timestamp, Usage, Watts};
use sieve::Sieve;

pub(super) const CPU: Role = Role {
    name: "cpu",
    aliases: &[
        "cpu usage %",
        "cpu %",
        "cpu usage",
        "cpu utilization",
        "cpu util",
        "cpu percent",
    ],
};
pub(super) const NODE: Role = Role {
    name: "node",
    aliases: &["host", "hostname", "machine", "instance"],
};
const FEATURES: [Role; 5] = [
    CPU,
    Role {
        name: "memory",
        aliases: &["mem", "memory bytes"],
    },
    Role::named("disk"),
    Role::named("net_rx"),
    Role::named("net_tx"),
];
const WATTS: Role = Role {
    name: "watts",
    aliases: &["power", "power watts", "power w", "watt"],
};
const RUN: Role = Role::named("run");
const CONTAINER: Role = Role {
    name: "container",
    aliases: &["pod", "workload"],
};
const VM: Role = Role::named("vm");
const VM_TYPE: Role = Role {
    name: "vm_type",
    aliases: &["flavor"],
};

/// What a command needs of a power file. Columns that it does not need cannot make it fail.
#[derive(Clone, Copy, Debug, Default)]
pub struct Wanted<'a> {
    /// Require `watts`, and skip the rows that lack a value. Otherwise `watts` is not read and
    /// every data row is kept, with NaN for a value that is missing or negative.
    pub watts: bool,
    /// Read `timestamp`, `run` and `node` where the file has them.
    pub context: bool,
    /// More columns of numbers to require, by name.
    pub extra: &'a [String],
}

/// One feature of one VM type, in the file's own unit unless the header gives one (`[KB]`).
#[derive(Clone, Debug, PartialEq)]
pub struct Feature {
    /// `small` for the column `small.cpu`; empty for the column `cpu`.
    pub vm_type: String,
    /// Its place in [`Usage::FEATURES`].
    pub index: usize,
    pub values: Vec<f64>,
}

/// Columns of equal length, in the file's order of rows.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PowerFile {
    /// Type by type, in the header's order; `cpu` first, then those of the other four present.
    pub features: Vec<Feature>,
    /// The columns of [`Wanted::extra`].
    pub extra: Vec<Vec<f64>>,
    /// Empty unless [`Wanted::watts`].
    pub watts: Vec<Watts>,
    pub times: Option<Vec<Timestamp>>,
    pub runs: Option<TextColumn>,
    pub nodes: Option<TextColumn>,
    /// What was skipped or assumed, for the user.
    pub notes: Vec<String>,
}

/// One row per container and moment.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Containers {
    pub times: Vec<Timestamp>,
    pub names: TextColumn,
    /// Zero for a feature that the file lacks.
    pub usage: Vec<Usage>,
    pub nodes: Option<TextColumn>,
    pub vms: Option<TextColumn>,
    pub vm_types: Option<TextColumn>,
    pub notes: Vec<String>,
}

pub fn read(path: &Path, options: &Options, wanted: Wanted) -> Result<PowerFile, Error> {
    let known = [&FEATURES[..], &[WATTS, TIME, RUN, NODE]].concat();
    let (file, notes) = table::read(path, options, &known, |mut table, notes| {
        let features = take_features(&mut table, &known, wanted.extra, notes)?;
        let extra = wanted
            .extra
            .iter()
            .map(|name| require(&mut table, Role::named(name)));
        let extra = extra.collect::<Result<Vec<_>, _>>()?;
        let watts = wanted
            .watts
            .then(|| require(&mut table, WATTS))
            .transpose()?;
        let mut context = |role, kind| {
            let column = wanted.context.then(|| table.optional(role, kind));
            column.transpose().map(Option::flatten)
        };
        let times = context(TIME, Kind::Time)?;
        let (runs, nodes) = (context(RUN, Kind::Text)?, context(NODE, Kind::Text)?);

        let mut columns = table.read(notes)?;
        let mut rows = Sieve::new(&columns);
        let mut file = PowerFile::default();
        for (vm_type, index, parts) in features {
            let name = feature_name(&vm_type, index);
            let mut values = columns.sum(&parts);
            if index > 0 && values.iter().all(|value| value.is_nan()) {
                notes.push(format!("ignored the column {name}, which has no values"));
                continue;
            }
            rows.check_amounts(&name, &mut values)?;
            file.features.push(Feature {
                vm_type,
                index,
                values,
            });
        }
        for (name, parts) in wanted.extra.iter().zip(extra) {
            let mut values = columns.sum(&parts);
            rows.check_amounts(name, &mut values)?;
            file.extra.push(values);
        }
        if let Some(parts) = watts {
            let watts = columns.sum(&parts);
            // A running machine draws something: zero is a meter that dropped out.
            rows.check("watts above zero", watts.iter().map(|&watts| watts > 0.0))?;
            file.watts = watts.into_iter().map(Watts).collect();
        }
        file.times = times
            .map(|times| rows.check_times(columns.times(times)))
            .transpose()?;
        file.runs = runs.map(|runs| columns.labels(runs));
        file.nodes = nodes.map(|nodes| columns.labels(nodes));
        if wanted.watts {
            notes.extend(rows.notes("skipped")?);
            file.features
                .iter_mut()
                .for_each(|feature| rows.retain(&mut feature.values));
            file.extra.iter_mut().for_each(|values| rows.retain(values));
            rows.retain(&mut file.watts);
            file.times.iter_mut().for_each(|times| rows.retain(times));
            for labels in file.runs.iter_mut().chain(&mut file.nodes) {
                rows.retain_labels(labels);
            }
        } else {
            notes.extend(rows.notes("found")?);
        }
        Ok(file)
    })?;
    Ok(PowerFile { notes, ..file })
}

pub fn read_containers(path: &Path, options: &Options) -> Result<Containers, Error> {
    let known = [&FEATURES[..], &[TIME, CONTAINER, NODE, VM, VM_TYPE]].concat();
    let (file, notes) = table::read(path, options, &known, |mut table, notes| {
        let times = table.required(TIME, Kind::Time)?;
        let names = table.required(CONTAINER, Kind::Text)?;
        let mut features = vec![require(&mut table, CPU)?];
        for role in &FEATURES[1..] {
            features.push(take(&mut table, *role)?);
        }
        let [nodes, vms, vm_types] =
            [NODE, VM, VM_TYPE].map(|role| table.optional(role, Kind::Text));
        let labels = [nodes?, vms?, vm_types?];

        let mut columns = table.read(notes)?;
        let mut rows = Sieve::new(&columns);
        let mut usage = vec![[0.0; 5]; columns.lines.len()];
        for (index, parts) in features.iter().enumerate() {
            let mut values = columns.sum(parts);
            if index > 0 && values.iter().all(|value| value.is_nan()) {
                continue;
            }
            rows.check_amounts(Usage::FEATURES[index], &mut values)?;
            usage
                .iter_mut()
                .zip(values)
                .for_each(|(row, value)| row[index] = value);
        }
        let mut times = rows.check_times(columns.times(times))?;
        let mut names = columns.labels(names);
        let is_named = (0..times.len()).map(|row| !names.get(row).is_empty());
        rows.check("a container's name", is_named)?;
        notes.extend(rows.notes("skipped")?);
        rows.retain(&mut times);
        rows.retain(&mut usage);
        rows.retain_labels(&mut names);
        let mut kept = |column| {
            let mut labels = columns.labels(column);
            rows.retain_labels(&mut labels);
            labels
        };
        let [nodes, vms, vm_types] = labels.map(|column| column.map(&mut kept));
        Ok(Containers {
            times,
            names,
            usage: usage.into_iter().map(Usage::from_array).collect(),
            nodes,
            vms,
            vm_types,
            notes: Vec::new(),
        })
    })?;
    Ok(Containers { notes, ..file })
}

/// The columns to add up for one quantity, each with the factor for its unit.
type Parts = Vec<(Column, f64)>;

fn take(table: &mut Table, role: Role) -> Result<Parts, Fault> {
    let positions = table.find_parts(role)?.into_iter();
    let part = |at: usize| {
        let scale = table.scale(at)?;
        Ok((table.take(at, Kind::Number), scale))
    };
    positions.map(part).collect()
}

fn require(table: &mut Table, role: Role) -> Result<Parts, Fault> {
    let parts = take(table, role)?;
    if parts.is_empty() {
        Err(table.lacks(role))
    } else {
        Ok(parts)
    }
}

/// Monitors such as Ganglia give CPU time by mode only.
fn require_cpu(table: &mut Table, role: Role, notes: &mut Vec<String>) -> Result<Parts, Fault> {
    let cpu = take(table, role)?;
    if !cpu.is_empty() {
        return Ok(cpu);
    }
    let modes = ["cpu_user", "cpu_system"].map(|mode| require(table, Role::named(mode)));
    let [Ok(user), Ok(system)] = modes else {
        return Err(table.lacks(role));
    };
    notes.push("took cpu_user + cpu_system for cpu".to_owned());
    Ok([user, system].concat())
}

fn feature_name(vm_type: &str, index: usize) -> String {
    let dot = if vm_type.is_empty() { "" } else { "." };
    format!("{vm_type}{dot}{}", Usage::FEATURES[index])
}

/// The features of each VM type that has a `<type>.cpu` column, or else the plain ones.
fn take_features(
    table: &mut Table,
    known: &[Role],
    extra: &[String],
    notes: &mut Vec<String>,
) -> Result<Vec<(String, usize, Parts)>, Fault> {
    let mut types = Vec::<String>::new();
    let header = table.names().iter().filter(|_| !table.is_mapped(CPU));
    for name in header.map(String::as_str).chain(table.mapped_roles()) {
        if let Some((vm_type, feature)) = name.rsplit_once('.')
            && table::same_name(feature, CPU.name)
            && !types.iter().any(|known| known == vm_type)
        {
            types.push(vm_type.to_owned());
        }
    }
    if types.is_empty() {
        types.push(String::new());
    }
    let mut features = Vec::new();
    let mut names = extra.to_vec();
    for vm_type in &types {
        for (index, plain) in FEATURES.into_iter().enumerate() {
            let name = feature_name(vm_type, index);
            let role = if vm_type.is_empty() {
                plain
            } else {
                Role::named(&name)
            };
            let parts = if index == 0 {
                require_cpu(table, role, notes)?
            } else {
                take(table, role)?
            };
            if !parts.is_empty() {
                features.push((vm_type.clone(), index, parts));
            }
            names.push(name);
        }
    }
    // One set of flags serves a power file and its containers file.
    let mut roles = [known, &[CONTAINER, VM, VM_TYPE]].concat();
    roles.extend(names.iter().map(|name| Role::named(name)));
    table.check_mappings(&roles)?;
    Ok(features)
}
