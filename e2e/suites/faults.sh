#!/usr/bin/env bash
# Two replicas under faults: every pod is still scheduled, and no energy total falls or doubles.
# needs: kubelet
# conda: helm=kubernetes-helm
# timeout: 900
source e2e/lib.sh
source e2e/harness/release.sh

REPLICAS=(wattsched-0 wattsched-1)

holder() { ours get lease "$1" -o 'jsonpath={.spec.holderIdentity}'; }
leader() { holder wattsched | cut -d _ -f 1; }
has_new_holder() { [[ $(holder "$1") =~ . && $(holder "$1") != "$2" ]]; }
leaders() {
  local replica
  for replica in "${REPLICAS[@]}"; do call "$replica" "$READER" /v1/fleet; done | jq -s 'map(select(.leader)) | length'
}

# container POD NAME: its id, for signal.
container() {
  ours get pod "$1" -o json |
    jq -r --arg name "$2" '.status.containerStatuses[] | select(.name == $name).containerID | ltrimstr("containerd://")'
}
signal() { ctr -n k8s.io tasks kill --signal "SIG$1" "$2"; }

# energy REPLICA: the real node's total, its idle watts, and the end of its last sample.
energy() {
  shows "$1" /v1/nodes/real-0 '.node | select(.updated) |
    {joules, idle: .power.idleWatts, at: (.updated[:19] + "Z" | fromdate)} | tojson' | jq -r .
}

# idle_energy: as energy, with the leader's exported counter of idle energy for the total. Fails
# while the counters, which wait for the disk, are a sample behind.
idle_energy() {
  local replica state counters
  replica=$(leader) && state=$(energy "$replica") &&
    counters=$(call "$replica" "" /metrics | grep '^wattsched_node_joules_total{node="real-0"') &&
    holds "$state.joules - $(awk '{ sum += $NF } END { printf "%.3f", sum }' <<<"$counters") | fabs < 1" &&
    jq -c ".joules = $(awk '/part="idle"/ { print $NF }' <<<"$counters")" <<<"$state"
}

# Both replicas catch up and their totals rise. Idle power is constant, so idle energy must have kept
# step with the clock since the start: one sample lost or counted twice would put it 5 s off.
energy_is_whole() {
  local began=$EPOCHSECONDS replica now
  for replica in "${REPLICAS[@]}"; do
    eventually 120 shows "$replica" /v1/nodes/real-0 ".node.updated > ($began | todate)" >/dev/null &&
      now=$(energy "$replica") && echo "$replica: $(<"$WORK/$replica.energy") then $now" &&
      holds "$now.joules > $(<"$WORK/$replica.energy").joules" && echo "$now" >"$WORK/$replica.energy" || return
  done
  now=$(eventually 60 idle_energy) && echo "idle: $BASELINE then $now" &&
    holds "$BASELINE as \$a | $now as \$b | (\$b.joules - \$a.joules) / \$a.idle - (\$b.at - \$a.at) | fabs < 2.5"
}

prepare_release
release install --set server.replicas=2,agent.interval=5s >"$WORK/install.log"
trust_release
make_nodes 64 256Gi spare-a spare-b
for replica in "${REPLICAS[@]}"; do eventually 90 energy "$replica" >"$WORK/$replica.energy"; done
BASELINE=$(eventually 60 idle_energy)
either_is_consulted() { is_consulted wattsched-0 || is_consulted wattsched-1; }
check "the scheduler consults a replica" eventually 120 either_is_consulted
check "exactly one replica leads" prints 1 leaders

## The leader is killed

old=$(holder wattsched)
signal KILL "$(container "$(leader)" server)"
check "leader killed: pods are scheduled" schedules leaderless 5
check "leader killed: the Lease is taken over" eventually 90 has_new_holder wattsched "$old"
check "leader killed: energy is whole" energy_is_whole
check "leader killed: exactly one replica leads" eventually 30 prints 1 leaders

## An agent is cut off for a minute, and meanwhile the active scheduler is killed

cut=(FORWARD --source "$(ours get pod "$(component_pods agent)" -o 'jsonpath={.status.podIP}')" --jump DROP)
iptables --insert "${cut[@]}"
cut_at=$EPOCHSECONDS

old=$(holder wattsched-scheduler)
signal KILL "$(container "${old%%_*}" kube-scheduler)"
check "scheduler killed: pods are scheduled" schedules orphaned 5
check "scheduler killed: another holds its Lease" has_new_holder wattsched-scheduler "$old"

sleep $((cut_at + 60 > EPOCHSECONDS ? cut_at + 60 - EPOCHSECONDS : 0))
check "agent cut off: no sample arrives" shows wattsched-0 /v1/nodes/real-0 ".node.updated | strings < ($cut_at + 2 | todate)"
check "agent cut off: pods are scheduled" schedules unheard 5
iptables --delete "${cut[@]}"
check "agent cut off: the minute is made up, once" energy_is_whole

## Both servers freeze

# milliseconds COMMAND...
milliseconds() {
  local began=${EPOCHREALTIME/./}
  "$@" >/dev/null && echo $(((${EPOCHREALTIME/./} - began) / 1000))
}
eventually 60 either_is_consulted >/dev/null
usual=$(milliseconds schedules usual 60)

servers=("$(container wattsched-0 server)" "$(container wattsched-1 server)")
for server in "${servers[@]}"; do signal STOP "$server"; done
frozen=$(milliseconds schedules frozen 60) || true
for server in "${servers[@]}"; do signal CONT "$server"; done
echo "60 pods took $usual ms, and $frozen ms with both servers frozen"
check "servers frozen: scheduling keeps its pace" holds "$frozen < 2 * $usual + 3000"

## The API server restarts. It remembers no change from before, so the watches expire.

# knows REPLICA POD
knows() { shows "$1" '/v1/workloads?namespace=default' "any(.workloads[]; .workload.name == \"$2\")"; }
lists() { ours logs "$1" | grep -c "listed the cluster's pods"; }
has_listed_again() { (($(lists "$1") > $(<"$WORK/$1.lists"))); }
for replica in "${REPLICAS[@]}"; do lists "$replica" >"$WORK/$replica.lists"; done
cluster stop apiserver
cluster start apiserver
pod late | kubectl create -f - >/dev/null
check "API server restarted: pods are scheduled" schedules restarted 5
for replica in "${REPLICAS[@]}"; do
  check "watch expired: $replica lists again" eventually 90 has_listed_again "$replica"
  check "watch expired: $replica sees a new pod" eventually 90 knows "$replica" late
done
check "API server restarted: exactly one replica leads" eventually 90 prints 1 leaders
check "API server restarted: annotations go on" eventually 120 pod_is late '.metadata.annotations["wattsched.io/watts"]'
check "API server restarted: energy is whole" energy_is_whole
has_no_unplaced_pod() { kubectl get pods -A -o json | gives 'all(.items[]; .spec.nodeName)'; }
check "no pod is left unscheduled" has_no_unplaced_pod
