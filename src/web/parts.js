// The small pieces that the views share.

import { h } from "./dom.js";
import * as format from "./format.js";

/** The parts of a power figure, from the bottom of a stack to its top. */
export const POWER_PARTS = [
  { key: "idleWatts", name: "Idle", tone: "idle" },
  { key: "workloadWatts", name: "Workloads", tone: "work" },
  { key: "systemWatts", name: "System", tone: "system" },
];

const SOURCES = {
  metered: "From the node’s own meter",
  modelled: "From a model learned on meters of the same hardware",
  catalog: "From a catalog curve, with no meter behind it",
};

/** A name from the cluster: isolated, so that it cannot reorder its neighbours, and cut if long. */
export const name = (text) => h("bdi", { class: "name", title: text }, text);

export const nodeLink = (node) => h("a", { href: `#/nodes/${encodeURIComponent(node)}` }, name(node));

export const muted = (...children) => h("span", { class: "muted" }, children);

export const badge = (text, tone, title) => h("span", { class: `badge ${tone}`, title }, text);

export function source({ source, scope }) {
  if (!source) return format.UNKNOWN;
  const partial = scope === "cpu" && badge("CPU only", "", "Processors and memory, not the whole machine");
  return [badge(source, source, SOURCES[source]), partial];
}

/** A bar of `[tone, value]` segments, where `full` fills it. The figure stands beside it. */
export function bar(segments, full) {
  const segment = ([tone, value]) =>
    h("i", { class: tone, style: { width: `${full > 0 ? (100 * value) / full : 0}%` } });
  return h("span", { class: "bar", "aria-hidden": "true" }, segments.map(segment));
}

export function card(title, { note, more } = {}, ...children) {
  const link = more && h("a", { href: more.href }, more.text);
  return h(
    "section",
    { class: "card" },
    h("div", { class: "card-head" }, h("h2", {}, title), link),
    note && h("p", { class: "note" }, note),
    children,
  );
}

export const stat = (label, value, detail) =>
  h("div", { class: "stat" }, h("dt", {}, label), h("dd", { class: "value" }, value), h("dd", {}, detail));

export const field = (label, control) => h("label", { class: "field" }, h("span", {}, label), control);

export const empty = (text) => h("p", { class: "empty" }, text);
