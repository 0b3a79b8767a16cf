//! The size of the stored state and the cost of keeping it, for a generated fleet of 5,000 nodes and
//! 150,000 pods of 15,000 owners. Run with `cargo bench --bench ledger`.

use std::sync::Arc;
use std::time::Duration;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use wattsched::internals::{
    Bytes, Cores, Engine, EngineSettings, Hardware, Hour, Node, ReportQuery, Sample, Store,
    StoreSettings, Timestamp, Usage, Workload, WorkloadSample,
};

const NODES: usize = 5000;
const PODS_PER_NODE: usize = 30;
const OWNERS: usize = 15_000;
const START: Timestamp = Timestamp::from_secs(20_000 * 86_400);
const DAYS: u32 = 3;

/// This thread's time on a processor.
fn cpu_seconds<T>(work: impl FnOnce() -> anyhow::Result<T>) -> anyhow::Result<(f64, T)> {
    let read = || -> anyhow::Result<f64> {
        let text = std::fs::read_to_string("/proc/thread-self/schedstat")?;
        Ok(text.split(' ').next().unwrap_or_default().parse::<f64>()? / 1e9)
    };
    let (before, result) = (read()?, work()?);
    Ok((read()? - before, result))
}

fn populate(engine: &Engine, random: &mut ChaCha8Rng) {
    let mut labels = |count: usize, own: &str| {
        let common = (1..count).map(|key| {
            let value = format!("value-{}", random.random_range(0..20));
            (format!("example.org/label-{key}"), value)
        });
        common.chain([("name".into(), own.into())]).collect()
    };
    let owners = (0..OWNERS).map(|owner| {
        let mut pod = Workload {
            namespace: format!("namespace-{}", owner % 1000).into(),
            owner: format!("namespace-{}/Deployment/app-{owner}", owner % 1000).into(),
            labels: Arc::new(labels(6, &format!("app-{owner}"))),
            ..Workload::default()
        };
        pod.requests.cpu = Cores(1.0);
        pod
    });
    let owners: Vec<_> = owners.collect();
    for node in 0..NODES {
        let name = format!("node-{node}");
        engine.set_node(Node {
            name: name.as_str().into(),
            labels: labels(15, &name),
            ..Node::default()
        });
        for pod in node * PODS_PER_NODE..(node + 1) * PODS_PER_NODE {
            let (id, owner) = (format!("{pod:036}").into(), owners[pod % OWNERS].clone());
            engine.adopt(Workload { id, ..owner }, &name, START);
        }
    }
}

fn sample_all(
    engine: &Engine,
    end: Timestamp,
    span: Duration,
    random: &mut ChaCha8Rng,
) -> anyhow::Result<()> {
    for node in 0..NODES {
        let pods = (node * PODS_PER_NODE..(node + 1) * PODS_PER_NODE).map(|pod| WorkloadSample {
            id: format!("{pod:036}").into(),
            usage: Usage::from_array([random.random_range(0.0..2.0), 1e9, 0.0, 0.0, 0.0]),
            ..WorkloadSample::default()
        });
        let workloads: Vec<_> = pods.collect();
        let sample = Sample {
            node: format!("node-{node}").into(),
            end,
            span,
            hardware: Hardware {
                threads: Cores(64.0),
                memory: Bytes(256e9),
                ..Hardware::default()
            },
            usage: workloads.iter().map(|pod| pod.usage).sum::<Usage>() * 1.05,
            workloads,
            ..Sample::default()
        };
        engine.ingest(sample, end)?;
    }
    Ok(())
}

fn main() -> anyhow::Result<()> {
    let (dir, mut random) = (tempfile::TempDir::new()?, ChaCha8Rng::seed_from_u64(1));
    let settings = StoreSettings {
        dir: Some(dir.path().into()),
        ..StoreSettings::default()
    };
    let engine = Arc::new(Engine::new(EngineSettings::default()));
    let store = Store::open(&settings, engine.clone(), START)?;
    populate(&engine, &mut random);

    // Long samples make this quick, and the ledger's hours are the same as with short ones.
    let (mut now, short) = (START, Duration::from_secs(30));
    let spans = [
        Duration::from_hours(6).saturating_sub(2 * short),
        short,
        short,
    ];
    let mut last = (0.0, 0);
    for span in (0..4 * DAYS).flat_map(|_| spans) {
        now = now + span;
        sample_all(&engine, now, span, &mut random)?;
        last = cpu_seconds(|| Ok(store.save_energy(now)?))?;
    }
    println!(
        "saving energy: {:.3} CPU seconds, {:.1} MB",
        last.0,
        last.1 as f64 / 1e6
    );
    let query = ReportQuery {
        hours: Hour::of(START)..Hour::of(now),
        by: "namespace".parse()?,
        namespace: None,
        share_idle: true,
    };
    let (seconds, _) = cpu_seconds(|| Ok(store.report(&query, now)?))?;
    println!(
        "report: {:.3} CPU seconds for each day",
        seconds / f64::from(DAYS)
    );
    let page = store
        .back_up(START, now)?
        .map(|page| page.encode())
        .transpose()?;
    println!(
        "backup: {:.1} MB for each day",
        page.unwrap_or_default().len() as f64 / 1e6
    );

    drop(store);
    let ledger = redb::Database::open(dir.path().join("ledger.redb"))?;
    let tables = redb::ReadableDatabase::begin_read(&ledger)?;
    let mut bytes = 0;
    for name in ["hours", "accounts"] {
        let table = tables.open_untyped_table(redb::TableDefinition::<(), ()>::new(name))?;
        let stats = redb::ReadableTableMetadata::stats(&table)?;
        bytes += stats.stored_bytes() + stats.metadata_bytes() + stats.fragmented_bytes();
    }
    println!(
        "ledger: {:.1} MB of pages for each day",
        bytes as f64 / 1e6 / f64::from(DAYS)
    );
    Ok(())
}
