# shellcheck shell=bash
# The real node of cluster.sh. A kubelet changes sysctls and iptables machine-wide, so the whole
# cluster runs in a sandbox: private user, mount, network, pid and cgroup namespaces, with no route out.

HIERARCHIES=(cpu cpuacct cpuset memory devices freezer blkio pids systemd unified)
NODE=real-0
NODE_IP=10.88.0.1

# The sandbox's cgroups are children of the caller's, whose limits therefore still hold.
make_cgroups() {
  local hierarchy key parent own
  for hierarchy in "${HIERARCHIES[@]}"; do
    case $hierarchy in unified) key= ;; systemd) key=name=systemd ;; *) key=$hierarchy ;; esac
    parent=/sys/fs/cgroup/$hierarchy$(awk -F: -v key="$key" '$2 == key {print $3}' /proc/self/cgroup)
    own=${parent%/}/wattsched-e2e-$$
    mkdir "$own"
    echo "$own" >>"$CLUSTER/cgroups"
    if [[ $hierarchy == cpuset ]]; then
      cat "$parent/cpuset.cpus" >"$own/cpuset.cpus"
      cat "$parent/cpuset.mems" >"$own/cpuset.mems"
    fi
  done
}

has_own_users() { [[ $(readlink "/proc/$1/ns/user") != "$(readlink /proc/self/ns/user)" ]]; }

start_sandbox() {
  local pid
  make_cgroups
  mkfifo "$CLUSTER/mapped"
  # The inner shell waits for its id maps, which only a process outside can write.
  # shellcheck disable=SC2016
  component sandbox bash -c '
    while read -r cgroup; do echo $$ >"$cgroup/cgroup.procs"; done <"$CLUSTER/cgroups"
    exec unshare -U bash -c "read -r <\"\$CLUSTER/mapped\"
      exec unshare -m -n -u -i -C -p -f --kill-child --mount-proc \"\$0\" inside" "$0"' "$HERE/cluster.sh"
  pid=$(<"$CLUSTER/pid/sandbox")
  eventually 20 has_own_users "$pid"
  echo "0 0 65536" >"/proc/$pid/uid_map"
  echo "0 0 65536" >"/proc/$pid/gid_map"
  echo >"$CLUSTER/mapped"
  until [[ -e $CLUSTER/ready ]]; do
    if has_ended "$pid"; then cat "$CLUSTER/log/sandbox.log" >&2 && return 1; fi
    sleep 0.2
  done
  # shellcheck disable=SC2016
  printf '#!/bin/sh\nexec nsenter -t %s -U -m -n -p -C -u --wdns="$PWD" "$@"\n' "$(pgrep -P "$pid")" \
    >"$CLUSTER/enter"
}

remove_cgroup() { [[ ! -d $1 ]] || find "$1" -depth -type d -exec rmdir {} +; }

# Ending the sandbox's first process ends every pod, shim and mount in it.
stop_sandbox() {
  local cgroup
  stop sandbox
  while read -r cgroup; do eventually 20 remove_cgroup "$cgroup" || true; done <"$CLUSTER/cgroups"
  rm "$CLUSTER/cgroups"
}

isolate() {
  local name
  hostname "$NODE"
  ip link set lo up
  ip link add cni0 type bridge
  ip address add "$NODE_IP/24" dev cni0
  ip link set cni0 up
  ip route add 10.96.0.0/24 dev cni0
  # These sysctls belong to no namespace. KubeletInUserNamespace tolerates their being read-only.
  for name in vm kernel; do
    mount --bind "/proc/sys/$name" "/proc/sys/$name"
    mount -o remount,bind,ro "/proc/sys/$name"
  done
  for name in vm/overcommit_memory kernel/panic; do
    [[ ! -w /proc/sys/$name ]] || { echo "/proc/sys/$name is still writable" >&2 && exit 1; }
  done
  mount -t sysfs sysfs /sys
  mount -t tmpfs tmpfs /sys/fs/cgroup
  for name in "${HIERARCHIES[@]}"; do
    mkdir "/sys/fs/cgroup/$name"
    case $name in
    unified) mount -t cgroup2 none "/sys/fs/cgroup/$name" ;;
    systemd) mount -t cgroup -o none,name=systemd none "/sys/fs/cgroup/$name" ;;
    *) mount -t cgroup -o "$name" none "/sys/fs/cgroup/$name" ;;
    esac
  done
  mount -t tmpfs tmpfs /run
  for name in lib log; do
    mkdir -p "$CLUSTER/var/$name"
    mount --bind "$CLUSTER/var/$name" "/var/$name"
  done
  mount --make-rshared /
}

start_containerd() {
  local root=$CLUSTER/busybox applet
  mkdir -p "$CLUSTER/cni" "$root"/{bin,tmp}
  cat >"$CLUSTER/cni/10-e2e.conflist" <<END
{"cniVersion": "1.0.0", "name": "e2e", "plugins": [{
  "type": "bridge", "bridge": "cni0", "isGateway": true, "hairpinMode": true,
  "ipam": {"type": "host-local", "subnet": "10.88.0.0/24", "routes": [{"dst": "10.96.0.0/24"}]}}]}
END
  cat >"$CLUSTER/containerd.toml" <<END
version = 2
root = "$CLUSTER/containerd"
state = "/run/containerd"
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/pause:e2e"
restrict_oom_score_adj = true
disable_apparmor = true
disable_hugetlb_controller = true
containerd = {snapshotter = "overlayfs"}
cni = {bin_dir = "/usr/lib/cni", conf_dir = "$CLUSTER/cni"}
END
  component containerd containerd --config "$CLUSTER/containerd.toml"
  ready containerd ctr --connect-timeout 1s version
  cp "$(type -P busybox)" "$root/bin/"
  for applet in $(busybox --list); do [[ $applet == busybox ]] || ln -s busybox "$root/bin/$applet"; done
  load_image localhost/pause:e2e "$root" '{"Cmd": ["sh", "-c", "trap exit TERM INT; sleep 2147483647 & wait"]}'
  load_image localhost/busybox:e2e "$root" '{"Cmd": ["sh"]}'
}

start_kubelet() {
  kubeconfig kubelet "/O=system:nodes/CN=system:node:$NODE"
  kubeconfig proxy /CN=system:kube-proxy
  certificate "$PKI/kubelet-serving" "/CN=$NODE" "$PKI/ca" "IP:$NODE_IP,DNS:$NODE"
  cat >"$CLUSTER/kubelet.yaml" <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
featureGates: {KubeletInUserNamespace: true}
address: $NODE_IP
tlsCertFile: $PKI/kubelet-serving.crt
tlsPrivateKeyFile: $PKI/kubelet-serving.key
authentication: {x509: {clientCAFile: $PKI/ca.crt}}
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
cgroupDriver: cgroupfs
failSwapOn: false
failCgroupV1: false
resolvConf: ""
staticPodPath: $CLUSTER/static-pods
volumePluginDir: $CLUSTER/flex
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: "0%", nodefs.available: "0%", nodefs.inodesFree: "0%", imagefs.available: "0%"}
END
  mkdir "$CLUSTER/static-pods"
  component kubelet kubelet --config="$CLUSTER/kubelet.yaml" --kubeconfig="$CLUSTER/kubelet.kubeconfig" \
    --hostname-override="$NODE" --node-ip="$NODE_IP" -v=2
  component proxy kube-proxy --kubeconfig="$CLUSTER/proxy.kubeconfig" --hostname-override="$NODE" \
    --proxy-mode=iptables --cluster-cidr=10.88.0.0/24 --oom-score-adj=0 --conntrack-max-per-core=0 \
    --conntrack-tcp-timeout-established=0 --conntrack-tcp-timeout-close-wait=0
  ready kubelet kubectl wait --for=condition=Ready "node/$NODE" --timeout=1s
}

# The sandbox's first process.
inside_sandbox() {
  isolate
  control_plane "$NODE_IP" '*' --endpoint-reconciler-type=lease \
    --feature-gates=MutatingAdmissionPolicy=true --runtime-config=admissionregistration.k8s.io/v1beta1=true
  start_containerd
  start_kubelet
  touch "$CLUSTER/ready"
  sleep infinity &
  wait
}
