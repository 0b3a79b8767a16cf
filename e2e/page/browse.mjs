// Runs one scenario in Chromium. Any script error, policy violation or outside request fails it.

import assert from "node:assert/strict";
import { createRequire } from "node:module";

import * as scenarios from "./scenarios.mjs";

const [scenario, server, work] = process.argv.slice(2);
const require = createRequire(`${process.env.PAGE_LIBRARIES}/`);
const browser = await require("playwright-core").chromium.launch({
  executablePath: process.env.CHROMIUM,
  args: ["--disable-gpu", "--disable-quic"],
});
const page = await browser.newPage({ viewport: { width: 1280, height: 800 } });
const faults = [];
page.on("pageerror", (error) => faults.push(error.stack));
page.on("dialog", (dialog) => faults.push(`a dialog: ${dialog.message()}`));
page.on("request", (request) => request.url().startsWith(`${server}/`) || faults.push(request.url()));
page.on("console", (message) => {
  // Refused calls are what some scenarios are about; a missing script would fail every one.
  if (message.type() === "error" && !message.text().startsWith("Failed to load resource")) faults.push(message.text());
});

const tools = {
  page,
  work,
  /** A GET, or with a body a POST. */
  async api(path, body) {
    const response = await fetch(`${server}/v1/${path}`, body && { method: "POST", body: JSON.stringify(body) });
    assert.ok(response.ok, await response.clone().text());
    return response.json();
  },
  /** Loads a view afresh, and waits for its figures. */
  async open(view) {
    await page.goto("about:blank");
    await page.goto(`${server}/#/${view}`);
    await page.waitForSelector("main:not([aria-busy]) .view");
  },
  /** Also fails if anything sticks out of the window. */
  async screenshot(name) {
    await page.screenshot({ path: `${work}/${name.replaceAll("/", "-")}.png`, fullPage: true });
    assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), `${name} overflows`);
  },
  async assertAccessible(name) {
    await page.evaluate(require("axe-core").source);
    const { violations } = await page.evaluate(() => axe.run({ preload: false, resultTypes: ["violations"] }));
    const found = violations.map(({ id, nodes }) => `${id}: ${nodes[0].html} ${nodes[0].failureSummary}`);
    assert.deepEqual(found, [], `${name}: ${found}`);
  },
};

try {
  await scenarios[scenario](tools);
} finally {
  await browser.close();
  assert.deepEqual(faults, []);
}
