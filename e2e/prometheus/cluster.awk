# Generates a cluster's history as OpenMetrics, labelled as kube-prometheus labels it.
#   awk -v from=SECONDS -v to=SECONDS -f cluster.awk
# Four nodes of 4 threads draw 60 W + 35 W per busy thread. Each runs a daemon, two replicas of a
# Deployment that follows the day, and a pod of a CronJob every six hours, for one hour.

function put(name, labels, value) {
  printf "%s{cluster=\"shop\",%s} %.3f %d\n", name, labels, value, t
}

function count(name, labels, rate) {
  put(name, labels, total[name, labels] += rate * SCRAPE)
}

function pod(name, serial, kind, creator, request, cores,    uid, own, cgroup) {
  uid = sprintf("00000000-0000-4000-8000-%012d", serial)
  own = "node=\"node-" n "\",namespace=\"shop\",pod=\"" name "\""
  cgroup = own ",instance=\"10.0.0." n ":10250\",id=\"/kubepods/burstable/pod" uid
  count("container_cpu_usage_seconds_total", cgroup "\"", cores)
  count("container_cpu_usage_seconds_total", cgroup "/c\",container=\"main\"", cores)
  put("container_memory_working_set_bytes", cgroup "\"", 2e8)
  put("kube_pod_info", own ",uid=\"" uid "\",created_by_kind=\"" kind "\",created_by_name=\"" creator "\"", 1)
  put("kube_pod_container_resource_requests", own ",container=\"main\",resource=\"cpu\"", request)
  return cores
}

BEGIN {
  SCRAPE = 120
  for (t = from; t <= to; t += SCRAPE) {
    day = (1 + sin(t / 86400 * 6.2832)) / 2
    run = int(t / 21600)
    for (n = 1; n <= 4; n++) {
      busy = pod("logs-" n, n, "DaemonSet", "logs", 0.1, 0.05)
      for (r = 1; r <= 2; r++)
        busy += pod("web-" n r, 10 * n + r, "ReplicaSet", "web-7d4b9c6f58", 0.5, 0.1 + 0.9 * day)
      if (t % 21600 < 3600)
        busy += pod("sums-" run "-" n, 10 * run + n, "Job", "sums-" run * 360, 1, 1)

      node = "node=\"node-" n "\""
      host = "instance=\"10.0.0." n ":9100\""
      put("kube_node_info", node ",internal_ip=\"10.0.0." n "\"", 1)
      put("kube_node_status_allocatable", node ",resource=\"cpu\"", 4)
      put("kube_node_status_allocatable", node ",resource=\"memory\"", 2 ^ 34)
      put("node_memory_MemTotal_bytes", host, 2 ^ 34)
      put("node_memory_MemAvailable_bytes", host, 2 ^ 33)
      for (cpu = 0; cpu < 4; cpu++) {
        count("node_cpu_seconds_total", host ",cpu=\"" cpu "\",mode=\"user\"", busy / 4)
        count("node_cpu_seconds_total", host ",cpu=\"" cpu "\",mode=\"idle\"", 1 - busy / 4)
      }
      put("ipmi_dcmi_power_consumption_watts", "instance=\"node-" n "-bmc\"", 60 + 35 * busy)
    }
  }
}
