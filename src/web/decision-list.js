// Placements, each of which opens to show its ranking.

import { fill, h } from "./dom.js";
import * as format from "./format.js";
import { badge, empty, muted, name } from "./parts.js";
import { ranking } from "./ranking.js";

function verdict({ ranking: [best], node, wattsDifference }) {
  if (!best) return "no candidates";
  if (!node) return ["best is ", name(best.node), `: ${best.reason}`];
  if (best.node === node || !best.source) return best.reason;
  const sign = wattsDifference < 0 ? "less" : "more";
  const difference = Number.isFinite(wattsDifference) && `, ${format.watts(Math.abs(wattsDifference))} ${sign} here`;
  return ["best was ", name(best.node), difference];
}

function entry(decision, now) {
  const { workload, node, shadow, time } = decision;
  const body = h("div", { class: "decision-body" });
  const summary = h(
    "summary",
    {},
    h("span", { class: "what" }, name(format.workloadName(workload))),
    h("span", { class: "where" }, muted("→\u00a0"), node ? name(node) : muted("not landed yet")),
    h("span", { class: "why muted" }, shadow && badge("shadow", "", "Placed by someone else"), verdict(decision)),
    h("time", { class: "muted", datetime: time, title: time }, `${format.age(time, now)} ago`),
  );
  const ontoggle = () => fill(body, ranking(decision.ranking, decision.demand, node));
  return h("details", { class: "decision", ontoggle }, summary, body);
}

export function decisionList() {
  const element = h("div", { class: "decisions" });
  return {
    element,
    /** The list holds still while an entry is open, unless the reader asked for another one. */
    show(decisions, now, { asked } = {}) {
      if (!asked && element.querySelector("details[open]")) return;
      const entries = decisions.map((decision) => entry(decision, now));
      fill(element, entries.length ? entries : empty("This replica has seen no such placement."));
    },
  };
}
