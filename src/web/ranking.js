// A ranking of nodes with the terms of each score, for decisions and for the form.

import { h } from "./dom.js";
import * as format from "./format.js";
import { badge, bar, nodeLink, source } from "./parts.js";
import { table } from "./table.js";

const DEMAND_SOURCES = {
  owner: "learned from its owner’s replicas",
  request: "going by its requests",
  default: "a default, since it requests nothing",
};

const priced = (text) => (row) => (row.source ? text(row) : format.UNKNOWN);
const term = (title, hint, price) => ({
  title,
  hint,
  kind: "number muted",
  cell: ({ terms }) => format.watts(terms && price(terms)),
});

const COLUMNS = [
  { title: "Node", cell: (row, chosen) => [nodeLink(row.node), row.node === chosen && badge("went here", "metered")] },
  {
    title: "Score",
    kind: "score",
    // Rounded down, so that only the best node shows 100.
    cell: (row) => [h("span", {}, Math.floor(row.score)), bar([[row.source ? "work" : "idle", row.score]], 100)],
  },
  { title: "Reason", cell: (row) => row.reason },
  {
    title: "Adds",
    kind: "number",
    hint: "At the wall, as a mean over the next three hours",
    cell: priced((row) => format.watts(row.addedWatts)),
  },
  {
    title: "Load",
    kind: "number",
    hint: "The node’s forecast CPU load without the workload",
    cell: priced((row) => format.percent(row.forecastLoad)),
  },
  term("Energy", "Its share of the node’s power once the node has filled up", (t) => t.energyWatts),
  term("Packing", "For leaving a fuller node unfilled, or keeping an empty one on", (t) => t.packingWatts + t.wakeWatts),
  term("Risk", "For too little CPU or memory headroom", (t) => t.cpuRiskWatts + t.memoryRiskWatts),
  term("Spread", "For putting all replicas on one node or in one zone", (t) => t.spreadWatts),
  { title: "Curve", cell: source },
];

/** `chosen` is the node that the workload went to, if any. */
export function ranking(scores, demand, chosen) {
  const nodes = table("Ranking", COLUMNS, { nothing: "No schedulable node has room for these requests." });
  nodes.show(scores, chosen);
  const expected =
    demand &&
    `Expected to use ${format.cores(demand.cpuCores)} cores (${format.cores(demand.peakCpuCores)} at its peak) ` +
      `and ${format.bytes(demand.memoryBytes)}, ${DEMAND_SOURCES[demand.source]}.`;
  return [expected && h("p", { class: "note" }, expected), nodes.element];
}
