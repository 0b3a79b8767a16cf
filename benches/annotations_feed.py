"""Sends generated samples for the pods on standard input: each has a steady load, and noise.

Usage: kubectl get pods -o json | annotations_feed.py URL SECONDS_BETWEEN_SAMPLES
"""

import json
import random
import sys
import time
import urllib.request
from collections import defaultdict
from datetime import UTC, datetime

# The standard deviation of a sample, as a share of its pod's mean.
NOISE = 0.3

url, interval = sys.argv[1], float(sys.argv[2])
draw = random.Random(1)
nodes: dict[str, dict[str, float]] = defaultdict(dict)
for pod in json.load(sys.stdin)["items"]:
    nodes[pod["spec"]["nodeName"]][pod["metadata"]["uid"]] = draw.uniform(0.05, 2.5)

due = time.time()
while True:
    end = datetime.fromtimestamp(due, UTC).isoformat()
    samples = []
    for node, means in nodes.items():
        cores = {uid: max(0.0, draw.gauss(mean, NOISE * mean)) for uid, mean in means.items()}
        samples.append(
            {
                "node": node,
                "end": end,
                "seconds": interval,
                "hardware": {"threads": 64, "memoryBytes": 256e9},
                "usage": {"cpuCores": 1 + sum(cores.values())},
                "workloads": [{"id": uid, "usage": {"cpuCores": c}} for uid, c in cores.items()],
            }
        )
    body = json.dumps({"samples": samples}).encode()
    request = urllib.request.Request(
        f"{url}/v1/samples", body, {"Content-Type": "application/json"}
    )
    with urllib.request.urlopen(request) as reply:
        outcome = json.load(reply)
    if outcome["accepted"] != len(samples):
        sys.exit(f"samples were refused: {outcome}")
    due += interval
    time.sleep(max(0.0, due - time.time()))
