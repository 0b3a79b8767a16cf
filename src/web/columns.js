// The columns in which the views list nodes and workloads.

import * as format from "./format.js";
import { POWER_PARTS, badge, bar, muted, name, nodeLink, source } from "./parts.js";

export const load = ({ usage, hardware }) => usage?.cpuCores / hardware?.threads;

/** Their context is `{ now, most }`: the server's time, and the watts that fill a bar. */
export const node = {
  name: {
    title: "Node",
    cell: (row) => [
      nodeLink(row.name),
      row.stale && badge("stale", "warning", "Its data is missing or too old to score by"),
      row.incomplete && badge("incomplete", "warning", "Its GPUs’ power is not known"),
    ],
    sortBy: (row) => row.name,
  },
  watts: {
    title: "Power",
    kind: "number",
    cell: (row) => format.watts(row.power?.watts),
    sortBy: (row) => row.power?.watts,
  },
  bar: {
    title: "Split",
    kind: "grow minor",
    hint: "Idle, workloads and system",
    cell: (row, { most }) => bar(POWER_PARTS.map(({ key, tone }) => [tone, row.power?.[key] ?? 0]), most),
  },
  load: { title: "CPU", kind: "number", cell: (row) => format.percent(load(row)), sortBy: load },
  workloads: {
    title: "Workloads",
    kind: "number",
    cell: (row) => format.whole(row.workloads),
    sortBy: (row) => row.workloads,
  },
  source: { title: "Source", cell: source, sortBy: (row) => row.source },
  error: {
    title: "Model error",
    kind: "number",
    hint: "The model’s recent root mean squared error against the meter",
    cell: (row) => format.watts(row.modelErrorWatts),
    sortBy: (row) => row.modelErrorWatts,
  },
  class: { title: "Class", cell: (row) => muted(name(row.class)), sortBy: (row) => row.class },
  age: {
    title: "Data age",
    kind: "number",
    cell: (row, { now }) => format.age(row.updated, now),
    sortBy: (row) => (row.updated ? -Date.parse(row.updated) : Number.MAX_VALUE),
  },
};

/** Their context is `{ most }`. */
export const workload = {
  name: {
    title: "Workload",
    cell: (row) => [
      name(format.workloadName(row.workload)),
      row.workload.kind === "vm" && badge("VM", "", row.workload.type),
    ],
  },
  node: { title: "Node", cell: (row) => nodeLink(row.node) },
  watts: { title: "Power", kind: "number", hint: "Above its node’s idle power", cell: (row) => format.watts(row.watts) },
  bar: { title: "Against the largest", kind: "grow minor", cell: (row, { most }) => bar([["work", row.watts]], most) },
  cpu: { title: "Cores", kind: "number", cell: (row) => format.cores(row.usage?.cpuCores) },
  memory: { title: "Memory", kind: "number", cell: (row) => format.bytes(row.usage?.memoryBytes) },
  energy: { title: "Energy", kind: "number", hint: "Since it was first seen", cell: (row) => format.energy(row.joules) },
  source: { title: "Source", cell: source },
};
