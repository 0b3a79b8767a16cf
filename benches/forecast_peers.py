"""Runs the load forecaster's peers on the split that `wattsched forecast backtest` uses.

    python benches/forecast_peers.py DATA accuracy|speed [--wattsched PATH]

Needs numpy, pandas, scipy, lightgbm and jax. Everything runs on one core, and times are CPU time.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import lightgbm
import numpy as np
import pandas as pd
import scipy.linalg
from jax.example_libraries.optimizers import adam
from numpy.lib.stride_tricks import sliding_window_view

Array = Any
# From training lags and outcomes and test lags, each by host and origin, to the test outcomes.
Peer = Callable[[Array, Array, Array], Array]

SETS = [
    "google-2011-hosts/cpu",
    "azure-2017-vms/cpu",
    "azure-2017-vms/periodic_cpu",
    "bitbrains-rnd-vms/hosts_cpu",
]
LAGS, HORIZON, TEST_STEPS = 24, 36, 864
HOSTS = 5
BATCH = 128


def read(path: Path, hosts: int) -> pd.DataFrame:
    return pd.read_csv(path).iloc[:, 1 : hosts + 1].clip(0, 1)


def windows(table: pd.DataFrame) -> tuple[Array, Array]:
    """Lags and outcomes side by side, by host and origin: for training, and for the test."""
    loads = table.to_numpy().T
    parts = loads[:, :-TEST_STEPS], loads[:, -TEST_STEPS - LAGS :]
    train, test = (sliding_window_view(part, LAGS + HORIZON, axis=1) for part in parts)
    return train, test


def errors(forecasts: Array, test: Array) -> Array:
    """The MSE over 6 steps and over 36."""
    squares = (forecasts.clip(0, 1) - test[..., LAGS:]) ** 2
    return np.array([squares[..., :6].mean(), squares.mean()])


def boosted(lags: Array, outcomes: Array, test: Array) -> Array:
    """LightGBM with its default settings: a model per step, which is also told the host."""

    def rows(values: Array) -> Array:
        hosts: Array = np.repeat(np.arange(len(values)), values.shape[1])
        return np.c_[hosts, values.reshape(-1, LAGS)]

    settings = {"objective": "l2", "verbose": -1, "seed": 0, "num_threads": 1}
    data = lightgbm.Dataset(rows(lags), categorical_feature=[0], params=settings)
    steps = []
    for step in range(HORIZON):
        data.set_label(outcomes[..., step].ravel())
        steps.append(lightgbm.train(settings, data).predict(rows(test)))
    return np.stack(steps, -1).reshape(len(test), -1, HORIZON)


def dense(layer: Array, inputs: Array) -> Array:
    return inputs @ layer[1:] + layer[0]


def feed_forward(layers: list[Array], lags: Array) -> Array:
    for layer in layers[:-1]:
        lags = jax.nn.relu(dense(layer, lags))
    return dense(layers[-1], lags)


def lstm(layers: list[Array], lags: Array) -> Array:
    def step(state: tuple[Array, Array], load: Array) -> tuple[Array, None]:
        output, cell = state
        gates = dense(layers[0], jnp.c_[load, output])
        enter, keep, show, value = jnp.split(gates, 4, axis=1)
        cell = jax.nn.sigmoid(keep + 1) * cell + jax.nn.sigmoid(enter) * jnp.tanh(value)
        return (jax.nn.sigmoid(show) * jnp.tanh(cell), cell), None

    empty = jnp.zeros((len(lags), len(layers[1]) - 1))
    (output, _), _ = jax.lax.scan(step, (empty, empty), lags.T)
    return dense(layers[1], output)


def network(
    model: Callable[[list[Array], Array], Array],
    shapes: list[tuple[int, int]],
    epochs: int,
) -> Peer:
    """One network for all hosts, on loads standardised per host, trained by Adam."""

    def peer(lags: Array, outcomes: Array, test: Array) -> Array:
        centre = lags.mean((1, 2), keepdims=True)
        scale = lags.std((1, 2), keepdims=True) + 0.01
        inputs, targets, tests = (
            ((values - centre) / scale).reshape(-1, values.shape[-1]).astype("f4")
            for values in (lags, outcomes, test)
        )
        random = np.random.default_rng(0)
        batches = epochs * len(inputs) // BATCH
        start, update, weights = adam(lambda batch: 3e-3 * (1 - batch / batches))

        @jax.jit  # type: ignore[untyped-decorator, unused-ignore]
        def learn(batch: int, state: Any, x: Array, y: Array) -> Any:
            slope = jax.grad(lambda layers: ((model(layers, x) - y) ** 2).mean())
            return update(batch, slope(weights(state)), state)

        layers = [random.normal(0, max(n, 32) ** -0.5, (n + 1, m)) for n, m in shapes]
        state = start([layer.astype("f4") for layer in layers])
        for batch in range(batches):
            rows = random.integers(len(inputs), size=BATCH)
            state = learn(batch, state, inputs[rows], targets[rows])
        forecasts = np.asarray(model(weights(state), tests))
        return forecasts.reshape(len(test), -1, HORIZON) * scale + centre

    return peer


PEERS: dict[str, Peer] = {
    "LightGBM": boosted,
    "LSTM": network(lstm, [(1 + 128, 4 * 128), (128, HORIZON)], epochs=3),
    "feed-forward": network(feed_forward, [(LAGS, 32), (32, 64), (64, HORIZON)], epochs=20),
}


def biased(signals: Array) -> Array:
    return np.c_[np.ones(len(signals)), signals]


def activate(sums: Array) -> Array:
    return biased(sums / np.abs(sums))


def solver(signals: Array) -> Callable[[Array], Array]:
    """Least squares against `signals`, factorised once, with the product's ridge."""
    adjoint = signals.conj().T
    gram = adjoint @ signals + 1e-5 * len(signals) * np.eye(len(adjoint))
    factor = scipy.linalg.cho_factor(gram)
    return lambda wanted: scipy.linalg.cho_solve(factor, adjoint @ wanted)


def paper(loads: Array, test: Array) -> Array:
    """The paper's MLMVN with batch least-squares learning, on one host."""
    examples = np.exp(1j * sliding_window_view(loads, LAGS + 1))
    inputs, targets = biased(examples[:, :-1]), examples[:, -1:]
    random = np.random.default_rng(0)
    w1, w2, w3 = (
        random.uniform(-0.5, 0.5, (n + 1, m, 2)) @ [1, 1j]
        for n, m in [(LAGS, 32), (32, 64), (64, 1)]
    )
    first = solver(inputs)
    h2 = activate(activate(inputs @ w1) @ w2)
    for _ in range(150):
        e3 = (targets - activate(h2 @ w3)[:, 1:]) / len(w3)
        e2 = e3 @ (1 / w3[1:]).T / len(w2)
        e1 = e2 @ (1 / w2[1:]).T / len(w1)
        w1 += first(e1)
        h1 = activate(inputs @ w1)
        w2 += solver(h1)(e2)
        h2 = activate(h1 @ w2)
        w3 += solver(h2)(targets - h2 @ w3)
    for _ in range(HORIZON):
        sums = activate(activate(biased(np.exp(1j * test[:, -LAGS:])) @ w1) @ w2) @ w3
        test = np.c_[test, np.angle(sums).clip(0, 1)]
    return test[:, LAGS:]


def backtest(
    program: str, path: Path, table: pd.DataFrame, preset: str
) -> tuple[Array, Array, float]:
    """Our MSE and `linear`'s on the table's hosts, and the CPU seconds of the whole command."""
    command = [
        program,
        "forecast",
        "backtest",
        str(path),
        f"--preset={preset}",
        "-o",
        "json",
    ]
    command += [f"--test-steps={TEST_STEPS}", *(f"--series={name}" for name in table)]
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    report = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    ends = [report["horizons"][end] for end in (0, -1)]
    ours, linear = (np.array([end[key] for end in ends]) for key in ("mse", "linearMse"))
    return ours, linear, seconds


def show(name: str, ratios: Array, seconds: float) -> None:
    print(f"  {name:14} {ratios[0]:.3f} {ratios[1]:.3f} {seconds:6.1f} s", flush=True)


def accuracy(data: Path, program: str) -> None:
    for name in SETS:
        path = data / f"load/{name}.csv.gz"
        table = read(path, HOSTS)
        print(f"{name}, first {HOSTS} hosts: MSE over linear's at 6 and 36 steps")
        for preset in ("default", "paper"):
            ours, linear, seconds = backtest(program, path, table, preset)
            show(preset, ours / linear, seconds)
        train, test = windows(table)
        for label, peer in PEERS.items():
            start = time.process_time()
            forecasts = peer(train[..., :LAGS], train[..., LAGS:], test[..., :LAGS])
            show(label, errors(forecasts, test) / linear, time.process_time() - start)


def speed(data: Path, program: str) -> None:
    path = data / f"load/{SETS[0]}.csv.gz"
    table = read(path, 3)
    print("the paper's network on 3 Google hosts: MSE over linear's, and time per host")
    ours, linear, seconds = backtest(program, path, table, "paper")
    show("wattsched", ours / linear, seconds / 3)
    loads, (_, test) = table.to_numpy().T[:, :-TEST_STEPS], windows(table)
    start = time.process_time()
    forecasts = np.array(list(map(paper, loads, test[..., :LAGS])))
    theirs = time.process_time() - start
    show("NumPy", errors(forecasts, test) / linear, theirs / 3)
    print(f"  {theirs / seconds:.1f} times as fast")


def main() -> None:
    parts = {"accuracy": accuracy, "speed": speed}
    parser = argparse.ArgumentParser(description="Run the load forecaster's peers.")
    parser.add_argument("data", type=Path)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--wattsched", default="target/release/wattsched")
    args = parser.parse_args()
    if len(cores := os.sched_getaffinity(0)) > 1:
        # Start again, since the libraries size their thread pools as they load.
        os.sched_setaffinity(0, {max(cores)})
        os.execv(sys.executable, [sys.executable, *sys.argv])
    parts[args.part](args.data, args.wattsched)


if __name__ == "__main__":
    main()
