#!/usr/bin/env bash
# How often 3,000 steady pods are patched in their first 40 minutes, as the real API server counts.
# SPEED=5 runs five times as fast: samples, intervals and the rate cap all scale, and so do the results.
#
#   WATTSCHED=target/release/wattsched e2e/run benches/annotations.sh
#
# needs: control-plane
# apt: python3
# timeout: 3600
source e2e/lib.sh

SPEED=${SPEED:-1}
PODS=3000
MINUTES=40
mapfile -t NODES < <(seq -f 'node-%g' 100)

patches() {
  kubectl get --raw /metrics |
    awk '/^apiserver_request_total.*resource="pods".*subresource="",verb="PATCH"/ {n += $2} END {print n + 0}'
}

make_nodes 64 256Gi "${NODES[@]}"
jq -n "{apiVersion: \"v1\", kind: \"List\", items: [range($PODS) | {apiVersion: \"v1\", kind: \"Pod\",
  metadata: {name: \"pod-\(.)\"}, spec: {nodeName: \"node-\(1 + . % ${#NODES[@]})\", containers: [{name: \"app\", image: \"none\"}]}}]}" |
  kubectl create --validate=false -f - >/dev/null
kubectl get --raw /api/v1/namespaces/default/pods >"$WORK/pods.json"

start_server server --kubernetes --set "kubernetes.annotations.interval=$((300 / SPEED))s" \
  --set "kubernetes.annotations.writesPerSecond=$((10 * SPEED))"
feed() { exec python3 benches/annotations_feed.py "$SERVER" "$(jq -n "10 / $SPEED")" <"$WORK/pods.json"; }
start feed feed

counts=("$(patches)") began=$SECONDS
for ((minute = 5; minute <= MINUTES; minute += 5)); do
  while ((SECONDS < began + minute * 60 / SPEED)); do sleep 0.2; done
  counts+=("$(patches)")
  echo "up to minute $minute: $((counts[-1] - counts[-2])) writes"
done

rate() { jq -n "($1) / ($2 * 60) * 1000 | round / 1000"; }
overall=$(rate "${counts[-1]} - ${counts[0]}" $MINUTES)
settled=$(rate "${counts[-1]} - ${counts[-5]}" 20)
check "every pod shows a figure" prints $PODS \
  jq '[.items[].metadata.annotations["wattsched.io/watts"] | values] | length' <(kubectl get --raw /api/v1/namespaces/default/pods)
check "the API server counted a write for each" holds "${counts[-1]} - ${counts[0]} >= $PODS"
check "writes average under 2 a second, first figures included ($overall)" holds "$overall < 2"
check "and in the last 20 minutes ($settled)" holds "$settled < 2"
