//! `wattsched simulate` on a small scenario whose energy can be worked out by hand.

use std::fs;

use serde_json::Value;
use tempfile::TempDir;

use crate::running::{printed, refusal, wattsched};

/// Two nodes for an hour. One workload runs throughout, and a second comes after ten minutes.
fn scenario() -> TempDir {
    let folder = TempDir::new().unwrap();
    let watts = |idle: u32, step: u32| (0..=10).map(move |tenth| (idle + step * tenth).to_string());
    let row = |name: &str, idle, step| {
        format!(
            "{name},{name},10,10,40,{}\n",
            watts(idle, step).collect::<Vec<_>>().join(",")
        )
    };
    let columns: Vec<_> = (0..=10)
        .map(|tenth| format!("watts_{}", 10 * tenth))
        .collect();
    let header = format!(
        "node,class,cpu,cpu_allocatable,memory_gib,{}\n",
        columns.join(",")
    );
    let usage: Vec<_> = (0..12).map(|step| format!("{},2,2", 300 * step)).collect();
    for (name, text) in [
        (
            "nodes.csv",
            header + &row("lean", 100, 10) + &row("old", 200, 30),
        ),
        (
            "workloads.csv",
            "workload,owner,start,end,cpu_request,memory_request_gib,node\n\
             first,web,0,3600,2,8,lean\n=second,api,600,3600,2,8,\n"
                .to_owned(),
        ),
        (
            "usage.csv",
            format!("timestamp,web,api\n{}\n", usage.join("\n")),
        ),
    ] {
        fs::write(folder.path().join(name), text).unwrap();
    }
    folder
}

fn simulate(folder: &TempDir, flags: &str) -> std::process::Output {
    let mut command = wattsched(&format!("simulate . {flags}"));
    command.current_dir(folder).output().unwrap()
}

#[test]
fn policies_are_compared_by_the_energy_that_they_use() {
    let folder = scenario();
    for (empty, packed_watts) in [("on", 340.0), ("off", 140.0)] {
        let flags = format!("--policy all --empty-nodes {empty} -o json");
        let summary: Value = serde_json::from_str(&printed(simulate(&folder, &flags))).unwrap();
        let policies = summary["policies"].as_array().unwrap();
        assert_eq!(policies.len(), 6);
        for (at, name, watts) in [(0, "default", 380.0), (5, "wattsched", packed_watts)] {
            assert_eq!(policies[at]["policy"], name);
            let kwh = policies[at]["kwh"].as_f64().unwrap();
            assert!((kwh - watts * 50.0 / 60e3).abs() < 1e-9, "{summary}");
        }
    }
}

#[test]
fn placements_and_a_self_contained_report_are_written() {
    let folder = scenario();
    printed(simulate(
        &folder,
        "--placements placed.csv --report report.html",
    ));
    let read = |name| fs::read_to_string(folder.path().join(name)).unwrap();
    assert_eq!(
        read("placed.csv"),
        "time,workload,node\n0,first,lean\n600,'=second,lean\n"
    );
    let report = read("report.html");
    assert_eq!(report.matches("<svg").count(), 3);
    assert!(report.contains("simulated") && !report.contains("src=") && !report.contains("<link"));
}

#[test]
fn bad_flags_are_refused() {
    let folder = scenario();
    assert!(refusal(simulate(&folder, "--policy all --placements out.csv")).contains("one policy"));
    assert!(refusal(simulate(&folder, "--headroom NaN")).contains("headroom is NaN"));
    assert!(refusal(simulate(&folder, "--policy best")).contains("most-allocated"));
}
