// One node: its power curve over its meter's readings, its forecasts, and its workloads.

import * as api from "../api.js";
import { TIME, chart } from "../chart.js";
import * as columns from "../columns.js";
import { fill, h } from "../dom.js";
import * as format from "../format.js";
import { card, name, nodeLink, source, stat } from "../parts.js";
import { PAGE, table } from "../table.js";

const LOAD = { text: format.percent, ticks: () => [0, 0.25, 0.5, 0.75, 1] };
const FORECASTERS = { mlmvn: "Forecast (MLMVN)", recent: "Forecast (recent mean)" };
const NO_FORECAST = { xs: [], series: [] };

function curve({ curve, readings }) {
  const dots = readings.filter(({ load }) => load <= 1).map(({ load, watts }) => [load, watts]);
  const line = { name: "Power curve", tone: "work", values: curve.map(({ watts }) => watts) };
  const series = dots.length ? [{ name: "Meter readings", tone: "idle", dots }, line] : [line];
  return { xs: curve.map(({ load }) => load), series };
}

function outlook({ origin, stepSeconds }, { history, mean, upper, source }) {
  const now = Date.parse(origin);
  const seen = history.slice(Math.max(0, history.findIndex(Number.isFinite)));
  const ahead = (values) => [...seen.map(() => NaN), ...values];
  const margin = upper.map((bound, at) => bound - mean[at]);
  return {
    xs: ahead(mean).map((_, at) => now + (at - seen.length) * stepSeconds * 1000),
    series: [
      { name: "Measured", tone: "ink", values: seen },
      { name: FORECASTERS[source], tone: "work", values: ahead(mean) },
      { name: "95% bound", tone: "bound", dashed: true, base: ahead(mean), values: ahead(margin), readout: ahead(upper) },
    ],
    marker: { at: now, text: "now" },
  };
}

function stats(node, now) {
  const { power, usage, hardware, modelErrorWatts } = node;
  const parts = power && `${format.watts(power.idleWatts)} idle, ${format.watts(power.workloadWatts)} workloads`;
  const memory = `${format.bytes(usage?.memoryBytes)} of ${format.bytes(hardware?.memoryBytes)} memory`;
  const error = Number.isFinite(modelErrorWatts) ? "root mean square, against the meter" : "no meter to compare with";
  return [
    stat("Power", format.watts(power?.watts), parts ?? "no sample yet"),
    stat("CPU load", format.percent(columns.load(node)), memory),
    stat("Model error", format.watts(modelErrorWatts), error),
    stat("Data age", format.age(node.updated, now), node.stale ? h("b", { class: "warning" }, "stale: its score is neutral") : "fresh"),
  ];
}

function facts(node) {
  const { hardware, forecastErrorRatio: ratio } = node;
  const rows = {
    Source: source(node),
    Meter: node.meter,
    Processor: hardware?.cpuModel,
    Threads: hardware?.threads,
    "Instance type": hardware?.instanceType,
    Class: node.class,
    Zone: node.zone,
    Host: node.host && nodeLink(node.host),
    GPUs: node.incomplete && "their power is not known",
    Energy: `${format.energy(node.joules)} since it was first seen`,
    "Forecast error": Number.isFinite(ratio) && `${ratio.toFixed(2)} (squared; repeating the last value gives 1)`,
  };
  return Object.entries(rows).map(([label, value]) => value && [h("dt", {}, label), h("dd", {}, h("bdi", {}, value))]);
}

export function node(nodeName) {
  const { node: _, ...shown } = columns.workload;
  const [figures, about] = [h("dl", { class: "stats" }), h("dl", { class: "facts" })];
  const power = chart("Power over CPU load", { xAxis: LOAD, yText: format.watts, nothing: "No curve yet." });
  const [cpu, memory] = ["CPU load", "Memory use"].map((label) =>
    chart(`${label} and its forecast`, { xAxis: TIME, yText: format.percent, nothing: "No forecast yet." }),
  );
  const workloads = table("Workloads", Object.values(shown), { nothing: "No workload is measured here." });
  const all = { href: `#/workloads/${encodeURIComponent(nodeName)}`, text: "See all" };

  return {
    title: nodeName,
    content: [
      h("div", { class: "view-head" }, h("h1", {}, name(nodeName))),
      figures,
      h("div", { class: "split" }, card("Power over CPU load", {}, power.element), card("About", {}, about)),
      h("div", { class: "split" }, card("CPU load", {}, cpu.element), card("Memory use", {}, memory.element)),
      card("Workloads", { more: all }, workloads.element),
    ],
    async refresh(fleet) {
      const path = `nodes/${encodeURIComponent(nodeName)}`;
      const noneYet = (error) => (error.status === 404 ? {} : Promise.reject(error));
      const [detail, forecast, top] = await Promise.all([
        api.get(path),
        api.get(`${path}/forecast`).catch(noneYet),
        api.get("workloads", { node: nodeName, limit: PAGE }),
      ]);
      fill(figures, stats(detail.node, fleet.now));
      fill(about, facts(detail.node));
      power.show(curve(detail));
      cpu.show(forecast.cpu ? outlook(forecast, forecast.cpu) : NO_FORECAST);
      memory.show(forecast.memory ? outlook(forecast, forecast.memory) : NO_FORECAST);
      workloads.show(top.workloads, { most: top.workloads[0]?.watts });
    },
  };
}
