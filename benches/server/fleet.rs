//! The generated cluster: its objects, its samples, and pods to score.

use std::f64::consts::TAU;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};
use wattsched::internals::v1;

const PODS_PER_NODE: usize = 30;
const REPLICAS: usize = 10;
const CLASSES: usize = 8;
const NEWCOMERS: usize = 30;
/// No scored pod ever lands here, so their ids repeat and this many stay reserved.
const QUEUED: usize = 1000;
const THREADS: f64 = 64.0;
const GIB: f64 = 1024.0 * 1024.0 * 1024.0;

#[derive(Clone, Copy)]
pub struct Fleet {
    pub nodes: usize,
}

fn uid(pod: usize) -> String {
    format!("00000000-0000-4000-8000-{pod:012x}")
}

fn node_name(node: usize) -> String {
    format!("node-{node:05}")
}

/// From 0 to 1, and the same for the same arguments.
fn noise(seed: usize, time: Timestamp) -> f64 {
    ((seed as f64 * 12.9898 + time.as_second() as f64 * 0.078_233).sin() * 43_758.5)
        .fract()
        .abs()
}

impl Fleet {
    pub fn pods(self) -> usize {
        self.nodes * PODS_PER_NODE
    }

    pub fn owners(self) -> usize {
        self.pods() / REPLICAS
    }

    /// Makes a copy of a real Node this fleet's.
    pub fn name_node(node: usize, object: &mut Value) {
        let size = json!({"cpu": THREADS.to_string(), "memory": "256Gi"});
        object["metadata"]["name"] = node_name(node).into();
        object["status"]["capacity"] = size.clone();
        object["status"]["allocatable"] = size;
    }

    /// Makes a copy of a real Pod this fleet's.
    pub fn name_pod(self, pod: usize, object: &mut Value) {
        let app = format!("application-{}", pod % self.owners());
        let set = format!("{app}-5d8f7c9b64");
        let metadata = &mut object["metadata"];
        metadata["name"] = format!("{set}-{:05}", pod / self.owners()).into();
        metadata["uid"] = uid(pod).into();
        metadata["labels"] = json!({"pod-template-hash": "5d8f7c9b64"});
        for part in ["name", "instance", "component", "part-of"] {
            metadata["labels"][format!("app.kubernetes.io/{part}")] = app.as_str().into();
        }
        metadata["ownerReferences"] =
            json!([{"kind": "ReplicaSet", "name": set, "controller": true}]);
        object["spec"]["nodeName"] = node_name(pod % self.nodes).into();
    }

    /// A node's 30 pods, each with a sandbox and one container, on a daily wave.
    pub fn sample(self, node: usize, end: Timestamp, span: Duration) -> v1::Sample {
        self.listing(PODS_PER_NODE, node, end, span)
    }

    /// An hour of history, which lists one pod of each owner.
    pub fn hour(self, node: usize, end: Timestamp) -> v1::Sample {
        self.listing(PODS_PER_NODE / REPLICAS, node, end, Duration::from_hours(1))
    }

    fn listing(self, pods: usize, node: usize, end: Timestamp, span: Duration) -> v1::Sample {
        let wave = 1.0 + 0.4 * (TAU * end.as_second() as f64 / 86_400.0).sin();
        let usage = |pods: f64, seed| v1::Usage {
            cpu_cores: pods * wave * (0.3 + (node % 10) as f64 / 10.0 + 0.2 * noise(seed, end)),
            memory_bytes: pods * GIB * (2.0 + noise(seed + 1, end)),
            disk_bytes_per_second: pods * 1e5 * noise(seed + 2, end),
            receive_bytes_per_second: pods * 1e5 * noise(seed + 3, end),
            transmit_bytes_per_second: pods * 1e5 * noise(seed + 4, end),
        };
        let workload = |pod| v1::WorkloadSample {
            id: uid(pod),
            usage: Some(usage(1.0, pod)),
            containers: Vec::from([0.0, 1.0].map(|share| v1::ContainerSample {
                id: format!("{:064x}", 2 * pod + share as usize),
                usage: Some(usage(share, pod)),
            })),
            description: None,
        };
        let total = usage(PODS_PER_NODE as f64 + 2.0, node);
        let load = total.cpu_cores / THREADS;
        v1::Sample {
            node: node_name(node),
            end: Some(pbjson_types::Timestamp {
                seconds: end.as_second(),
                nanos: end.subsec_nanosecond(),
            }),
            seconds: span.as_secs_f64(),
            hardware: Some(v1::Hardware {
                cpu_model: format!("generated-{}", node % CLASSES),
                threads: THREADS,
                memory_bytes: 256.0 * GIB,
                ..v1::Hardware::default()
            }),
            usage: Some(total),
            watts: Some(
                80.0 + (200 + 20 * (node % CLASSES)) as f64 * load.powf(0.8)
                    + 5.0 * noise(node, end),
            ),
            workloads: (0..pods)
                .map(|place| workload(node + place * self.nodes))
                .collect(),
            ..v1::Sample::default()
        }
    }

    /// A week of history from a few nodes of a hardware class that is new with each `batch`.
    pub fn newcomers(self, batch: usize, now: Timestamp) -> Vec<v1::Sample> {
        let hours = (0..7 * 24).rev().map(|ago| now - Duration::from_hours(ago));
        let samples = hours.flat_map(|end| {
            (0..NEWCOMERS).map(move |node| {
                let mut sample = self.listing(0, node, end, Duration::from_hours(1));
                sample.node = format!("newcomer-{batch}-{node}");
                sample.hardware.as_mut().unwrap().cpu_model = format!("newcomer-{batch}");
                sample
            })
        });
        samples.collect()
    }

    /// A new replica of a known owner, which will be reserved.
    pub fn request(self, number: usize, candidates: usize, brief: bool) -> v1::ScoreRequest {
        v1::ScoreRequest {
            workload: Some(v1::Workload {
                id: uid(self.pods() + number % QUEUED),
                owner: format!("default/Deployment/application-{}", number % self.owners()),
                requests: Some(v1::Resources {
                    cpu_cores: 0.2,
                    memory_bytes: GIB,
                }),
                ..v1::Workload::default()
            }),
            nodes: (0..candidates)
                .map(|at| node_name((number * 499 + at) % self.nodes))
                .collect(),
            brief,
            ..v1::ScoreRequest::default()
        }
    }
}
