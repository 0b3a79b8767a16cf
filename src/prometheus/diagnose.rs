//! Runs each query once and says what came of it, for `doctor`.

use futures::StreamExt;

use super::frame::{Frame, NodeRows};
use super::{Asked, Detail, Error, Query, Range, Source};
use crate::units::Timestamp;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Good,
    /// It returns nothing.
    Absent,
    /// It returns series that name no node of the cluster.
    Unmatched,
    /// The server answers, but warns, as it does when its data is partial.
    Warned,
    Failed,
}

#[derive(Clone, Debug)]
pub struct Finding {
    /// Its key under `prometheus.queries`, or `connection`.
    pub query: String,
    pub verdict: Verdict,
    /// Whether there are no samples without it.
    pub required: bool,
    pub detail: String,
    pub remedy: Option<String>,
}

impl Source {
    pub async fn diagnose(&self, now: Timestamp) -> Vec<Finding> {
        let interval = self.settings.interval.unsigned_abs();
        let range = Range::between(now - interval, now, interval);
        if let Err(error) = self.client.query("vector(1)", range).await {
            return vec![failed("connection".into(), true, &error)];
        }
        let answers: Vec<Asked> = self.ask(range, Detail::Workloads).collect().await;
        let frame = self.sort(range, answers, &[]);
        let is_asked = |query: &Query| !self.settings.expressions(*query, range).is_empty();
        let queries = Detail::Workloads.queries().into_iter().filter(is_asked);
        let mut findings: Vec<_> = queries.map(|query| finding(query, &frame)).collect();
        let warned = frame.warnings.iter().map(|warning| Finding {
            query: "connection".into(),
            verdict: Verdict::Warned,
            required: false,
            detail: format!("the server warns: {warning}"),
            remedy: Some("read its log; figures may lack a part while this lasts".into()),
        });
        findings.extend(warned);
        findings
    }
}

fn failed(query: String, required: bool, error: &Error) -> Finding {
    let remedy = match error {
        Error::Denied(_) => "set prometheus.bearerTokenFile, or username and passwordFile".into(),
        Error::Timeout(_) | Error::TooHeavy(_) => {
            "raise prometheus.timeout or the server's limits, or narrow prometheus.selector".into()
        }
        Error::Refused(..) if query != "connection" => {
            format!("check prometheus.selector and prometheus.queries.{query}")
        }
        _ => "check prometheus.url, and caFile if it is https".into(),
    };
    Finding {
        query,
        verdict: Verdict::Failed,
        required,
        detail: error.to_string(),
        remedy: Some(remedy),
    }
}

fn finding(query: Query, frame: &Frame) -> Finding {
    let required = matches!(query, Query::NodeCpu | Query::NodeThreads);
    if let Some(failure) = frame.failures.iter().find(|failure| failure.query == query) {
        return failed(query.name(), query.is_essential(), &failure.error);
    }
    let has_rows = |rows: &NodeRows| !rows.of(query).is_empty();
    let covered = frame.nodes.values().filter(|rows| has_rows(rows)).count();
    let rows = frame.nodes.values().flat_map(|rows| rows.of(query));
    let mut exporters: Vec<_> = rows.map(|row| row.exporter).collect();
    exporters.sort_unstable();
    exporters.dedup();
    // Machines outside the cluster have series too. Only those of no machine at all are lost.
    let is_lost =
        |rows: &NodeRows| has_rows(rows) && (covered == 0 || rows.of(Query::NodeCpu).is_empty());
    let lost = frame.strays.iter().find(|(_, rows)| is_lost(rows));
    let found = format!(
        "{covered} of {} nodes, from {}",
        frame.nodes.len(),
        exporters.join(", ")
    );
    let (verdict, detail, remedy) = match lost {
        Some((name, _)) if covered < frame.nodes.len().max(1) => (
            Verdict::Unmatched,
            match (covered, &**name) {
                (0, "") => "its series have no label that names a node".to_owned(),
                (0, name) => format!("its series are about {name:?}, which is no known node"),
                (_, name) => {
                    format!("{found}; other series are about {name:?}, which is no known node")
                }
            },
            Some("set prometheus.nodeLabel, or give the node in prometheus.nodeNames".to_owned()),
        ),
        _ if covered > 0 => (Verdict::Good, found, None),
        _ => (
            Verdict::Absent,
            format!("no series: {}", loss(query)),
            Some(remedy(query)),
        ),
    };
    Finding {
        query: query.name(),
        verdict,
        required,
        detail,
        remedy,
    }
}

/// What there is to do without.
fn loss(query: Query) -> &'static str {
    match query {
        Query::NodeCpu | Query::NodeThreads => "nodes get no samples",
        Query::WallWatts => "no node's wall power is measured",
        Query::CpuWatts => "no node's RAPL power is measured",
        Query::GpuWatts => "GPUs, if there are any, are not counted",
        Query::NodeAllocatable | Query::PodRequests | Query::VmRequests => "an export estimates it",
        Query::NodeInfo | Query::PodInfo | Query::VmInfo => "names come from the other series",
        Query::PodCpu => "pods get no watts",
        Query::VmCpu => "VMs get no watts",
        _ => "it counts as zero",
    }
}

fn remedy(query: Query) -> String {
    let mut exporters: Vec<_> = query.built_in().into_iter().map(|(name, _)| name).collect();
    exporters.sort_unstable();
    exporters.dedup();
    format!(
        "scrape {} at least twice per prometheus.window, or set prometheus.queries.{}",
        exporters.join(" or "),
        query.name()
    )
}
