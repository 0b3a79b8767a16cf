#!/usr/bin/env bash
# The agent reads a QEMU domain with Nova's metadata from a real libvirtd, and outlasts its restart.
# needs: nothing
# apt: libvirtd=libvirt-daemon /usr/lib/x86_64-linux-gnu/libvirt/connection-driver/libvirt_driver_qemu.so=libvirt-daemon-driver-qemu virsh=libvirt-clients qemu-system-x86_64=qemu-system-x86 prometheus prometheus-node-exporter prometheus-libvirt-exporter
# timeout: 300
source e2e/lib.sh

if ((EUID != 0)); then
  skip "reading a real libvirtd" "its private namespaces take root"
  exit
fi

UUID=1cda3e26-ec69-4e27-8a91-d3d0f24e39af
PROJECT=6f70656e737461636b20342065766572
SOCKET=$WORK/sockets/libvirt-sock-ro

# libvirtd and QEMU get namespaces of their own, so that they leave nothing on this machine and
# never meet a libvirt that it has.
mkdir "$WORK/sockets" "$WORK/etc"
printf '%s\n' "unix_sock_dir = \"$WORK/sockets\"" 'auth_unix_ro = "none"' 'auth_unix_rw = "none"' \
  "log_outputs = \"3:file:$WORK/libvirtd.log\"" >"$WORK/etc/libvirtd.conf"
printf '%s\n' 'user = "root"' 'group = "root"' 'security_driver = "none"' 'cgroup_controllers = []' \
  'namespaces = []' 'stdio_handler = "file"' >"$WORK/etc/qemu.conf"
# shellcheck disable=SC2016
start namespaces unshare --mount --net --pid --mount-proc --kill-child bash -ec '
  for folder in /run /var/lib /var/log /var/cache; do mount -t tmpfs tmpfs "$folder"; done
  mkdir -p /run/upper/libvirt /run/work /var/log/libvirt && cp "$WORK"/etc/* /run/upper/libvirt
  mount -t overlay overlay -o lowerdir=/etc,upperdir=/run/upper,workdir=/run/work /etc
  echo "libvirt-qemu:x:64055:64055::/:/bin/false" >>/etc/passwd
  echo "libvirt-qemu:x:64055:" >>/etc/group
  touch "$WORK/ready"
  while :; do sleep 3600 & wait; done'
defer stop namespaces KILL
eventually 20 test -e "$WORK/ready"
inside() { nsenter --target "$(pgrep -P "$(pid_of namespaces)")" --mount --net --pid "$@"; }
admin() { virsh --quiet --connect "qemu+unix:///system?socket=$WORK/sockets/libvirt-sock" "$@"; }
start_libvirtd() {
  inside libvirtd --daemon --pid-file /run/libvirtd.pid
  eventually 120 admin list >/dev/null
}
start_libvirtd

# A boot sector that writes 63 sectors to its disk 64 times and then spins:
#   mov si, 64; again: mov ax, 0x033f; mov cx, 1; mov dx, 0x0180; int 0x13; dec si; jnz again; jmp $
printf '\xbe\x40\x00\xb8\x3f\x03\xb9\x01\x00\xba\x80\x01\xcd\x13\x4e\x75\xf2\xeb\xfe' >"$WORK/disk"
truncate -s 510 "$WORK/disk" && printf '\x55\xaa' >>"$WORK/disk" && truncate -s 16M "$WORK/disk"
cat >"$WORK/domain.xml" <<XML
<domain type="qemu">
  <uuid>$UUID</uuid><name>instance-00000001</name><memory unit="MiB">128</memory><vcpu>1</vcpu>
  <metadata>
    <nova:instance xmlns:nova="http://openstack.org/xmlns/libvirt/nova/1.1">
      <nova:name>web-1</nova:name>
      <nova:flavor name="m1.energy"><nova:memory>128</nova:memory><nova:vcpus>1</nova:vcpus></nova:flavor>
      <nova:owner><nova:project uuid="$PROJECT">shop</nova:project></nova:owner>
    </nova:instance>
  </metadata>
  <os><type arch="x86_64" machine="pc">hvm</type><boot dev="hd"/></os>
  <devices>
    <disk type="file"><driver type="raw"/><source file="$WORK/disk"/><target dev="vda" bus="virtio"/></disk>
    <interface type="ethernet"><model type="virtio"/><rom enabled="no"/></interface>
    <memballoon model="virtio"/>
  </devices>
</domain>
XML
admin create --paused "$WORK/domain.xml" >/dev/null

# total REGEX: the sum of those statistics, by libvirt's own client.
total() { admin domstats "$UUID" | awk -F = -v keys="^ *($1)\$" '$1 ~ keys { sum += $2 } END { printf "%.0f", sum }'; }
figure() { jq -r ".seconds as \$seconds | .workloads[] | select(.id == \"$UUID\") | $1" "$WORK/sample.json"; }
DISK='block.0.(rd|wr).bytes'
has_written() { (($(total "$DISK") > 64 * 63 * 512)); }

# The guest runs only inside the interval, so both clients must see the same totals.
nanos=$(total cpu.time)
wattsched agent --once --interval 20s --libvirt-socket "$SOCKET" -o json >"$WORK/sample.json" &
once=$!
sleep 3
admin resume "$UUID" >/dev/null
eventually 10 has_written
sleep 2
admin suspend "$UUID" >/dev/null
wait "$once"
check "the VM has its name, flavor and owner" prints "vm web-1 m1.energy $PROJECT/m1.energy" \
  figure '.description | "\(.kind) \(.name) \(.type) \(.owner)"'
check "its requests are its size" prints "1 128" \
  figure '.description.requests | "\(.cpuCores) \(.memoryBytes / 1048576)"'
check "its CPU time is virsh's within 5%" \
  near "$(figure ".cpuCores * \$seconds * 1e9")" "$(total cpu.time) - $nanos" 0.05
check "its disk bytes are virsh's" near "$(figure ".diskBytesPerSecond * \$seconds")" "$(total "$DISK")" 0.001
check "its memory is virsh's within 5%" near "$(figure .memoryBytes)" "$(total balloon.rss) * 1024" 0.05

start_server server
start agent wattsched agent --server "$SERVER" --node-name compute-1 --interval 1s --libvirt-socket "$SOCKET"
vm() { api /v1/workloads | gives ".workloads[] | select(.workload.id == \"$UUID\") | $1"; }
check "the server hears of it, with its flavor" eventually 30 vm '.workload.type == "m1.energy"'

inside sh -c 'xargs kill -KILL </run/libvirtd.pid'
check "the agent says that libvirtd is gone" eventually 30 grep 'libvirt: broken' "$WORK/agent.log"
start_libvirtd
admin resume "$UUID" >/dev/null
check "after libvirtd's restart the VM has watts again, for at most its one vCPU and QEMU" \
  eventually 60 vm '.watts > 0 and .usage.cpuCores > 0.05 and .usage.cpuCores < 1.5'

source e2e/prometheus/libvirt.sh

inside sh -c 'xargs kill -STOP </run/libvirtd.pid'
check "the agent gives up on a frozen libvirtd" eventually 30 grep 'did not answer in time' "$WORK/agent.log"
updated() { api /v1/nodes | jq -r '.nodes[0].updated'; }
has_moved_on() { [[ $(updated) > $1 ]]; }
check "and goes on reporting the host" eventually 30 has_moved_on "$(updated)"
