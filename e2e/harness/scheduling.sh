# shellcheck shell=bash
# For suites and benchmarks that put the extender behind the cluster's scheduler.

# schedule_through URL [SED_SCRIPT]: restarts the scheduler with the configuration of docs/extender.md.
schedule_through() {
  sed -n '/^profiles:/,/httpTimeout/p' docs/extender.md |
    sed -e "s|http://127.0.0.1:7421|$1|" -e "${2:-}" >"$WORK/scheduler.yaml"
  cluster scheduler "$WORK/scheduler.yaml"
}

# start_extender [FLAG...]: once it has found a server. Sets EXTENDER to its URL.
start_extender() {
  EXTENDER=http://127.0.0.1:$(free_port)
  : >"$WORK/extender.log"
  start extender wattsched extender --listen "${EXTENDER#http://}" "$@"
  eventually 30 grep -q 'scoring with' "$WORK/extender.log"
}

# make_pods PREFIX COUNT CPU [SPEC]: pods labelled app=PREFIX. SPEC is JSON to add to theirs.
make_pods() {
  jq -n --arg app "$1" --argjson count "$2" --arg cpu "$3" --argjson spec "${4:-null}" '{
    apiVersion: "v1", kind: "List", items: [range($count) | {
      apiVersion: "v1", kind: "Pod", metadata: {name: "\($app)-\(.)", labels: {app: $app}},
      spec: ({containers: [{name: "app", image: "none", resources: {requests: {cpu: $cpu}}}]} + $spec)}]}' |
    kubectl create --validate=false -f - >/dev/null
}

# remove_pods PREFIX: no kubelet will confirm that they have ended, so they get no grace period.
remove_pods() {
  kubectl delete --raw "/api/v1/namespaces/default/pods?gracePeriodSeconds=0&labelSelector=app%3D$1" >/dev/null
}
