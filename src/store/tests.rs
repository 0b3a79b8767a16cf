//! The store around a real engine. Time starts at midnight of `DAY_ONE`.

mod recovery;
mod reports;

use std::time::Duration;

use tempfile::TempDir;

use super::*;
use crate::cluster::{Kind, Metered, Sample, Workload, WorkloadSample};
use crate::engine::{self, Hour};
use crate::units::{Bytes, Cores, Hardware, Scope, Usage, Watts};

const DAY_ONE: Timestamp = Timestamp::from_secs(20_000 * 86_400);
const DAY: u64 = 24 * 60;

fn at(minute: u64) -> Timestamp {
    DAY_ONE + Duration::from_mins(minute)
}

fn open(dir: Option<&TempDir>) -> Store {
    let settings = Settings {
        dir: dir.map(|dir| dir.path().to_owned()),
        ..Settings::default()
    };
    let engine = Arc::new(Engine::new(engine::Settings::default()));
    Store::open(&settings, engine, DAY_ONE).unwrap()
}

fn pod(namespace: &str, team: &str, requested: f64) -> Workload {
    let mut pod = Workload {
        id: format!("{namespace}-0").into(),
        namespace: namespace.into(),
        owner: format!("{namespace}/Deployment/web").into(),
        labels: Arc::new([("team".into(), team.into())].into()),
        ..Workload::default()
    };
    pod.requests.cpu = Cores(requested);
    pod
}

/// The minute that ends at `minute`, on a metered node where each workload uses 1 to 3 cores.
fn sample(node: &str, minute: u64, workloads: &[Workload]) -> Sample {
    let using = |cores| Usage::from_array([cores, 1e9, 0.0, 0.0, 0.0]);
    let each = 1.0 + (minute * 7 % 11) as f64 / 5.0;
    let workloads = workloads.iter().map(|workload| WorkloadSample {
        id: workload.id.clone(),
        usage: using(each),
        containers: Vec::new(),
        description: Some(workload.clone().into()),
    });
    let cores = 0.5 + each * workloads.len() as f64;
    Sample {
        node: node.into(),
        end: at(minute),
        span: Duration::from_mins(1),
        hardware: Hardware {
            threads: Cores(16.0),
            memory: Bytes(64e9),
            ..Hardware::default()
        },
        usage: using(cores),
        power: Some(Metered {
            watts: Watts(100.0 + 10.0 * cores),
            scope: Scope::Wall,
        }),
        meter: "test".into(),
        workloads: workloads.collect(),
    }
}

/// Sends the minutes from `minutes.start` up to `minutes.end`.
fn feed(store: &Store, node: &str, minutes: std::ops::Range<u64>, workloads: &[Workload]) {
    for end in minutes.map(|minute| minute + 1) {
        let sample = sample(node, end, workloads);
        store.engine.ingest(sample, at(end)).unwrap();
    }
}

fn query(by: &str, hours: std::ops::Range<u64>) -> Query {
    Query {
        hours: Hour::of(at(hours.start * 60))..Hour::of(at(hours.end * 60)),
        by: by.parse().unwrap(),
        namespace: None,
        share_idle: false,
    }
}

/// Of the first two days.
fn report(store: &Store, by: &str) -> Report {
    store.report(&query(by, 0..48), at(3 * DAY)).unwrap()
}

fn joules(amount: Amount) -> f64 {
    amount.energy.total().0
}

fn counted(store: &Store, node: &str) -> f64 {
    store.engine.totals().node(node).unwrap().total().0
}

/// Within what the ledger's rounding to millijoules allows.
#[track_caller]
fn assert_near(found: f64, expected: f64) {
    assert!((found - expected).abs() < 0.1, "{found} is not {expected}");
}
