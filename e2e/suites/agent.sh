#!/usr/bin/env bash
# The agent, with no capability, reads what pods under a real kubelet are known to use.
# needs: kubelet
# timeout: 300
source e2e/lib.sh

MIB=1048576

# pod NAME SCRIPT [SPEC] [CONTAINER]: runs a busybox_pod once, with a volume at /disk.
pod() {
  busybox_pod "$@" | jq '.spec += {restartPolicy: "Never", volumes: [{name: "disk", emptyDir: {}}]} |
    .spec.containers[0].volumeMounts = [{name: "disk", mountPath: "/disk"}]' | kubectl create -f - >/dev/null
}
field() { kubectl get pod "$1" -o "jsonpath={$2}"; }
# figure POD FILTER: from the pod's part of the sample, in which $seconds is the interval.
figure() {
  jq --arg id "$(field "$1" .metadata.uid)" ".seconds as \$seconds | .workloads[] | select(.id == \$id) | $2" \
    "$WORK/sample.json"
}

# One name for replicas that come and go, as with a headless Service.
port=$(free_port)
for replica in 2 3 4; do start "replica-$replica" wattsched serve --listen "127.0.0.$replica:$port"; done
printf '127.0.0.%s replicas.localhost\n' 2 3 >"$WORK/hosts"
# shellcheck disable=SC2016
start feeder unshare --mount sh -c 'mount --bind "$WORK/hosts" /etc/hosts && exec "$@"' - \
  wattsched agent --server "http://replicas.localhost:$port" --node-name real-0 --interval 2s
is_fed() { SERVER=http://127.0.0.$1:$port matches real-0 api /v1/nodes; }
both_are_fed() { is_fed 2 && is_fed 3; }
check "each address of a server's name is fed" eventually 30 both_are_fed
printf '127.0.0.%s replicas.localhost\n' 2 4 >"$WORK/hosts"

pod limited 'while :; do :; done' null '{"resources": {"limits": {"cpu": "200m"}}}'
pod sender 'sleep 3600'
pod receiver 'while :; do nc -l -p 5000 -e dd of=/dev/null bs=64k; done'
pod on-host 'sleep 3600' '{"hostNetwork": true}'
kubectl wait --for=condition=Ready pod --all --timeout=120s >/dev/null
receiver=$(field receiver .status.podIP)

# Since Linux 6.10, cgroup v1 counts a disk's bytes only once some cgroup has a limit on that disk.
blkio=/sys/fs/cgroup/blkio/kubepods/besteffort/pod$(field sender .metadata.uid)
disk=/sys/dev/block/$(findmnt -rno MAJ:MIN -T "$CLUSTER" | tail -n 1)
[[ ! -e $disk/partition ]] || disk+=/..
echo "$(cat "$disk/dev") $((1 << 40))" >"$blkio/blkio.throttle.write_bps_device" || true

# On a busy machine the limited pod would get less than its limit, and the agent would rightly say so.
weigh_cluster() { echo "$1" >/sys/fs/cgroup/cpu/cpu.shares; }
defer weigh_cluster "$(</sys/fs/cgroup/cpu/cpu.shares)"
weigh_cluster 16384

setpriv --bounding-set=-all --inh-caps=-all wattsched agent --once --interval 30s -o json \
  >"$WORK/sample.json" 2>"$WORK/agent.log" &
agent=$!
sleep 3
pod brief 'timeout 3 sh -c "while :; do :; done"; cat /sys/fs/cgroup/cpuacct/cpuacct.usage'
kubectl exec sender -- sh -c "dd if=/dev/zero of=/disk/file bs=1M count=64 oflag=direct &&
  dd if=/dev/zero bs=1M count=32 | nc -w 5 $receiver 5000" 2>>"$WORK/sender.log"
kubectl exec on-host -- sh -c "dd if=/dev/zero bs=1M count=16 | nc -w 5 $receiver 5000" 2>>"$WORK/sender.log"
wait "$agent"

cores=$(figure limited .cpuCores)
check "a pod limited to 200m reads 0.2 cores within 5% ($cores)" near "$cores" 0.2 0.05
container=$(field limited '.status.containerStatuses[0].containerID')
check "its container has the runtime's id and that use" \
  near "$(figure limited ".containers[] | select(.id == \"${container#*://}\") | .cpuCores")" "$cores" 0.01
check "its working set is above zero and below 16 MiB" \
  holds "$(figure limited .memoryBytes) | . > 0 and . < 16 * $MIB"

written=$(figure sender ".diskBytesPerSecond * \$seconds / $MIB")
if grep -q 'Write [1-9]' "$blkio/blkio.throttle.io_service_bytes_recursive"; then
  check "64 MiB written to disk read within 10% ($written)" near "$written" 64 0.1
else
  skip "a pod's disk writes" "this kernel does not account for them"
fi
sent=$(figure sender ".transmitBytesPerSecond * \$seconds / $MIB")
check "32 MiB sent read within 10% ($sent)" near "$sent" 32 0.1
received=$(figure receiver ".receiveBytesPerSecond * \$seconds / $MIB")
check "48 MiB received read within 10% ($received)" near "$received" 48 0.1
check "a pod on the host's network is not given the host's traffic" \
  prints 0 figure on-host '.receiveBytesPerSecond + .transmitBytesPerSecond'

counted=$(figure brief ".cpuCores * \$seconds")
used=$(jq -n "$(kubectl logs brief | tail -n 1) / 1e9")
check "a pod that came and went between two samples has its CPU time ($counted s of $used s)" \
  holds "$(figure brief .memoryBytes) == 0 and $counted > 0.6 * $used and $counted < $used + 0.5"

check "an address that the name gains is fed too" eventually 40 is_fed 4
