//! What is asked of Prometheus. Only raw metrics are used, since recording rules differ by vendor.
//!
//! Sums over a node use `without`, which keeps a target that is scraped twice in two series, and
//! sums over a pod first take the `max` of such twins. Either way nothing is counted twice.

use serde::Deserialize;

/// A quantity that the source needs. Each has built-in expressions, which a setting can replace.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Query {
    NodeInfo,
    NodeThreads,
    NodeMemoryTotal,
    NodeAllocatable,
    NodeCpu,
    NodeMemory,
    NodeDisk,
    NodeNetRx,
    NodeNetTx,
    WallWatts,
    CpuWatts,
    GpuWatts,
    PodInfo,
    PodRequests,
    PodCpu,
    PodMemory,
    PodDisk,
    PodNetRx,
    PodNetTx,
    VmInfo,
    VmRequests,
    VmCpu,
    VmMemory,
    VmDisk,
    VmNetRx,
    VmNetTx,
}

use Query as Q;

/// Each in the order of `Usage::FEATURES`.
pub const NODE_USAGE: [Query; 5] = [
    Q::NodeCpu,
    Q::NodeMemory,
    Q::NodeDisk,
    Q::NodeNetRx,
    Q::NodeNetTx,
];
pub const POD_USAGE: [Query; 5] = [
    Q::PodCpu,
    Q::PodMemory,
    Q::PodDisk,
    Q::PodNetRx,
    Q::PodNetTx,
];
pub const VM_USAGE: [Query; 5] = [Q::VmCpu, Q::VmMemory, Q::VmDisk, Q::VmNetRx, Q::VmNetTx];

/// How much to ask for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detail {
    Nodes,
    Workloads,
}

impl Detail {
    pub(super) fn queries(self) -> Vec<Query> {
        let mut queries = vec![Q::NodeInfo, Q::WallWatts, Q::CpuWatts, Q::GpuWatts];
        queries.extend([Q::NodeThreads, Q::NodeMemoryTotal, Q::NodeAllocatable]);
        queries.extend(NODE_USAGE);
        if self == Self::Workloads {
            queries.extend([Q::PodInfo, Q::PodRequests].into_iter().chain(POD_USAGE));
            queries.extend([Q::VmInfo, Q::VmRequests].into_iter().chain(VM_USAGE));
        }
        queries.sort_unstable();
        queries
    }
}

const THREADS: &str = r#"count without (cpu, mode) (node_cpu_seconds_total{mode="idle"})"#;
/// Whole physical disks: partitions, RAID and device-mapper would repeat their bytes.
const DISKS: &str = "(/dev/)?((sd|vd|xvd|hd)[a-z]+|nvme[0-9]+n[0-9]+|mmcblk[0-9]+)";
/// Physical interfaces: bridges, bonds, VLANs and veths would repeat theirs.
const NICS: &str = "(eth[0-9]|en[opsxdP]|em[0-9]|p[0-9]+p|ib|wl)[^.]*";
const POD_NICS: &str = "eth0|net[0-9]+";
/// What a kernel puts in every network namespace once the module is loaded.
const TUNNELS: &str = "(tunl|sit|gre|gretap|erspan|ip6tnl|ip6gre|ip_vti|ip6_vti)0";

impl Query {
    /// Its key under `queries` in the settings.
    pub fn name(self) -> String {
        let name = format!("{self:?}");
        name[..1].to_lowercase() + &name[1..]
    }

    /// Whether a node's figures would be wrong, and not just fewer, if this query failed.
    pub(super) fn is_essential(self) -> bool {
        self <= Q::NodeNetTx && self != Q::NodeAllocatable
    }

    /// The exporter and expression of each way to answer, the most trusted first. Every selector
    /// has braces, which is where the `selector` setting goes.
    pub(super) fn built_in(self) -> Vec<(&'static str, String)> {
        match self {
            Q::NodeInfo => node_info(),
            Q::NodeThreads => vec![
                (NODE, THREADS.into()),
                (CADVISOR, "machine_cpu_cores{}".into()),
            ],
            Q::NodeMemoryTotal => vec![
                (NODE, "node_memory_MemTotal_bytes{}".into()),
                (CADVISOR, "machine_memory_bytes{}".into()),
            ],
            Q::NodeAllocatable => vec![(KSM, r#"max by (node, resource) (kube_node_status_allocatable{resource=~"cpu|memory|.*gpu"})"#.into())],
            Q::NodeCpu => node_cpu(),
            Q::NodeMemory => vec![
                (NODE, "node_memory_MemTotal_bytes{} - avg_over_time(node_memory_MemAvailable_bytes{}[$window])".into()),
                (CADVISOR, r#"avg_over_time(container_memory_working_set_bytes{id="/"}[$window])"#.into()),
            ],
            Q::NodeDisk => {
                let host = format!(r#"device=~"{DISKS}""#);
                let host = both_ways("node_disk", "read", "written", &host);
                let root = format!(r#"id="/",device=~"{DISKS}""#);
                let root = both_ways("container_fs", "reads", "writes", &root);
                let sum = |rates| format!("sum without (device) ({rates})");
                vec![(NODE, sum(host)), (CADVISOR, sum(root))]
            }
            Q::NodeNetRx => node_network("receive"),
            Q::NodeNetTx => node_network("transmit"),
            Q::WallWatts => wall_watts(),
            Q::CpuWatts => cpu_watts(),
            Q::GpuWatts => vec![("dcgm-exporter", gauge("DCGM_FI_DEV_POWER_USAGE{}"))],
            Q::PodInfo => vec![(KSM, r#"group by (node, namespace, pod, uid, created_by_kind, created_by_name, host_network) (last_over_time(kube_pod_info{node!=""}[$window]))"#.into())],
            Q::PodRequests => vec![
                (KSM, r#"sum by (node, namespace, pod, resource) (max by (node, namespace, pod, container, resource) (last_over_time(kube_pod_container_resource_requests{node!="",resource=~"cpu|memory"}[$window])))"#.into()),
                // The kubelet gives a pod 1024 shares per core requested, and 2 for none.
                (CADVISOR, resource("cpu", r#"max by ($node, namespace, pod) (last_over_time(container_spec_cpu_shares{pod!="",container=""}[$window]) > 2) / 1024"#)),
            ],
            Q::PodCpu => per_cgroup(r#"sum without (cpu) (rate(container_cpu_usage_seconds_total{pod!=""}[$window]))"#),
            Q::PodMemory => per_cgroup(r#"avg_over_time(container_memory_working_set_bytes{pod!=""}[$window])"#),
            Q::PodDisk => {
                let disks = format!(r#"pod!="",device=~"{DISKS}""#);
                let rates = both_ways("container_fs", "reads", "writes", &disks);
                per_cgroup(&format!("sum without (device) ({rates})"))
            }
            Q::PodNetRx => pod_network("receive"),
            Q::PodNetTx => pod_network("transmit"),
            Q::VmInfo => vec![
                (LIBVIRT, "last_over_time(libvirt_domain_openstack_info{}[$window])".into()),
                (LIBVIRT, r#"last_over_time(libvirt_domain_info_virtual_cpus{uuid!=""}[$window])"#.into()),
            ],
            Q::VmRequests => vec![
                (LIBVIRT, resource("cpu", "last_over_time(libvirt_domain_info_virtual_cpus{}[$window])")),
                (LIBVIRT, resource("memory", "last_over_time(libvirt_domain_info_maximum_memory_bytes{}[$window])")),
            ],
            Q::VmCpu => vec![(LIBVIRT, "rate(libvirt_domain_info_cpu_time_seconds_total{}[$window])".into())],
            Q::VmMemory => vec![
                (LIBVIRT, "avg_over_time(libvirt_domain_memory_stats_rss_bytes{}[$window])".into()),
                (LIBVIRT, "avg_over_time(libvirt_domain_info_memory_usage_bytes{}[$window])".into()),
            ],
            Q::VmDisk => per_domain(&both_ways("libvirt_domain_block_stats", "read", "write", "")),
            Q::VmNetRx => per_domain("rate(libvirt_domain_interface_stats_receive_bytes_total{}[$window])"),
            Q::VmNetTx => per_domain("rate(libvirt_domain_interface_stats_transmit_bytes_total{}[$window])"),
        }
    }
}

pub(super) const NODE: &str = "node_exporter";
const CADVISOR: &str = "cAdvisor";
const KSM: &str = "kube-state-metrics";
const LIBVIRT: &str = "libvirt exporter";

type Expressions = Vec<(&'static str, String)>;

/// In the order in which their names for a node count.
fn node_info() -> Expressions {
    let labels = "label_node_kubernetes_io_instance_type, label_topology_kubernetes_io_zone";
    vec![
        (
            KSM,
            "group by (node, internal_ip) (kube_node_info{})".into(),
        ),
        (CADVISOR, "machine_cpu_cores{}".into()),
        (NODE, "node_uname_info{}".into()),
        (LIBVIRT, "libvirt_up{}".into()),
        (NODE, "node_dmi_info{}".into()),
        (
            NODE,
            "group by ($node, model_name) (node_cpu_info{})".into(),
        ),
        (
            KSM,
            format!("group by (node, {labels}) (kube_node_labels{{}})"),
        ),
    ]
}

/// Busy time over all time, because a plain rate reads low on a node that has just appeared.
fn node_cpu() -> Expressions {
    let seconds = |modes| {
        format!("sum without (cpu, mode) (rate(node_cpu_seconds_total{{{modes}}}[$window]))")
    };
    let (busy, all) = (seconds(r#"mode!~"idle|iowait|steal""#), seconds(""));
    let root = r#"sum without (cpu) (rate(container_cpu_usage_seconds_total{id="/"}[$window]))"#;
    vec![
        (NODE, format!("{busy} / {all} * {THREADS}")),
        (CADVISOR, root.into()),
    ]
}

fn node_network(way: &str) -> Expressions {
    let host = format!(r#"node_network_{way}_bytes_total{{device=~"{NICS}"}}"#);
    let root = format!(r#"container_network_{way}_bytes_total{{id="/",interface=~"{NICS}"}}"#);
    vec![
        (
            NODE,
            format!("sum without (device) (rate({host}[$window]))"),
        ),
        (
            CADVISOR,
            format!("sum without (interface) (rate({root}[$window]))"),
        ),
    ]
}

fn both_ways(prefix: &str, read: &str, write: &str, matchers: &str) -> String {
    let rate = |way| format!("rate({prefix}_{way}_bytes_total{{{matchers}}}[$window])");
    format!("{} + {}", rate(read), rate(write))
}

fn resource(name: &str, amount: &str) -> String {
    format!(r#"label_replace({amount}, "resource", "{name}", "", "")"#)
}

fn per_cgroup(amount: &str) -> Expressions {
    vec![(
        CADVISOR,
        format!("max by ($node, namespace, pod, container, id) ({amount})"),
    )]
}

/// A pod that sees other interfaces than a pod's own is on the host's network: it gets no share.
fn pod_network(way: &str) -> Expressions {
    let bytes = format!("container_network_{way}_bytes_total");
    let own = format!(r#"rate({bytes}{{pod!="",interface=~"{POD_NICS}"}}[$window])"#);
    let foreign = format!(r#"{bytes}{{pod!="",interface!~"{POD_NICS}|{TUNNELS}"}}"#);
    let pod = "$node, namespace, pod";
    let sum = format!("sum by ({pod}) (max by ({pod}, interface) ({own}))");
    vec![(CADVISOR, format!("{sum} unless on ({pod}) {foreign}"))]
}

fn per_domain(rates: &str) -> Expressions {
    let devices = format!("max by ($node, domain, target_device) ({rates})");
    vec![(LIBVIRT, format!("sum by ($node, domain) ({devices})"))]
}

/// The mean of a meter that still reports, and did not drop to zero in the window.
fn gauge(watts: &str) -> String {
    format!("avg_over_time({watts}[$window]) and {watts} and min_over_time({watts}[$window]) > 0")
}

/// The mean power over those scrape intervals in which the counter did not wrap. `rate` would take
/// a wrap for a restart, and lose the energy just before it.
fn counter(joules: &str) -> String {
    let unwrapped = format!("irate({joules}[$window]) and idelta({joules}[$window]) >= 0");
    format!("avg_over_time(({unwrapped})[$window:10s]) and {joules}")
}

/// Kepler before 0.10 fills these counters from a model where it has no meter.
fn measured_by_kepler(counters: &[&str], source: &str) -> String {
    let sum = |part| {
        let watts = counter(&format!("kepler_node_{part}_joules_total{{}}"));
        format!("sum without (mode, package, source) ({watts})")
    };
    let parts: Vec<_> = counters.iter().map(sum).collect();
    format!(
        "({}) and on (instance) kepler_node_info{{{source}}}",
        parts.join(" + ")
    )
}

fn wall_watts() -> Expressions {
    let largest = |labels, watts| format!("max without ({labels}) ({})", gauge(watts));
    // A standby supply reads zero, so this one is no `gauge`.
    let supplies = r#"kepler_platform_watts{source_type="PowerSupply"}"#;
    let supplies = format!("avg_over_time({supplies}[$window]) and {supplies}");
    let acpi = gauge("node_hwmon_power_average_watt{}");
    let is_acpi = r#"node_hwmon_chip_names{chip_name="power_meter"}"#;
    vec![
        (
            "ipmi_exporter",
            gauge("ipmi_dcmi_power_consumption_watts{}"),
        ),
        (
            "idrac_exporter",
            largest("id, name", "idrac_power_control_consumed_watts{}"),
        ),
        (
            "redfish_exporter",
            largest(
                "chassis_id, power_voltage, power_voltage_id",
                "redfish_chassis_power_average_consumed_watts{}",
            ),
        ),
        (
            "Kepler (Redfish)",
            largest(
                "chassis_id, source_id, source_name",
                r#"kepler_platform_watts{source_type!="PowerSupply"}"#,
            ),
        ),
        (
            "Kepler (Redfish)",
            format!("max without (chassis_id) (sum without (source_id, source_name) ({supplies}))"),
        ),
        (
            "node_exporter (ACPI)",
            format!("({acpi}) and ignoring (sensor, chip_name) {is_acpi}"),
        ),
        (
            "Kepler (platform)",
            measured_by_kepler(
                &["platform"],
                r#"platform_power_source=~"acpi|redfish|hmc""#,
            ),
        ),
    ]
}

/// Packages and memory only: the other RAPL zones, and the mmio twins, overlap them.
fn cpu_watts() -> Expressions {
    let own = r#"path!~".*mmio.*""#;
    let zones =
        |joules: &str| format!("sum without (index, path, rapl_zone) ({})", counter(joules));
    let kepler = format!(r#"kepler_node_cpu_watts{{zone=~"package.*|dram",{own}}}"#);
    let kepler = format!("avg_over_time({kepler}[$window]) and {kepler}");
    vec![
        (
            "node_exporter (RAPL)",
            zones(&format!(
                r#"{{__name__=~"node_rapl_(package|dram).*_joules_total",{own}}}"#
            )),
        ),
        (
            "node_exporter (RAPL)",
            zones(&format!(
                r#"node_rapl_joules_total{{rapl_zone=~"package.*|dram",{own}}}"#
            )),
        ),
        (
            "Kepler (RAPL)",
            format!("sum without (zone, path) ({kepler})"),
        ),
        (
            "Kepler (RAPL)",
            measured_by_kepler(&["package", "dram"], r#"components_power_source=~"rapl.*""#),
        ),
        (
            "Scaphandre",
            format!("({}) / 1e6", gauge("scaph_host_power_microwatts{}")),
        ),
    ]
}
