// A form that ranks the nodes for a pod. It asks for an explanation, which reserves nothing.

import * as api from "../api.js";
import { h } from "../dom.js";
import { count } from "../format.js";
import { field } from "../parts.js";
import { ranking } from "../ranking.js";
import { PAGE } from "../table.js";

const amount = (name, value) => h("input", { name, value, type: "number", min: 0, step: "any", required: true });

export function score() {
  const [cpu, memory] = [amount("cpu", 2), amount("memory", 4)];
  const owner = h("input", { name: "owner", placeholder: "shop/Deployment/web" });
  const result = h("section", { class: "card", hidden: true });

  async function rank() {
    const requests = { cpuCores: cpu.valueAsNumber, memoryBytes: memory.valueAsNumber * 2 ** 30 };
    const workload = { owner: owner.value.trim(), requests };
    const { scores, demand } = await api.post("score", { workload, allNodes: true, explain: true });
    const cut = scores.length > PAGE && h("p", { class: "note" }, `The best ${PAGE} of ${count(scores.length, "node")}.`);
    return [ranking(scores.slice(0, PAGE), demand), cut];
  }

  async function onsubmit(event) {
    event?.preventDefault();
    const content = await rank().catch((error) => h("p", { class: "warning", role: "alert" }, error.message));
    result.replaceChildren(h("div", {}, content));
    result.hidden = false;
  }

  return {
    title: "Score a pod",
    content: [
      h(
        "form",
        { class: "view-head", onsubmit },
        h("h1", {}, "Score a pod"),
        field("CPU request (cores)", cpu),
        field("Memory request (GiB)", memory),
        field("Owner (optional)", owner),
        h("button", { class: "primary" }, "Rank nodes"),
      ),
      result,
    ],
    async refresh() {
      if (result.hidden) await onsubmit();
    },
  };
}
