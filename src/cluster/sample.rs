//! Measurements, and the checks that each passes before anything learns from it.

use std::time::Duration;

use super::{Name, Resources, Workload};
use crate::units::{Hardware, Scope, Timestamp, Usage, Watts};

const MAX_NAME_BYTES: usize = 1024;
const MAX_CONTAINERS: usize = 256;
const MAX_THREADS: f64 = 65_536.0;
/// Above any real amount or rate of bytes, and low enough that sums of squares stay finite.
const MAX_AMOUNT: f64 = 1e16;

/// What one node did over the interval `(end - span, end]`, as means.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sample {
    pub node: Name,
    pub end: Timestamp,
    pub span: Duration,
    pub hardware: Hardware,
    /// The whole machine's use, its workloads included.
    pub usage: Usage,
    pub power: Option<Metered>,
    /// The meter's name, or why there is no reading.
    pub meter: String,
    pub workloads: Vec<WorkloadSample>,
}

/// A meter's mean reading.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Metered {
    pub watts: Watts,
    pub scope: Scope,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct WorkloadSample {
    pub id: Name,
    /// Its containers included.
    pub usage: Usage,
    pub containers: Vec<ContainerSample>,
    /// What the source knows of it. An orchestrator's word on the same id takes precedence.
    pub description: Option<Box<Workload>>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ContainerSample {
    /// The runtime's id, or the container's name.
    pub id: Name,
    pub usage: Usage,
}

/// Power that another source measured of a node, to go with the node's next samples.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Overlay {
    pub at: Timestamp,
    /// Used unless the sample's own reading covers as much.
    pub power: Option<Metered>,
    pub meter: String,
    pub gpus: Option<GpuPower>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct GpuPower {
    /// All of the node's cards.
    pub total: Watts,
    /// The namespace and name of each pod that owns cards, and their power.
    pub pods: Vec<(Name, Name, Watts)>,
}

/// A value from outside that cannot be right.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{field} {problem}")]
pub struct Invalid {
    pub field: String,
    pub problem: String,
}

impl Invalid {
    pub fn new(field: impl Into<String>, problem: impl Into<String>) -> Self {
        Self {
            field: field.into(),
            problem: problem.into(),
        }
    }

    /// The same fault, seen from the value that holds the field.
    pub fn within(self, parent: &str) -> Self {
        Self::new(format!("{parent}: {}", self.field), self.problem)
    }
}

pub fn check_name(field: &str, name: &str) -> Result<(), Invalid> {
    if name.is_empty() {
        return Err(Invalid::new(field, "is missing"));
    }
    check_text(field, name)
}

fn check_text(field: &str, text: &str) -> Result<(), Invalid> {
    if text.len() > MAX_NAME_BYTES {
        let problem = format!("is longer than {MAX_NAME_BYTES} bytes");
        return Err(Invalid::new(field, problem));
    }
    Ok(())
}

fn check_amount(field: &str, value: f64) -> Result<(), Invalid> {
    if (0.0..=MAX_AMOUNT).contains(&value) {
        return Ok(());
    }
    let problem = format!("is {value:?}; it must lie between 0 and {MAX_AMOUNT:e}");
    Err(Invalid::new(field, problem))
}

fn check_usage(usage: Usage) -> Result<(), Invalid> {
    Usage::FEATURES
        .iter()
        .zip(usage.to_array())
        .try_for_each(|(feature, value)| check_amount(feature, value))
}

impl Resources {
    pub fn check(self) -> Result<(), Invalid> {
        check_amount("cpu", self.cpu.0)?;
        check_amount("memory", self.memory.0)
    }
}

impl Workload {
    pub fn check(&self) -> Result<(), Invalid> {
        check_text("id", &self.id)?;
        check_text("name", &self.name)?;
        check_text("namespace", &self.namespace)?;
        check_text("owner", &self.owner)?;
        check_text("type", &self.vm_type)?;
        std::iter::once(self.requests)
            .chain(self.running_requests)
            .try_for_each(Resources::check)
            .map_err(|e| e.within("requests"))
    }
}

impl Sample {
    pub const MAX_WORKLOADS: usize = 4096;
    pub const MAX_SPAN: Duration = Duration::from_hours(24);

    /// The machine's use outside any workload.
    pub fn system(&self) -> Usage {
        (self.usage).without(self.workloads.iter().map(|workload| workload.usage).sum())
    }

    pub fn check(&self) -> Result<(), Invalid> {
        check_name("node", &self.node)?;
        check_text("meter", &self.meter)?;
        check_text("CPU model", &self.hardware.cpu_model)?;
        check_text("instance type", &self.hardware.instance_type)?;
        if self.end.secs() < 0 {
            return Err(Invalid::new("end", "lies before 1970"));
        }
        if !(Duration::from_millis(1)..=Self::MAX_SPAN).contains(&self.span) {
            let problem = "must last from a millisecond to a day";
            return Err(Invalid::new("the interval", problem));
        }
        let threads = self.hardware.threads.0;
        if !(1e-3..=MAX_THREADS).contains(&threads) {
            let problem = format!("is {threads:?}; it must be above 0 and at most {MAX_THREADS}");
            return Err(Invalid::new("hardware: threads", problem));
        }
        check_amount("hardware: memory", self.hardware.memory.0)?;
        check_usage(self.usage).map_err(|e| e.within("usage"))?;
        if let Some(power) = self.power {
            check_amount("watts", power.watts.0)?;
        }
        if self.workloads.len() > Self::MAX_WORKLOADS {
            let problem = format!("number more than {}", Self::MAX_WORKLOADS);
            return Err(Invalid::new("workloads", problem));
        }
        self.workloads
            .iter()
            .enumerate()
            .try_for_each(|(i, workload)| {
                workload
                    .check()
                    .map_err(|e| e.within(&format!("workload {i}")))
            })
    }
}

impl WorkloadSample {
    fn check(&self) -> Result<(), Invalid> {
        check_name("id", &self.id)?;
        check_usage(self.usage)?;
        if self.containers.len() > MAX_CONTAINERS {
            let problem = format!("number more than {MAX_CONTAINERS}");
            return Err(Invalid::new("containers", problem));
        }
        for container in &self.containers {
            check_name("container id", &container.id)?;
            check_usage(container.usage).map_err(|e| e.within("container"))?;
        }
        self.description.as_deref().map_or(Ok(()), Workload::check)
    }
}
