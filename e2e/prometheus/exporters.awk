# Expands exporters.txt into OpenMetrics.
#   awk -v from=SECONDS -v to=SECONDS -f exporters.awk exporters.txt

function series(name, labels, value, wrap,    t, now) {
  gsub(/=/, "=\"", labels)
  gsub(/,/, "\",", labels)
  for (t = from; t <= to; t += 30) {
    now = name ~ /_total$/ ? value * (t - from) : value
    printf "%s{cluster=\"exporters\",%s\"} %.3f %d\n", name, labels, wrap ? now % wrap : now, t
  }
}

/^(#|$)/ { next }

$1 == "host" {
  target = "instance=" $2 ":9100"
  series("node_uname_info", target ",nodename=" $2, 1)
  series("node_memory_MemTotal_bytes", target, 2 ^ 34)
  for (cpu = 0; cpu < 4; cpu++) {
    series("node_cpu_seconds_total", target ",cpu=" cpu ",mode=user", 0.5)
    series("node_cpu_seconds_total", target ",cpu=" cpu ",mode=idle", 0.5)
  }
  if ($3 != "outside") series("kube_node_info", "node=" $2, 1)
  next
}

{ series($1, $2 == "-" ? target : $2 ~ /instance=/ ? $2 : target "," $2, $3, $4) }
