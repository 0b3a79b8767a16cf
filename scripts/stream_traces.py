#!/usr/bin/env python3
"""Streams power files into a running server, each as the samples of one node.

A file needs the columns timestamp (in seconds), cpu and watts, and may have memory, disk, net_rx
and net_tx. Its rows keep their usual spacing, with the pauses between runs closed, and end now. The
server trusts them for two minutes; after that the nodes are stale, and score as neutral.
"""

import argparse
import csv
import gzip
import itertools
import json
import statistics
import sys
import time
import urllib.request
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

BATCH = 2000
USAGE = {
    "cpu": "cpuCores",
    "memory": "memoryBytes",
    "disk": "diskBytesPerSecond",
    "net_rx": "receiveBytesPerSecond",
    "net_tx": "transmitBytesPerSecond",
}


def read_samples(
    path: Path, threads: int, percent: bool, seconds: float | None
) -> list[dict[str, Any]]:
    with gzip.open(path, "rt") if path.suffix == ".gz" else path.open() as file:
        rows = list(csv.DictReader(file))
    if not rows:
        raise ValueError("there are no data rows")
    times = [float(row["timestamp"]) for row in rows]
    seconds = seconds or statistics.median(b - a for a, b in itertools.pairwise(times))
    node = path.name.split(".")[0]
    samples = []
    for row in rows:
        usage = {field: float(row[column]) for column, field in USAGE.items() if column in row}
        usage["cpuCores"] *= threads / 100 if percent else 1
        sample = {"node": node, "seconds": seconds, "usage": usage, "watts": float(row["watts"])}
        samples.append(sample | {"hardware": {"cpuModel": node, "threads": threads}})
    return samples


def send(server: str, samples: list[dict[str, Any]]) -> None:
    request = urllib.request.Request(
        f"{server}/v1/samples", json.dumps({"samples": samples}).encode()
    )
    with urllib.request.urlopen(request, timeout=60) as response:
        rejections = json.load(response)["rejections"]
    if rejections:
        raise ValueError(f"{len(rejections)} samples were refused: {rejections[0]['reason']}")


def stream(server: str, samples: list[dict[str, Any]]) -> None:
    start = time.time() - len(samples) * samples[0]["seconds"]
    for count, sample in enumerate(samples, 1):
        sample["end"] = datetime.fromtimestamp(start + count * sample["seconds"], UTC).isoformat()
    for first in range(0, len(samples), BATCH):
        send(server, samples[first : first + BATCH])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE")
    parser.add_argument("--server", default="http://127.0.0.1:7420")
    parser.add_argument("--threads", type=int, required=True, help="of each node")
    parser.add_argument("--percent", action="store_true", help="cpu is in percent, not in cores")
    parser.add_argument("--seconds", type=float, help="per row, in place of the usual spacing")
    args = parser.parse_args()
    for path in args.files:
        try:
            samples = read_samples(path, args.threads, args.percent, args.seconds)
            stream(args.server, samples)
        except KeyError as column:
            sys.exit(f"{path}: there is no column {column}")
        except (OSError, TypeError, ValueError) as error:
            sys.exit(f"{path}: {error}")
        print(f"{samples[0]['node']}: {len(samples)} samples", file=sys.stderr)


if __name__ == "__main__":
    main()
