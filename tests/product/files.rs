//! Untidy files through the commands that read them.

use std::fmt::Write;
use std::fs::{self, File};
use std::path::Path;
use std::process::Output;

use crate::running::{printed, refusal, wattsched};

fn run(folder: &Path, line: &str) -> Output {
    wattsched(line).current_dir(folder).output().unwrap()
}

/// Generated: 80 W and 10 W per core, as a German spreadsheet saves it.
fn trained() -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    let mut text = "\u{feff}Rack 4;;;\r\n\r\nKerne;PSU 1;PSU 2;Notiz\r\n".to_owned();
    for row in 0..200 {
        let cores = row % 16;
        write!(text, "{cores};{},5;39,5;\r\n", 40 + 10 * cores).unwrap();
    }
    text.push_str("n/a;50;50;Ausfall\r\n");
    fs::write(folder.path().join("rack.csv"), text).unwrap();

    let train = "power train rack.csv --model model.json";
    let error = refusal(run(folder.path(), train));
    assert!(
        error.contains("rack.csv, line 3: no column is called \"cpu\""),
        "{error}"
    );
    let output = run(
        folder.path(),
        &format!("{train} --column cpu=kerne --column watts=psu1+psu2"),
    );
    let notes = String::from_utf8_lossy(&output.stderr).into_owned();
    printed(output);
    assert!(
        notes.contains("skipped 1 row without a cpu value of zero or more (line 204)"),
        "{notes}"
    );
    folder
}

#[test]
fn a_spreadsheets_export_trains_and_every_row_gets_a_prediction() {
    let folder = trained();
    let input = folder.path().join("input.csv");
    fs::write(&input, "CPU\n2\nn/a\n10\n").unwrap();
    let mut predict = wattsched("power predict - --model model.json");
    predict
        .current_dir(&folder)
        .stdin(File::open(input).unwrap());
    let text = printed(predict.output().unwrap());
    let rounded = |line: &str| line.parse().ok().map(|watts: f64| watts.round() as i32);
    let watts: Vec<_> = text.lines().skip(1).map(rounded).collect();
    assert_eq!(watts, [Some(100), None, Some(180)], "{text}");
}

#[test]
fn an_ambiguous_number_is_refused_until_a_flag_settles_it() {
    let folder = trained();
    fs::write(folder.path().join("input.csv"), "cpu;x\n1,500;1\n").unwrap();
    let predict = "power predict input.csv --model model.json";
    let error = refusal(run(folder.path(), predict));
    assert!(
        error.contains("input.csv, line 2") && error.contains("--decimal"),
        "{error}"
    );
    let text = printed(run(folder.path(), &format!("{predict} --decimal comma")));
    let watts: f64 = text.lines().last().unwrap().parse().unwrap();
    assert!((watts - 95.0).abs() < 1.0, "{text}");
}
