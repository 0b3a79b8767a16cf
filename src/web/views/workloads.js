// Every pod and VM, the largest first. There can be 150,000, so the server filters and pages them.

import * as api from "../api.js";
import * as columns from "../columns.js";
import { h } from "../dom.js";
import { field } from "../parts.js";
import { PAGE, pager, table } from "../table.js";

export function workloads(nodeName, reload) {
  const onchange = () => {
    pages.offset = 0;
    reload();
  };
  const namespace = h("input", { type: "search", placeholder: "All", onchange });
  const node = h("input", { type: "search", placeholder: "All", value: nodeName, onchange });
  const option = ([value, text]) => h("option", { value }, text);
  const kind = h("select", { onchange }, Object.entries({ "": "All", pod: "Pods", vm: "VMs" }).map(option));
  const list = table("Workloads", Object.values(columns.workload), { nothing: "No such workload has been measured." });
  const pages = pager(reload);
  let most;

  return {
    title: "Workloads",
    content: [
      h(
        "div",
        { class: "view-head" },
        h("h1", {}, "Workloads"),
        field("Namespace or project", namespace),
        field("Node", node),
        field("Kind", kind),
      ),
      h("section", { class: "card" }, list.element, pages.element),
    ],
    async refresh() {
      const filter = { namespace: namespace.value.trim(), node: node.value.trim(), kind: kind.value };
      const { offset } = pages;
      const { workloads, total } = await api.get("workloads", { ...filter, limit: PAGE, offset });
      if (offset === 0) most = workloads[0]?.watts;
      pages.show(total);
      list.show(workloads, { most });
    },
  };
}
