// Shows the view that the address names, and keeps it up to date.
//
// A view is a function of its argument and of `reload`. It returns `{ title, content, refresh }`,
// and `refresh(fleet)` fetches whatever else it shows.

import * as api from "./api.js";
import { fill, h } from "./dom.js";
import { decisions } from "./views/decisions.js";
import { node } from "./views/node.js";
import { nodes } from "./views/nodes.js";
import { overview } from "./views/overview.js";
import { score } from "./views/score.js";
import { signIn } from "./views/sign-in.js";
import { workloads } from "./views/workloads.js";

const VIEWS = new Map([
  ["", overview],
  ["nodes", (name) => (name ? node(name) : nodes())],
  ["workloads", workloads],
  ["decisions", decisions],
  ["score", score],
]);

// A list of 5,000 nodes runs to megabytes, so large fleets are asked less often.
const interval = (fleet) => (fleet?.nodes > 500 ? 30_000 : 5000);

const [main, notices, footer, pause] = ["main", "#notices", "footer", "#pause"].map((s) => document.querySelector(s));
let view, fleet, timer;
let paused = false;

function mount(next) {
  view = next;
  document.title = `${view.title} · wattsched`;
  main.replaceChildren(h("div", { class: "view" }, view.content));
  view.focus?.focus();
}

function decoded(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

function route() {
  const [, asked, argument = ""] = location.hash.split("/");
  const section = VIEWS.has(asked) ? asked : "";
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.hash === `#/${section}` ? "page" : null;
  }
  mount(VIEWS.get(section)(decoded(argument), reload));
  main.ariaBusy = true;
  reload();
}

// A view's refreshes run one after the other, so that a slow answer never overwrites a newer one.
function reload() {
  const shown = view;
  if (shown.refresh) shown.queue = (shown.queue ?? Promise.resolve()).then(() => refresh(shown));
}

async function refresh(shown) {
  let failure;
  try {
    fleet = await api.get("fleet");
    await shown.refresh(fleet);
  } catch (error) {
    failure = error;
  }
  if (shown !== view) return;
  main.ariaBusy = null;
  clearTimeout(timer);
  if (failure?.needsToken) {
    const refusal = api.token.get() && failure.message;
    api.token.forget();
    fleet = failure = undefined;
    mount(signIn(refusal, route));
  } else {
    timer = setTimeout(poll, interval(fleet));
  }
  frame(failure);
}

function poll() {
  if (!paused && !document.hidden) reload();
}

function frame(failure) {
  const notice = (tone, title, text) => h("p", { class: `notice ${tone}` }, h("b", {}, title), " ", text);
  fill(
    notices,
    failure && notice("failure", failure.status === 404 ? "Not found." : "Not up to date.", failure.message),
    fleet?.generated && notice("", "Demo.", "This fleet is generated: none of its nodes, workloads or readings is real."),
    fleet?.neutral && notice("caution", "Scoring is switched off.", "Every node gets the neutral score."),
  );
  main.classList.toggle("outdated", Boolean(failure));
  pause.hidden = !view.refresh;
  pause.classList.toggle("failing", Boolean(failure));
  const signOut = () => {
    api.token.forget();
    route();
  };
  fill(
    footer,
    fleet && `wattsched ${fleet.version}${fleet.leader ? "" : " · this replica is not the leader"}`,
    api.token.get() && h("button", { type: "button", onclick: signOut }, "Sign out"),
  );
}

pause.addEventListener("click", () => {
  paused = !paused;
  pause.textContent = paused ? "Paused" : "Live";
  pause.classList.toggle("paused", paused);
  poll();
});
document.addEventListener("visibilitychange", poll);
addEventListener("hashchange", () => {
  route();
  main.focus({ preventScroll: true });
  scrollTo(0, 0);
});
route();
