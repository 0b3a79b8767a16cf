#!/usr/bin/env bash
# The real kube-scheduler's pods per second through wattsched, over those through an extender that
# does nothing. The two take turns on one cluster of made-up Nodes; the server runs only in its turns.
#
#   WATTSCHED=target/release/wattsched e2e/run benches/scheduler.sh
#
# needs: control-plane
# apt: python3
# timeout: 1800
source e2e/lib.sh
source e2e/harness/scheduling.sh

PODS=${PODS:-1000}
# One turn's pace can be a fifth off, so there are many, in an order that cancels a drift.
TURNS=${TURNS:-$(printf 'idle wattsched wattsched idle %.0s' {1..5})}
LOG=$CLUSTER/log/scheduler.log
mapfile -t NODES < <(seq -f 'node-%04g' 1000)

send_samples() {
  jq -n --arg time "$(date -u +%FT%TZ)" '{samples: [$ARGS.positional | to_entries[] | {
    node: .value, "end": $time, seconds: 300, hardware: {threads: 32, memoryBytes: 128e9},
    usage: {cpuCores: (1 + .key % 17), memoryBytes: 8e9}}]}' --args "${NODES[@]}" | api /v1/samples @- >/dev/null
  eventually 30 matches '"score":100' api /v1/score '{"workload": {}, "nodes": ["node-1000"], "explain": true}'
}

bindings() { grep "Successfully bound pod.*\"default/$1-" "$LOG" || true; }
all_bound() { (($(bindings "$1" | wc -l) >= PODS)); }

# The scheduler starts on a full queue. Its log times the bindings; the first tenth is its warm-up.
rate() {
  bindings "$1" | jq -Rs 'split("\n")[:-1] | map(split(" ")[1] | split(":") | map(tonumber)
    | .[0] * 3600 + .[1] * 60 + .[2]) | .[length / 10 | floor:] | (length - 1) / (last - first) * 10 | round / 10'
}

make_nodes 32 128Gi "${NODES[@]}"
IDLE=http://127.0.0.1:$(free_port)
start idle python3 benches/scheduler_idle_extender.py "${IDLE##*:}"

turn=0 late=0
for extender in $TURNS; do
  app=turn$((++turn))
  cluster stop scheduler
  make_pods "$app" "$PODS" 500m
  if [[ $extender == wattsched ]]; then
    start_server server --kubernetes --set kubernetes.annotations.enabled=false
    send_samples
    start_extender --server "$SERVER"
    schedule_through "$EXTENDER"
  else
    schedule_through "$IDLE"
  fi
  until all_bound "$app"; do sleep 2; done
  echo "$extender: $(rate "$app" | tee -a "$WORK/$extender.rates") pods/s"
  if [[ $extender == wattsched ]]; then
    late=$((late + $(grep -c WARN "$WORK/extender.log" || true)))
    check "the server saw its pods land where it ranked first" prints "$PODS" \
      jq '[.decisions[] | select(.shadow != true and .node == .ranking[0].node)] | length' <(api "/v1/decisions?limit=$PODS")
    stop extender
    stop server
  fi
  remove_pods "$app"
done

mean() { jq -s 'add / length' "$WORK/$1.rates"; }
ratio=$(jq -n "$(mean wattsched) / $(mean idle) * 1000 | round / 1000")
check "no answer was neutral" holds "$late == 0"
check "the scheduler keeps 0.85 of its pace (it keeps $ratio)" holds "$ratio >= 0.85"
