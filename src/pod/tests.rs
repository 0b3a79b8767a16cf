use serde_json::{Value, json};

use super::*;
use crate::cluster::{self, Resources};
use crate::units::{Bytes, Cores};

fn workload(pod: Value) -> Result<Workload, Invalid> {
    serde_json::from_value::<Pod>(pod).unwrap().workload()
}

fn node(node: Value) -> cluster::Node {
    let node: Node = serde_json::from_value(node).unwrap();
    node.try_into().unwrap()
}

fn asking(name: &str, cpu: &str) -> Value {
    json!({"name": name, "resources": {"requests": {"cpu": cpu}}})
}

fn sidecar(name: &str, cpu: &str) -> Value {
    json!({"name": name, "restartPolicy": "Always", "resources": {"requests": {"cpu": cpu}}})
}

/// The effective CPU request, and the running one if it differs.
fn cores(pod: Value) -> (f64, Option<f64>) {
    let workload = workload(pod).unwrap();
    let running = workload.running_requests.map(|running| running.cpu.0);
    (workload.requests.cpu.0, running)
}

#[test]
fn a_real_pod_is_read() {
    let text = include_str!("../../tests/fixtures/kubernetes/pod.json");
    let pod: Pod = serde_json::from_str(text).unwrap();
    let workload = pod.workload().unwrap();
    assert_eq!(pod.node(), Some("real-0"));
    assert_eq!(&*workload.id, "f24c0979-ad09-4e60-a739-693c563cfcdc");
    let (cpu, memory) = (Cores(0.2), Bytes::MIB * 32.0);
    assert_eq!(workload.requests, Resources { cpu, memory });
    let id = "95f4d38a4dd8f2fcf6d8b5fdcca964668ab0a27413ddc879eaaebc0de29503ad";
    assert_eq!(workload.containers, [(id.into(), "burn".into())]);
    assert!(workload.owner.is_empty() && !workload.daemon && !workload.constrained);
}

#[test]
fn an_init_container_runs_beside_the_sidecars_before_it() {
    let init = [sidecar("a", "1"), asking("b", "8"), sidecar("c", "2")];
    let spec = json!({"initContainers": init, "containers": [asking("d", "3"), {"name": "e"}]});
    assert_eq!(cores(json!({"spec": spec})), (9.0, Some(6.0)));

    let init = [asking("a", "4"), sidecar("b", "2")];
    let spec = json!({"initContainers": init, "containers": [asking("c", "3")]});
    assert_eq!(cores(json!({"spec": spec})), (5.0, None));
}

#[test]
fn a_pod_level_request_replaces_only_what_it_names_and_overhead_is_added() {
    let requests = workload(json!({"spec": {
        "containers": [{"resources": {"requests": {"cpu": "1", "memory": "1Gi"}}}],
        "resources": {"requests": {"cpu": "4"}, "limits": {"memory": "8Gi"}},
        "overhead": {"cpu": "250m", "memory": "1Gi"},
    }}));
    let (cpu, memory) = (Cores(4.25), Bytes::GIB * 2.0);
    assert_eq!(requests.unwrap().requests, Resources { cpu, memory });
}

#[test]
fn a_resize_holds_the_larger_size_unless_it_is_infeasible() {
    let resized = |to: &str, reason: &str| {
        cores(
            json!({"spec": {"containers": [asking("c", to)]}, "status": {
                "conditions": [{"type": "PodResizePending", "reason": reason}],
                "containerStatuses": [{
                    "name": "c", "allocatedResources": {"cpu": "2"}, "resources": {"requests": {"cpu": "3"}},
                }],
            }}),
        )
    };
    assert_eq!(resized("1", "Deferred"), (3.0, None));
    assert_eq!(resized("64", "Deferred"), (64.0, None));
    assert_eq!(resized("64", "Infeasible"), (3.0, None));
}

#[test]
fn a_manifest_may_have_numbers_empty_keys_and_only_limits() {
    let manifest = "
metadata:
  labels:
spec:
  containers:
    - {name: a, resources: {limits: {cpu: 1.5, memory: 1024}}}
    - name: b
      resources:
";
    let pod: Pod = serde_saphyr::from_str(manifest).unwrap();
    let (cpu, memory) = (Cores(1.5), Bytes(1024.0));
    assert_eq!(pod.workload().unwrap().requests, Resources { cpu, memory });
}

#[test]
fn a_bad_quantity_is_named() {
    let error = workload(json!({"spec": {"containers": [asking("web", "two")]}})).unwrap_err();
    assert_eq!(
        error.to_string(),
        r#"container "web": cpu is "two", not a quantity such as 2, 500m or 4Gi"#
    );
}

#[test]
fn owners_outlast_rollouts_and_runs() {
    for (kind, name, owner) in [
        ("ReplicaSet", "web-api-5d8f", "shop/Deployment/web-api"),
        ("ReplicaSet", "by-hand", "shop/ReplicaSet/by-hand"),
        ("Job", "backup-29969880", "shop/CronJob/backup"),
        ("Job", "backup-20261225", "shop/Job/backup-20261225"),
        ("StatefulSet", "db", "shop/StatefulSet/db"),
        ("DaemonSet", "logs", "shop/DaemonSet/logs"),
    ] {
        let workload = workload(json!({"metadata": {
            "namespace": "shop",
            "labels": {"pod-template-hash": "5d8f"},
            "ownerReferences": [
                {"kind": "ConfigMap", "name": "other"},
                {"kind": kind, "name": name, "controller": true},
            ],
        }}));
        let workload = workload.unwrap();
        assert_eq!(&*workload.owner, owner);
        assert_eq!(workload.daemon, kind == "DaemonSet");
    }
}

#[test]
fn a_static_pod_is_measured_under_the_kubelets_id() {
    let workload = workload(json!({"spec": {"nodeName": "cp-1"}, "metadata": {
        "name": "etcd-cp-1", "namespace": "kube-system",
        "annotations": {"kubernetes.io/config.mirror": "0123abcd"},
        "ownerReferences": [{"kind": "Node", "name": "cp-1", "controller": true}],
    }}));
    let workload = workload.unwrap();
    assert_eq!(workload.measured_as.as_deref(), Some("0123abcd"));
    assert_eq!(&*workload.owner, "kube-system/StaticPod/etcd");
    assert!(workload.daemon);
}

#[test]
fn only_rules_that_narrow_the_choice_constrain() {
    let constrained = |spec| workload(json!({"spec": spec})).unwrap().constrained;
    let linux = json!({"nodeSelector": {"kubernetes.io/os": "linux"}, "affinity": {}});
    assert!(!constrained(linux));
    for spec in [
        json!({"nodeSelector": {"pool": "batch"}}),
        json!({"affinity": {"podAntiAffinity": {}}}),
        json!({"topologySpreadConstraints": [{"maxSkew": 1}]}),
        json!({"volumes": [{"persistentVolumeClaim": {"claimName": "data"}}]}),
        json!({"containers": [{"resources": {"limits": {"nvidia.com/gpu": "1"}}}]}),
    ] {
        assert!(constrained(spec.clone()), "{spec}");
    }
}

fn real_node() -> Value {
    serde_json::from_str(include_str!("../../tests/fixtures/kubernetes/node.json")).unwrap()
}

#[test]
fn a_real_node_is_read() {
    let node = node(real_node());
    let (cpu, memory) = (Cores(2.0), Bytes(24_681_188.0 * 1024.0));
    assert_eq!(node.allocatable, Resources { cpu, memory });
    assert!(!node.closed && !node.leaving && !node.has_gpus && node.instance_id.is_none());
}

fn with_spec(spec: Value) -> cluster::Node {
    let mut changed = real_node();
    changed["spec"] = spec;
    node(changed)
}

#[test]
fn taints_close_a_node_or_mark_it_for_removal() {
    for (key, effect, expected) in [
        ("dedicated", "NoSchedule", (true, false)),
        ("spot", "PreferNoSchedule", (false, false)),
        ("karpenter.sh/disrupted", "NoSchedule", (true, true)),
        (
            "DeletionCandidateOfClusterAutoscaler",
            "PreferNoSchedule",
            (false, true),
        ),
    ] {
        let node = with_spec(json!({"taints": [{"key": key, "effect": effect}]}));
        assert_eq!((node.closed, node.leaving), expected, "{key}");
        assert_eq!(node.discouraged, expected == (false, false), "{key}");
    }
    assert!(with_spec(json!({"unschedulable": true})).closed);
    assert!(node(json!({})).closed, "it is not ready");
}

#[test]
fn only_openstack_names_a_vm() {
    for (provider, id) in [
        ("openstack:///AB-12", Some("ab-12")),
        ("openstack://region-1/ab-12", Some("ab-12")),
        ("openstack:///", None),
        ("aws:///eu-west-1a/i-0abc", None),
    ] {
        let node = with_spec(json!({"providerID": provider}));
        assert_eq!(node.instance_id.as_deref(), id);
    }
}

#[test]
fn a_gpu_resource_counts_only_if_there_is_some() {
    let has = |n: &str| node(json!({"status": {"capacity": {"nvidia.com/gpu": n}}})).has_gpus;
    assert!(has("4") && !has("0"));
}
