#!/usr/bin/env python3
"""Measures the agent's CPU and memory, while it feeds a real server.

cost: beside node_exporter, on real cgroups, processes and network namespaces for 110 pods. Needs
      root and cgroup v1 or hybrid; all of it lives in namespaces and cgroups of its own.
soak: while generated pods come and go in a made-up cgroup tree.
"""

import argparse
import contextlib
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
import uuid
from collections.abc import Iterator
from pathlib import Path

CGROUPS = Path("/sys/fs/cgroup")
CONTROLLERS = ["cpuacct", "memory", "blkio"]
PODS = 110
# As kube-prometheus runs it, which spares it the pods' interfaces.
TRIMMED = [
    "--collector.netclass.ignored-devices=^veth",
    "--collector.netdev.device-exclude=^veth",
    "--no-collector.hwmon",
    "--no-collector.wifi",
]


def run(*command: object) -> None:
    subprocess.run([str(word) for word in command], check=True)


@contextlib.contextmanager
def running(*command: object) -> Iterator[int]:
    words = [str(word) for word in command]
    with subprocess.Popen(words, stderr=subprocess.DEVNULL) as process:
        try:
            yield process.pid
        finally:
            process.kill()


def free_address() -> str:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return f"127.0.0.1:{listener.getsockname()[1]}"


def get(address: str, path: str) -> bytes:
    """As Prometheus asks, compressed, when the path is /metrics."""
    headers = {"Accept-Encoding": "gzip"} if path == "/metrics" else {}
    request = urllib.request.Request(f"http://{address}{path}", headers=headers)
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(request) as reply:
        return bytes(reply.read())


def cpu_seconds(pid: int) -> float:
    """From the process's CPU clock, whose id is made as clock_getcpuclockid(3) makes it."""
    return time.clock_gettime(~pid << 3 | 2)


def mebibytes(pid: int, field: str) -> float:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


def container_id() -> str:
    return os.urandom(32).hex()


def start_pod(number: int) -> None:
    """A sandbox that sleeps and a container that runs in every interval."""
    pod = f"kubepods/burstable/pod{uuid.uuid4()}"
    run("ip", "netns", "add", number)
    run("ip", "link", "add", f"veth{number}", "up", "type", "veth", "peer", "eth0", "netns", number)
    for command in (["sleep", "1d"], ["sh", "-c", "while sleep 7; do :; done"]):
        process = subprocess.Popen(["nsenter", f"--net=/run/netns/{number}", *command])
        container = container_id()
        for controller in CONTROLLERS:
            group = CGROUPS / controller / pod / container
            group.mkdir(parents=True)
            (group / "cgroup.procs").write_text(str(process.pid))


def cost() -> None:
    """Runs `compare` in new namespaces, whose cgroups lie below this process's."""
    lines = [line.split(":") for line in Path("/proc/self/cgroup").read_text().splitlines()]
    own = {name: path for _, names, path in lines for name in names.split(",")}
    if os.geteuid() != 0 or not own.keys() >= set(CONTROLLERS):
        sys.exit("this takes root, and cgroup v1 or hybrid")
    tops = [CGROUPS / f"{name}{own[name]}/agent-bench-{os.getpid()}" for name in CONTROLLERS]
    try:
        for top in tops:
            top.mkdir()
        namespaces = ["unshare", "--mount", "--net", "--pid", "--mount-proc", "--kill-child"]
        run(*namespaces, sys.executable, *sys.argv, "--inside", *tops)
    finally:
        for top in tops:
            for folder, _, _ in os.walk(top, topdown=False):
                Path(folder).rmdir()


def compare(args: argparse.Namespace) -> None:
    run("mount", "-t", "tmpfs", "tmpfs", "/run")
    for controller, top in zip(CONTROLLERS, args.inside, strict=True):
        run("mount", "--mkdir", "--bind", top, f"/run/cgroup/{controller}")
    run("mount", "-t", "sysfs", "sysfs", "/sys")
    run("mount", "--rbind", "/run/cgroup", CGROUPS)
    run("ip", "link", "set", "lo", "up")
    for number in range(PODS):
        start_pod(number)

    server, default, trimmed = free_address(), free_address(), free_address()
    # Debian's build turns these two on; upstream's has them off or idle.
    exporter = [args.node_exporter, "--no-collector.systemd", "--no-collector.textfile"]
    commands = {
        "wattsched agent": [args.wattsched, "agent", f"--server=http://{server}"],
        "node_exporter": [*exporter, f"--web.listen-address={default}"],
        "node_exporter, no veths": [*exporter, f"--web.listen-address={trimmed}", *TRIMMED],
    }

    def scrape(times: int) -> None:
        for _ in range(times):
            due = time.monotonic() + 10
            get(default, "/metrics")
            get(trimmed, "/metrics")
            time.sleep(max(0, due - time.monotonic()))

    with contextlib.ExitStack() as stack:
        stack.enter_context(running(args.wattsched, "serve", "--listen", server))
        pids = {name: stack.enter_context(running(*words)) for name, words in commands.items()}
        time.sleep(5)
        scrape(2)
        before = {name: cpu_seconds(pid) for name, pid in pids.items()}
        scrape(args.intervals)
        seen = json.loads(get(server, "/v1/nodes"))["nodes"][0]["workloads"]
        if seen != PODS:
            sys.exit(f"the server knows {seen} pods, not {PODS}")
        print(f"{'':26}CPU ms per 10 s   peak MiB")
        for name, pid in pids.items():
            millis = (cpu_seconds(pid) - before[name]) * 1000 / args.intervals
            print(f"{name:26}{millis:15.1f}{mebibytes(pid, 'VmHWM'):11.1f}")


def soak(args: argparse.Namespace) -> None:
    """Replaces all 110 pods each time that the server has heard of them."""
    with tempfile.TemporaryDirectory(dir="/dev/shm") as root, contextlib.ExitStack() as stack:
        Path(root, "proc").symlink_to("/proc")
        parent = Path(root, "sys/fs/cgroup/kubepods")
        for number in range(PODS):
            pod = parent / str(number)
            for group in (pod, pod / "sandbox", pod / "main"):
                group.mkdir(parents=True)
                (group / "cpu.stat").write_text("usage_usec 100\n")
                (group / "memory.current").write_text("1000000\n")
        server, away = free_address(), free_address()
        stack.enter_context(running(args.wattsched, "serve", "--listen", server))
        # The second replica never answers, so the backlog is full throughout.
        flags = [f"--server=http://{server},http://{away}", "--interval=100ms"]
        agent = stack.enter_context(running(args.wattsched, "agent", "--host-root", root, *flags))

        def has_heard_of(uid: str) -> bool:
            with contextlib.suppress(OSError):
                return uid.encode() in get(server, "/v1/workloads?limit=1000")
            return False

        print("   pods   MiB   open files")
        for done in range(PODS, args.pods + PODS, PODS):
            for pod in list(parent.iterdir()):
                for container in [path for path in pod.iterdir() if path.is_dir()]:
                    container.rename(pod / container_id())
                uid = str(uuid.uuid4())
                pod.rename(parent / f"pod{uid}")
            while not has_heard_of(uid):
                time.sleep(0.04)
            if done % (args.pods // 10) < PODS:
                files = len(list(Path(f"/proc/{agent}/fd").iterdir()))
                print(f"{done:7}{mebibytes(agent, 'VmRSS'):6.1f}{files:13}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("benchmark", choices=["cost", "soak"])
    parser.add_argument("--wattsched", default="target/release/wattsched")
    parser.add_argument("--node-exporter", default="prometheus-node-exporter")
    parser.add_argument("--intervals", type=int, default=30, help="of 10 s, for cost")
    parser.add_argument("--pods", type=int, default=100_000, help="for soak")
    parser.add_argument("--inside", nargs="+", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.inside:
        compare(args)
    elif args.benchmark == "cost":
        cost()
    else:
        soak(args)


if __name__ == "__main__":
    main()
