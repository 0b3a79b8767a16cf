//! `wattsched forecast predict` and `backtest`, on generated files.

use std::fmt::Write;
use std::fs;
use std::process::Output;

use serde_json::Value;
use tempfile::TempDir;

use crate::running::{printed, refusal, wattsched};

const ROWS: usize = 480;

/// A wave of two hours with a little noise, in a different phase for each host.
fn load(host: usize, row: usize) -> f64 {
    let noise = (row * row * 7919 + host) % 101;
    0.4 + 0.2 * ((row + 5 * host) as f64 * std::f64::consts::TAU / 24.0).sin()
        + noise as f64 / 4000.0
}

struct Folder(TempDir);

impl Folder {
    /// With `load.csv`, whose three series are what `value` makes of each host and row.
    fn new(value: impl Fn(usize, usize) -> f64) -> Self {
        let mut text = "timestamp,a,b,=c\n".to_owned();
        for row in 0..ROWS {
            let [a, b, c] = [0, 1, 2].map(|host| value(host, row));
            writeln!(text, "{},{a:.4},{b:.4},{c:.4}", 1_700_000_100 + 300 * row).unwrap();
        }
        let folder = Self(TempDir::new().unwrap());
        fs::write(folder.0.path().join("load.csv"), text).unwrap();
        folder
    }

    fn run(&self, line: &str) -> Output {
        let mut command = wattsched(&format!("forecast {line}"));
        command.current_dir(&self.0).output().unwrap()
    }

    fn json(&self, line: &str) -> Value {
        serde_json::from_str(&printed(self.run(&format!("{line} -o json")))).unwrap()
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }
}

#[test]
fn predict_continues_each_series_in_the_unit_of_the_file() {
    let folder = Folder::new(|host, row| 100.0 * load(host, row));
    let result = folder.json("predict load.csv --horizon 12");
    assert_eq!(result["capacity"], 100.0);
    for host in 0..3 {
        let series = &result["series"][host];
        assert_eq!(series["learned"], true);
        for step in 0..12 {
            let [mean, upper] = ["mean", "upper"].map(|key| series[key][step].as_f64().unwrap());
            let truth = 100.0 * load(host, ROWS + step);
            assert!(
                (mean - truth).abs() < 6.0 && upper > mean,
                "{mean} {upper} {truth}"
            );
        }
    }
    let csv = printed(folder.run("predict load.csv --horizon 1 --series =c"));
    assert!(
        csv.starts_with("series,timestamp,step,mean,upper\n'=c,2023-11-16T14:15:00Z,1,"),
        "{csv}"
    );
}

#[test]
fn one_hour_of_history_is_enough_to_predict_but_not_for_the_paper() {
    let folder = Folder::new(load);
    fs::write(folder.0.path().join("hour.txt"), "0.3\n".repeat(12)).unwrap();
    let series = &folder.json("predict hour.txt")["series"][0];
    assert_eq!(
        (&series["mean"][35], &series["learned"]),
        (&0.3.into(), &false.into())
    );
    assert!(series["upper"][0].as_f64().unwrap() > 0.35);
    assert!(refusal(folder.run("predict hour.txt --preset paper")).contains("enough samples"));
}

#[test]
fn the_reported_error_is_that_of_the_written_predictions_and_repeats() {
    let folder = Folder::new(load);
    let line = "backtest load.csv --test-steps 48 --horizon 8 --predictions out.csv";
    let report = folder.json(line);
    let predictions = folder.read("out.csv");
    let (header, rows) = predictions.split_once('\n').unwrap();
    assert_eq!(header, "series,origin,step,mean,upper");
    let error = |row: &str| {
        let cells: Vec<_> = row.split(',').collect();
        let host = ["a", "b", "'=c"]
            .iter()
            .position(|name| *name == cells[0])
            .unwrap();
        let [origin, step] = [1, 2].map(|cell| cells[cell].parse::<usize>().unwrap());
        (cells[3].parse::<f64>().unwrap() - load(host, origin + step - 1)).powi(2)
    };
    let errors: Vec<_> = rows.lines().map(error).collect();
    assert_eq!(errors.len(), 3 * 41 * 8);
    let mse = errors.iter().sum::<f64>() / errors.len() as f64;
    let score = |key: &str| report["horizons"][1][key].as_f64().unwrap();
    assert!((mse / score("mse") - 1.0).abs() < 0.01, "{mse} {report}");
    assert!(mse < 0.1 * score("lastValueMse"), "{report}");
    assert_eq!(
        (folder.json(line), folder.read("out.csv")),
        (report, predictions)
    );
}

#[test]
fn later_rows_change_no_earlier_prediction_not_even_through_the_unit() {
    let first_origin = |folder: Folder| {
        printed(folder.run("backtest load.csv --test-steps 40 --predictions out.csv"));
        let predictions = folder.read("out.csv");
        let rows = predictions
            .lines()
            .filter(|row| row.split(',').nth(1) == Some("440"));
        rows.map(String::from).collect::<Vec<_>>()
    };
    let original = first_origin(Folder::new(load));
    assert_eq!(original.len(), 3 * 36);
    let changed = |host, row| if row < 440 { load(host, row) } else { 95.0 };
    assert_eq!(first_origin(Folder::new(changed)), original);
}

#[test]
fn the_paper_preset_beats_last_value_and_both_plots_are_drawn() {
    let folder = Folder::new(load);
    let table = printed(folder.run(
        "backtest load.csv --preset paper --series b --test-steps 380 --horizon 6 --plot one.svg --plot-errors all.svg",
    ));
    let cells = table.lines().nth(1).unwrap().split_whitespace().take(3);
    let cells: Vec<f64> = cells.map(|cell| cell.parse().unwrap()).collect();
    assert!(cells[1] < 0.1 * cells[2], "{table}");
    assert!(
        folder
            .read("one.svg")
            .contains("b, forecast 30 minutes ahead")
    );
    assert!(folder.read("all.svg").contains("last value"));
}

#[test]
fn a_request_that_cannot_be_met_says_why() {
    let folder = Folder::new(load);
    for (line, cause) in [
        ("predict missing.csv", "missing.csv"),
        ("predict load.csv --horizon 37", "1..=36"),
        ("predict load.csv --series d", "no series \"d\""),
        ("predict load.csv --capacity 0", "above 0"),
        (
            "backtest load.csv --test-steps 864",
            "480 steps are too few",
        ),
        (
            "backtest load.csv --test-steps 5",
            "cannot hold a horizon of 36",
        ),
        (
            "backtest load.csv --plot x.svg --plot-series d",
            "no series \"d\"",
        ),
    ] {
        let errors = refusal(folder.run(line));
        assert!(errors.contains(cause), "{line}: {errors}");
    }
}
