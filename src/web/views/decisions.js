// The placements that this replica remembers.

import * as api from "../api.js";
import { decisionList } from "../decision-list.js";
import { h } from "../dom.js";
import { field } from "../parts.js";

export function decisions(_, reload) {
  let asked = false;
  const onchange = () => {
    asked = true;
    reload();
  };
  const [namespace, name] = [0, 1].map(() => h("input", { type: "search", placeholder: "All", onchange }));
  const list = decisionList();
  const note = "The latest 100 that match. Open one for its ranking; the list holds still meanwhile.";

  return {
    title: "Decisions",
    content: [
      h("div", { class: "view-head" }, h("h1", {}, "Decisions"), field("Namespace or project", namespace), field("Name", name)),
      h("section", { class: "card" }, h("p", { class: "note" }, note), list.element),
    ],
    async refresh(fleet) {
      const options = { asked };
      asked = false;
      const found = await api.get("decisions", { namespace: namespace.value.trim(), name: name.value.trim(), limit: 100 });
      list.show(found.decisions, fleet.now, options);
    },
  };
}
