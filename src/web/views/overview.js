// The fleet at a glance.

import * as api from "../api.js";
import { TIME, chart } from "../chart.js";
import * as columns from "../columns.js";
import { decisionList } from "../decision-list.js";
import { fill, h } from "../dom.js";
import * as format from "../format.js";
import { POWER_PARTS, card, nodeLink, stat } from "../parts.js";
import { table } from "../table.js";

const ROWS = 6;
const NAMED = 3;
// The timeline has a point a minute. Several missing in a row are a gap, not a slope.
const GAP_MS = 15 * 60_000;

function stack(timeline) {
  const points = timeline.flatMap(({ time, power }, at) => {
    const x = Date.parse(time);
    const before = at ? Date.parse(timeline[at - 1].time) : x;
    return x - before > GAP_MS ? [{ x: (x + before) / 2 }, { x, power }] : [{ x, power }];
  });
  let top = points.map(() => 0);
  const series = POWER_PARTS.map(({ key, name, tone }) => {
    const [base, values] = [top, points.map(({ power }) => power?.[key])];
    top = base.map((height, at) => height + values[at]);
    return { name, tone, base, values };
  });
  return { xs: points.map(({ x }) => x), series: [...series, { name: "Total", readout: top }] };
}

function provenance(nodes) {
  const counted = (source) => {
    const { length } = nodes.filter((node) => !node.stale && node.source === source);
    return length ? `${format.whole(length)} ${source}` : [];
  };
  return ["metered", "modelled", "catalog"].flatMap(counted).join(", ");
}

function stats(fleet, nodes) {
  const { power, lastScored, now } = fleet;
  const partial = nodes.filter((node) => !node.stale && node.scope === "cpu").length;
  const scope = partial ? `CPU only on ${format.count(partial, "node")}` : "at the wall";
  const idle = power?.watts ? `${format.percent(power.idleWatts / power.watts)} of it idle · ${scope}` : "no fresh data";
  const stale = fleet.staleNodes > 0 && h("b", { class: "warning" }, `${format.whole(fleet.staleNodes)} stale `);
  return [
    stat("Fleet power", format.watts(power?.watts), idle),
    stat("Workloads", format.whole(fleet.workloads), `drawing ${format.watts(power?.workloadWatts ?? 0)} above idle`),
    stat("Nodes", format.whole(fleet.nodes), [stale, provenance(nodes)]),
    lastScored
      ? stat("Last scored", `${format.age(lastScored, now)} ago`, "when a scheduler last asked this replica")
      : stat("Last scored", "Never", "no scheduler has asked this replica"),
  ];
}

function shadowFindings({ placements, agreed, wattsDifference } = { placements: 0 }) {
  if (!placements) return h("p", { class: "note" }, "Nothing has been placed without asking wattsched.");
  const [size, sign] = [format.watts(Math.abs(wattsDifference)), wattsDifference < 0 ? "more" : "less"];
  return [
    h("p", { class: "finding" }, `${size} ${sign}`),
    h(
      "p",
      { class: "note" },
      `by estimate, had wattsched placed the ${format.count(placements, "workload")} that others did. ` +
        `It agreed with ${format.whole(agreed)} of their choices.`,
    ),
  ];
}

function drainFindings({ nodes, savedWatts }) {
  if (!nodes.length) return h("p", { class: "note" }, "No node’s workloads would all fit elsewhere.");
  const links = nodes.slice(0, NAMED).map(({ node }, at) => [at > 0 && ", ", nodeLink(node)]);
  const rest = nodes.length > NAMED && ` and ${format.whole(nodes.length - NAMED)} more`;
  return [
    h("p", { class: "finding" }, `${format.watts(savedWatts)} less`),
    h("p", { class: "note" }, "by estimate, if you drained and switched off ", links, rest, "."),
  ];
}

export function overview() {
  const { node, workload } = columns;
  const figures = h("dl", { class: "stats" });
  const power = chart("Fleet power over time", {
    xAxis: TIME,
    yText: format.watts,
    nothing: "The chart needs a minute of data.",
    tall: true,
  });
  const nodes = table("Nodes", [node.name, node.watts, node.bar, node.load, node.source], {
    nothing: "No node has reported yet.",
  });
  const workloads = table("Workloads", [workload.name, workload.watts, workload.bar, workload.source], {
    nothing: "No workload has been measured yet.",
  });
  const [decisions, shadow, drainable] = [decisionList(), h("div"), h("div")];
  const all = (href) => ({ more: { href, text: "See all" } });

  return {
    title: "Overview",
    content: [
      h("h1", { class: "unseen" }, "Overview"),
      figures,
      h(
        "div",
        { class: "split wide-left" },
        card("Power over time", {}, power.element),
        h("div", { class: "stacked" }, card("Shadow mode", {}, shadow), card("Drainable nodes", {}, drainable)),
      ),
      h(
        "div",
        { class: "split" },
        card("Top nodes", all("#/nodes"), nodes.element),
        card("Top workloads", all("#/workloads"), workloads.element),
      ),
      card("Recent decisions", all("#/decisions"), decisions.element),
    ],
    async refresh(fleet) {
      const [listed, top, recent, spare] = await Promise.all([
        api.get("nodes"),
        api.get("workloads", { limit: ROWS }),
        api.get("decisions", { limit: ROWS }),
        api.get("drainable"),
      ]);
      const fresh = listed.nodes.filter((row) => row.power && !row.stale);
      const largest = fresh.sort((a, b) => b.power.watts - a.power.watts).slice(0, ROWS);
      fill(figures, stats(fleet, listed.nodes));
      power.show(stack(fleet.timeline));
      nodes.show(largest, { most: largest[0]?.power.watts });
      workloads.show(top.workloads, { most: top.workloads[0]?.watts });
      decisions.show(recent.decisions, fleet.now);
      fill(shadow, shadowFindings(fleet.shadow));
      fill(drainable, drainFindings(spare));
    },
  };
}
