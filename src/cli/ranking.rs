//! A ranking of nodes as text, for `score`, `explain` and the demo.

use super::figures::{self, UNKNOWN, percent, watts};
use super::output;
use crate::api::v1;

const COLUMNS: [&str; 5] = ["NODE", "SCORE", "ADDS(W)", "LOAD", "SOURCE"];
const TERMS: [&str; 11] = [
    "COST(W)", "ENERGY", "PACKING", "WAKE", "CPU-RISK", "MEM-RISK", "SPREAD", "PEAK-CPU",
    "PEAK-MEM", "PENDING", "FORECAST",
];

/// The expected demand, then a row per score. `wide` adds every term.
pub fn text(response: &v1::ScoreResponse, wide: bool) -> String {
    let nodes = if response.scores.is_empty() {
        "No schedulable node has room for these requests.".to_owned()
    } else {
        table(&response.scores, wide)
    };
    match &response.demand {
        Some(expected) => format!("Expected use: {}\n\n{nodes}", demand(expected)),
        None => nodes,
    }
}

pub fn demand(demand: &v1::Demand) -> String {
    let source = match demand.source.as_str() {
        "owner" => "learned from its owner's replicas",
        "request" => "from its requests",
        _ => "a default, since it requests nothing",
    };
    format!(
        "{} cores ({} at its peak) and {}, {source}",
        figures::cores(demand.cpu_cores),
        figures::cores(demand.peak_cpu_cores),
        figures::memory(demand.memory_bytes),
    )
}

pub fn table(scores: &[v1::NodeScore], wide: bool) -> String {
    let extra: &[&str] = if wide { &TERMS } else { &[] };
    let header = [&COLUMNS, extra, &["REASON"]].concat();
    let rows = scores.iter().map(|score| {
        // Rounded down, so that only the best node shows 100.
        let mut row = vec![score.node.clone(), format!("{:.0}", score.score.floor())];
        if !score.source.is_empty() {
            row.extend([watts(score.added_watts), percent(score.forecast_load)]);
            row.push(score.source.clone());
            row.extend(score.terms.iter().filter(|_| wide).flat_map(terms));
        }
        row.resize(header.len() - 1, UNKNOWN.to_owned());
        row.push(score.reason.clone());
        row
    });
    output::table(&header, rows)
}

fn terms(terms: &v1::Terms) -> [String; TERMS.len()] {
    [
        watts(terms.cost_watts),
        watts(terms.energy_watts),
        watts(terms.packing_watts),
        watts(terms.wake_watts),
        watts(terms.cpu_risk_watts),
        watts(terms.memory_risk_watts),
        watts(terms.spread_watts),
        percent(terms.peak_load),
        percent(terms.peak_memory),
        figures::cores(terms.pending_cores),
        terms.forecast_source.clone(),
    ]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn response() -> v1::ScoreResponse {
        serde_json::from_value(serde_json::json!({
            "demand": {"cpuCores": 0.8, "peakCpuCores": 1.5, "memoryBytes": 2_147_483_648_u64, "source": "request"},
            "scores": [
                {"node": "a", "score": 99.9, "addedWatts": 3.2, "forecastLoad": 0.41, "source": "metered", "reason": "why",
                 "terms": {"costWatts": 4.5, "energyWatts": 4, "packingWatts": 0.5, "peakLoad": 0.6, "forecastSource": "mlmvn"}},
                {"node": "b\u{1b}", "score": 50, "reason": "neutral"},
            ],
        }))
        .unwrap()
    }

    #[test]
    fn a_neutral_score_shows_no_figures() {
        insta::assert_snapshot!(text(&response(), false), @"
        Expected use: 0.80 cores (1.50 at its peak) and 2.0Gi, from its requests

        NODE   SCORE   ADDS(W)   LOAD   SOURCE    REASON
        a      99      3.20      41%    metered   why
        b\u{fffd}     50      -         -      -         neutral
        ");
    }

    #[test]
    fn wide_has_a_cell_under_every_heading() {
        let table = table(&response().scores, true);
        let rows: Vec<Vec<_>> = (table.lines().map(|l| l.split_whitespace().collect())).collect();
        assert!(rows.iter().all(|row| row.len() == rows[0].len()), "{table}");
        let under = |name| rows[1][rows[0].iter().position(|h| *h == name).unwrap()];
        assert_eq!(
            ["COST(W)", "PACKING", "FORECAST"].map(under),
            ["4.50", "0.50", "mlmvn"]
        );
    }
}
