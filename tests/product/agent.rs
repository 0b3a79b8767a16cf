//! `wattsched agent` on a made-up host, alone and with real servers.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::thread;

use rustix::fs::{CWD, Mode, mkfifoat};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::running::{Server, eventually, printed, refusal, wattsched};

const UID: &str = "db4490b8-0b19-4d69-908a-3f55355d98b4";

fn write(path: &Path, text: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
}

/// A file that gives `first` to its first reader and `second` to the rest.
fn write_twice(path: &Path, first: &'static str, second: &str) {
    let (path, next) = (path.to_owned(), path.with_extension("next"));
    write(&next, second);
    mkfifoat(CWD, &path, Mode::RWXU).unwrap();
    thread::spawn(move || {
        let mut pipe = File::options().write(true).open(&path).unwrap();
        fs::rename(next, path).unwrap();
        pipe.write_all(first.as_bytes()).unwrap();
    });
}

fn host() -> TempDir {
    let root = TempDir::new().unwrap();
    let stat = "cpu  0 0 0 0 0 0 0 0\ncpu0 0\ncpu1 0\n";
    write(&root.path().join("proc/stat"), stat);
    let meminfo = "MemTotal: 4096 kB\nMemAvailable: 3072 kB\n";
    write(&root.path().join("proc/meminfo"), meminfo);
    root
}

fn agent(root: &Path) -> Command {
    let mut command = wattsched("agent --host-root");
    command.arg(root).env("WATTSCHED_NODE_NAME", "n1");
    command
}

fn once(root: &Path, format: &str) -> String {
    let flags = ["--once", "--interval", "200ms", "-o", format];
    printed(agent(root).args(flags).output().unwrap())
}

#[test]
fn once_prints_the_rates_between_its_two_readings() {
    let root = host();
    let pod = root.path().join(format!("sys/fs/cgroup/kubepods/pod{UID}"));
    write_twice(
        &pod.join("cpu.stat"),
        "usage_usec 5000000",
        "usage_usec 5100000",
    );
    let zone = root.path().join("sys/class/powercap/intel-rapl:0");
    write(&zone.join("name"), "package-0\n");
    write(&zone.join("max_energy_range_uj"), "100000000\n");
    write_twice(&zone.join("energy_uj"), "96000000", "6000000");

    let sample: Value = serde_json::from_str(&once(root.path(), "json")).unwrap();
    let total = |rate: &Value| rate.as_f64().unwrap() * sample["seconds"].as_f64().unwrap();
    let pod = &sample["workloads"][0];
    assert!((total(&sample["watts"]) - 10.0).abs() < 1e-6, "{sample}");
    assert!((total(&pod["cpuCores"]) - 0.1).abs() < 1e-6, "{sample}");
    let names = json!([sample["node"], sample["scope"], sample["meter"], pod["id"]]);
    assert_eq!(names, json!(["n1", "cpu", "rapl: package-0", UID]));
}

#[test]
fn once_without_a_meter_or_pods_says_so() {
    let root = host();
    let sample: Value = serde_json::from_str(&once(root.path(), "json")).unwrap();
    let fields = ["watts", "scope", "workloads"].map(|field| sample.get(field).unwrap());
    assert_eq!(json!(fields), json!([null, null, []]));
    insta::assert_snapshot!(once(root.path(), "text"), @r"
    NAME      CORES   MEMORY   DISK kB/s   RX kB/s   TX kB/s
    node n1   0.00    1Mi      0           0         0

    Power: no reading (absent: no RAPL zone, ACPI power meter or hwmon power sensor)
    ");
}

#[test]
fn mistakes_in_flags_are_named() {
    let (root, empty) = (host(), TempDir::new().unwrap());
    for (root, flag, expected) in [
        (&empty, "--once", "--host-root must hold"),
        (&root, "--interval=10", "with its unit"),
        (&root, "--interval=-1s", "from 100ms to 10m"),
        (&root, "--node-name=", "name is missing"),
    ] {
        let error = refusal(agent(root.path()).arg(flag).output().unwrap());
        assert!(error.contains(expected), "{error}");
    }
}

struct Agent(Child);

impl Drop for Agent {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

/// The energy that a server has counted for its one node.
async fn joules(server: &Server) -> f64 {
    let reply: Value = server.get("/v1/nodes").await.json().await.unwrap();
    reply["nodes"][0]["joules"].as_f64().unwrap_or(0.0)
}

#[tokio::test]
async fn a_replica_that_was_killed_gets_the_same_energy_as_one_that_was_not() {
    let root = host();
    let meter = root.path().join("sys/class/hwmon/hwmon0");
    write(&meter.join("name"), "power_meter");
    write(&meter.join("power1_average"), "100000000");
    let (steady, doomed) = (Server::start(""), Server::start(""));
    let mut command = agent(root.path());
    let servers = format!("--server={},{}", steady.url, doomed.url);
    command.args([&servers, "--interval=100ms"]);
    let mut agent = Agent(command.stderr(Stdio::null()).spawn().unwrap());
    eventually("samples arrive", async || joules(&doomed).await > 20.0).await;

    let address = doomed.url.replace("http://", "");
    drop(doomed);
    let before = joules(&steady).await;
    let goes_on = async || joules(&steady).await > before + 50.0;
    eventually("the other replica goes on", goes_on).await;
    let reborn = Server::spawn(&mut wattsched(&format!("serve --listen {address}")));
    // Without this file no more samples are taken, so the totals come to rest.
    fs::remove_file(root.path().join("proc/stat")).unwrap();
    let agree = async || (joules(&reborn).await - joules(&steady).await).abs() < 1e-6;
    eventually("the totals agree", agree).await;

    kill_process(Pid::from_child(&agent.0), Signal::TERM).unwrap();
    assert!(agent.0.wait().unwrap().success());
}
