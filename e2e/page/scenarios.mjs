// What a user does on the page, and what they must see. browse.mjs supplies the tools.

import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";

const WIDE = { width: 1280, height: 800 };
const NARROW = { width: 360, height: 740 };

const column = (page, table, at) => page.locator(`table[aria-label="${table}"] td:nth-child(${at})`).allInnerTexts();
const sees = (page, text) => page.getByText(text).first().waitFor();
const stat = (page, label) => page.locator(".stat", { has: page.getByText(label, { exact: true }) }).locator(".value");
const nextUpdate = (page) => page.evaluate(() => document.dispatchEvent(new Event("visibilitychange")));

const sample = (node, watts, workloads = []) => ({
  node,
  end: new Date().toISOString(),
  seconds: 10,
  hardware: { threads: 16, memoryBytes: 64e9 },
  usage: { cpuCores: 4, memoryBytes: 8e9 },
  watts,
  workloads,
});

export async function overview({ page, open }) {
  const answer = page.waitForResponse("**/v1/fleet");
  await open("");
  await page.getByRole("button", { name: "Live" }).click();
  const fleet = await (await answer).json();
  await sees(page, "This fleet is generated");
  assert.equal(await stat(page, "Nodes").innerText(), String(fleet.nodes));
  const [figure, unit] = (await stat(page, "Fleet power").innerText()).split(/\s/);
  const shown = figure * { W: 1, kW: 1000 }[unit];
  assert.ok(Math.abs(shown / fleet.power.watts - 1) < 0.05, `${shown} for ${fleet.power.watts}`);
  assert.equal(await page.locator(".area[d^=M]").count(), 3);
  assert.equal((await column(page, "Workloads", 1)).length, 6);
  await sees(page, `${fleet.shadow.placements} workloads that others did`);
  await page.locator(".decision summary").first().click();
  await page.getByRole("table", { name: "Ranking" }).waitFor();
}

export async function node({ page, api, open }) {
  const { name } = (await api("nodes")).nodes.find((node) => node.source === "metered");
  await open("nodes");
  await page.getByRole("link", { name }).click();
  await page.locator(".dot").first().waitFor();
  assert.equal(await page.locator(".area.bound[d^=M]").count(), 2);
  assert.doesNotMatch(await page.locator("main").innerHTML(), /NaN|undefined/);
  await open("nodes/no-such-node");
  await sees(page, "Not found.");
}

export async function score({ page, open }) {
  await open("score");
  await page.getByLabel("CPU request").fill("0.5");
  const answer = page.waitForResponse("**/v1/score");
  await page.keyboard.press("Enter");
  const asked = (await answer).request().postDataJSON();
  assert.deepEqual([asked.explain, asked.workload.requests], [true, { cpuCores: 0.5, memoryBytes: 4 * 2 ** 30 }]);
  const { scores, demand } = await (await answer).json();
  await sees(page, `use ${demand.cpuCores.toFixed(2)} cores`);
  assert.deepEqual(await column(page, "Ranking", 1), scores.map(({ node }) => node));
  await page.getByLabel("CPU request").fill("4000");
  await page.keyboard.press("Enter");
  await sees(page, "No schedulable node has room");
}

export async function keyboard({ page, open }) {
  const focused = () => page.evaluate(() => document.activeElement.ariaLabel ?? document.activeElement.textContent);
  async function tabTo(pattern) {
    for (let presses = 0; presses < 50; presses += 1) {
      await page.keyboard.press("Tab");
      if (pattern.test(await focused())) return;
    }
    assert.fail(`Tab never reaches ${pattern}`);
  }
  await open("");
  await tabTo(/^Fleet power over time/);
  await page.keyboard.press("ArrowLeft");
  assert.match(await page.locator(".tip").innerText(), /Total.*System.*Workloads.*Idle/s);

  await open("nodes");
  await tabTo(/^node-02$/);
  const row = await page.evaluateHandle(() => document.activeElement);
  await page.waitForFunction((row) => !row.isConnected, row);
  assert.equal(await focused(), "node-02");
  await page.keyboard.press("Enter");
  await page.getByRole("heading", { name: "node-02" }).waitFor();
}

export async function looks({ page, open, screenshot, assertAccessible }) {
  for (const view of ["", "nodes", "nodes/node-01", "workloads", "decisions", "score"]) {
    await open(view);
    if (view === "decisions") await page.locator(".decision summary").first().click();
    for (const [colorScheme, size] of [["light", WIDE], ["dark", NARROW]]) {
      await page.emulateMedia({ colorScheme });
      await page.setViewportSize(size);
      await screenshot(`${view || "overview"}-${colorScheme}`);
      await assertAccessible(`${view} in ${colorScheme}`);
    }
  }
}

export async function outage({ page, open }) {
  await open("");
  await page.route("**/v1/**", (route) => route.abort());
  await nextUpdate(page);
  await sees(page, "The server does not answer.");
  await page.unrouteAll();
  await page.getByText("Not up to date.").waitFor({ state: "detached" });
}

export async function empty({ page, open, screenshot }) {
  await open("");
  await sees(page, "No node has reported yet.");
  assert.doesNotMatch(await page.locator("body").innerText(), /NaN|undefined|generated/);
  await screenshot("empty");
}

export async function hostile({ page, api, open, screenshot }) {
  const names = ["<img src=x onerror=alert(1)>", "\"'><script>alert(1)</script>", "a/b?c#d%", "\u202eevil", "x".repeat(253)];
  const vm = (name, at) => ({
    id: `vm-${at}`,
    usage: { cpuCores: 2 },
    description: { id: `vm-${at}`, name, namespace: name, owner: name, type: name, kind: "vm" },
  });
  const samples = names.map((name, at) => ({ ...sample(name, 200, [vm(name, at)]), meter: name }));
  assert.equal((await api("samples", { samples })).accepted, names.length);
  await api("score", { workload: { id: "new", name: names[0], namespace: names[1] }, nodes: names });

  await open("nodes");
  assert.deepEqual((await column(page, "Nodes", 1)).sort(), names.toSorted());
  for (const name of names) {
    await page.getByRole("link", { name }).click();
    await page.locator(".facts dd").first().waitFor();
    assert.equal(await page.locator("h1").innerText(), name);
    assert.deepEqual(await page.locator("td .name").allInnerTexts(), [`${name}/${name}`]);
    await page.goBack();
  }
  for (const view of ["", "nodes", `nodes/${names.at(-1)}`, "workloads", "decisions", "score"]) {
    await open(view);
    if (view === "decisions") await page.locator(".decision summary").click();
    assert.equal(await page.locator("main img, main script").count(), 0);
    for (const size of [NARROW, WIDE]) {
      await page.setViewportSize(size);
      await screenshot(`hostile-${view.slice(0, 9)}-${size.width}`);
    }
  }
}

export async function large({ page, api, open, screenshot }) {
  const pod = (at) => ({ id: `pod-${at}`, usage: { cpuCores: 2 } });
  const samples = Array.from({ length: 5000 }, (_, at) => sample(`node-${at + 1}`, 100 + at / 50, [pod(at)]));
  for (let at = 0; at < samples.length; at += 500) {
    assert.equal((await api("samples", { samples: samples.slice(at, at + 500) })).accepted, 500);
  }
  await open("");
  assert.equal(await stat(page, "Nodes").innerText(), "5,000");
  await screenshot("large-overview");

  await open("nodes");
  assert.ok((await page.locator("*").count()) < 2000);
  await page.getByRole("button", { name: "Next" }).click();
  await sees(page, "51–100 of 5,000");
  assert.equal((await column(page, "Nodes", 1))[0], "node-51");
  await page.getByRole("button", { name: "Power" }).click();
  assert.equal((await column(page, "Nodes", 1))[0], "node-5000");
  await screenshot("large-nodes");
  await page.getByLabel("Search").fill("NODE-4321");
  assert.deepEqual(await column(page, "Nodes", 1), ["node-4321"]);

  await open("workloads");
  await page.getByRole("button", { name: "Next" }).click();
  await sees(page, "51–100 of 5,000");
  await page.getByLabel("Node", { exact: true }).fill("node-7");
  await page.keyboard.press("Enter");
  await page.getByRole("button", { name: "Next" }).waitFor({ state: "hidden" });
  assert.deepEqual(await column(page, "Workloads", 2), ["node-7"]);
}

export async function token({ page, work, open, screenshot, assertAccessible }) {
  async function signIn(token) {
    await page.getByLabel("Token").fill(token);
    await page.keyboard.press("Enter");
  }
  await open("nodes");
  await signIn("not-the-token-of-anyone");
  await sees(page, "That token was refused");
  await screenshot("sign-in");
  await assertAccessible("sign-in");
  await signIn((await readFile(`${work}/token`, "utf8")).trim());
  await sees(page, "No such node has reported.");
  await page.getByRole("button", { name: "Sign out" }).click();
  await page.getByLabel("Token").waitFor();
  assert.equal(await page.evaluate(() => sessionStorage.length + localStorage.length), 0);
}
