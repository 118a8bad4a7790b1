// Run by tests/tests/page/browser.rs, which makes the set-up that these tests expect.
import assert from "node:assert/strict";
import { renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { launch, setting, visit } from "./chromium.mjs";

const MARKUP = setting("MARKUP");
const browser = await launch();
after(() => browser.close());

const pageTest = (name, use, options = {}) =>
  test(name, () =>
    visit(browser, options, async (page) => {
      await page.goto("/");
      await page.locator("#identity-core").waitFor();
      await use(page);
    }),
  );

const shows = (page, selector, text) => page.locator(selector).getByText(text).first().waitFor();
const gone = (page, selector) => page.locator(selector).waitFor({ state: "detached" });
const texts = (page, selector) => page.locator(selector).allTextContents();
const focused = (page) =>
  page.evaluate(() => document.activeElement.id || document.activeElement.name);
const style = (page, selector, property) =>
  page.locator(selector).evaluate((element, name) => getComputedStyle(element)[name], property);

function moveIn(path, text) {
  const incoming = join(setting("SET_UP"), ".incoming");
  writeFileSync(incoming, text);
  renameSync(incoming, join(setting("SET_UP"), path));
}

pageTest("it shows the server's prompt, boundary and costs", async (page) => {
  const answer = await page.request.post("/api/preview", { data: { model: "gpt-5.4" } });
  const { render, costs } = await answer.json();
  assert.equal((await texts(page, ".section:has(~ #boundary) pre")).join("\n\n"), render.stable);
  assert.equal((await texts(page, "#boundary ~ .section pre")).join("\n\n"), render.dynamic);
  assert.deepEqual(
    await texts(page, ".section .source"),
    render.sections.map(({ source }) => source),
  );
  assert.deepEqual(
    await texts(page, ".section .figure"),
    costs.sections.map(({ tokens }) => `${tokens} tokens`),
  );
  await shows(page, "#stable-total", costs.totals.stable.tokens.toLocaleString("en-US"));
  await shows(page, "#overview", costs.tokenizer);

  const sources = ["identity-core", "stable_prefix-plugin-markup", "project_context-file-SOUL.md"];
  const colours = sources.map((id) => style(page, `[id="${id}"] .source`, "color"));
  assert.equal(new Set(await Promise.all(colours)).size, sources.length);
});

pageTest("markup in a plugin or a file stays text", async (page) => {
  assert.deepEqual(await texts(page, "#stable_prefix-plugin-markup pre"), [MARKUP]);
  await shows(page, "#plugin-markup", MARKUP);
  await shows(page, '[id="project_context-file-SOUL.md"]', MARKUP);
  await page.getByLabel("Show changes").check();
  assert.deepEqual(await texts(page, "#execution_bias-plugin-markup ins"), [MARKUP]);
  await page.getByLabel("Model").fill(MARKUP);
  await shows(page, "#plugin-markup .problem", "<script>");

  assert.equal(await page.locator("body :is(script, img)").count(), 0);
  assert.equal(await page.evaluate(() => window.ran), undefined);
});

pageTest("it shows what an overlay took out of the core text", async (page) => {
  const answer = await page.request.post("/api/render", { data: { model: "no-overlay" } });
  const core = (await answer.json()).sections.find(({ id }) => id === "execution_bias");
  await page.getByLabel("Show changes").check();
  const lines = await texts(page, "#execution_bias-plugin-markup .diff > :not(ins)");
  assert.equal(lines.join("\n"), core.text);
});

pageTest("it shows failures, hints, and cut and blocked files", async (page) => {
  await shows(page, "#plugin-trapping .badge", "failed");
  await shows(page, "#plugin-trapping", /Failed calls: \S+ × \d/);
  await shows(page, "#plugin-mimo-overlay", "matches none of mimo-*");
  await shows(page, "#diagnostics li:has-text('file-cut')", "Hint: shorten the file");
  await shows(page, "#files li:has-text('AGENTS.md') .badge", "cut");
  await shows(page, "#files li:has-text('USER.md') .badge", "blocked");
});

pageTest("the form changes the prompt, and the address keeps it", async (page) => {
  assert.equal(await page.locator("#models [value=team-main]").count(), 1);
  await page.getByLabel("Model").fill("mimo-v2-pro");
  await shows(page, "#plugin-mimo-overlay .badge", "applied");
  await gone(page, "#stable_prefix-plugin-markup");

  await page.locator("#interaction_style-plugin-personality").waitFor();
  await page.getByRole("radio", { name: "off" }).check();
  await gone(page, "#interaction_style-plugin-personality");

  await page.getByRole("button", { name: "Agent, tools and turn" }).click();
  await page.getByLabel("Date").fill("2026-04-06");
  await shows(page, "#dynamic_suffix-plugin-mimo-overlay", "2026-04-06");

  const before = await texts(page, ".section");
  await page.reload();
  await page.locator("#identity-core").waitFor();
  assert.deepEqual(await texts(page, ".section"), before);
});

pageTest("a refused request says why, until it is put right", async (page) => {
  await page.getByLabel("Model").fill("");
  await shows(page, "#failure", "give a model id");
  await page.getByLabel("Model").fill("gpt-5.4");
  await gone(page, "#failure > *");
});

pageTest("it works by keyboard", async (page) => {
  const stops = [];
  for (const _ of Array(9)) {
    await page.keyboard.press("Tab");
    stops.push(await focused(page));
  }
  const ofForm = ["model", "provider", "mode", "personality", "more"];
  assert.deepEqual(stops, ["theme", ...ofForm, "skip", "to-identity-core", "changes"]);

  await page.keyboard.press("Space");
  await page.locator("#execution_bias-plugin-markup .diff").waitFor();
  for (const key of ["Shift+Tab", "ArrowDown", "Enter"]) await page.keyboard.press(key);
  assert.equal(await focused(page), "stable_prefix-plugin-markup");

  await page.getByRole("radio", { name: "full" }).press("ArrowLeft");
  await gone(page, "#safety-core");
  assert.equal(await page.locator(".section").count(), 1);
});

pageTest(
  "the theme follows the system until it is toggled",
  async (page) => {
    const background = () => style(page, "body", "backgroundColor");
    const dark = await background();
    await page.emulateMedia({ colorScheme: "light" });
    const light = await background();
    const red = (colour) => Number(colour.match(/\d+/)[0]);
    assert.ok(red(dark) < 50 && red(light) > 200, `${dark} and ${light}`);

    await page.getByRole("button", { name: "Dark theme" }).click();
    assert.equal(await background(), dark);
    await page.reload();
    assert.equal(await background(), dark);
    await page.getByRole("button", { name: "Light theme" }).click();
    assert.equal(await background(), light);
  },
  { colorScheme: "dark" },
);

pageTest(
  "it fits a phone",
  async (page) => {
    await page.getByRole("button", { name: "Agent, tools and turn" }).click();
    await page.locator("#plugin-markup summary").click();
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360);
  },
  { viewport: { width: 360, height: 740 } },
);

pageTest("it follows reloads, and keeps focus and scroll", async (page) => {
  const summary = page.locator("#plugin-personality summary");
  await summary.press("Enter");
  await page.evaluate(() => document.getElementById("safety-core").scrollIntoView());
  const place = async () => Math.round((await page.locator("#safety-core").boundingBox()).y);
  const before = await place();
  assert.ok((await page.evaluate(() => window.scrollY)) > 0);

  moveIn("plugins/added.md", "+++\n+++\nFirst wording.\n");
  await shows(page, "#stable_prefix-plugin-added", "First wording.");
  moveIn("plugins/added.md", "+++\n+++\nSecond wording.\n");
  await shows(page, "#stable_prefix-plugin-added", "Second wording.");
  await shows(page, "#plugin-added .badge", "applied");

  assert.ok(Math.abs((await place()) - before) <= 1, "what was being read has not moved");
  assert.ok(await summary.evaluate((element) => element === document.activeElement));
  assert.ok(await page.locator("#plugin-personality dl").isVisible());

  rmSync(join(setting("SET_UP"), "plugins/added.md"));
  await gone(page, "#plugin-added");
});

pageTest("it says when the server is away, and comes back with it", async (page) => {
  await page.route("**/api/*", (route) => route.abort());
  await page.getByLabel("Model").fill("mimo-v2-pro");
  await shows(page, "#connection", "No answer");
  await page.unroute("**/api/*");
  await shows(page, "#connection", "Live");
  await shows(page, "#plugin-mimo-overlay .badge", "applied");
});

pageTest("the provider cache shows only behind a gateway", async (page) => {
  await shows(page, "#connection", "Live");
  assert.equal(await page.locator("#cache").count(), 0);

  const json = {
    gateway: true,
    requests: 12,
    "input-tokens": 40_000,
    "cached-tokens": 30_000,
    "written-tokens": 2500,
    "hit-rate": null,
    conversations: 3,
    breaks: [
      { time: 1_775_000_000, model: "gpt-5.4", cause: "a clock", place: MARKUP, fix: "drop it" },
    ],
  };
  await page.route("**/api/cache", (route) => route.fulfill({ json }));
  await page.reload();
  for (const text of [
    "no usage",
    "12 in 3 conversations",
    "30,000",
    "a clock",
    MARKUP,
    "drop it",
  ]) {
    await shows(page, "#cache", text);
  }
  json["hit-rate"] = 0.75;
  await shows(page, "#cache", "75% hit rate");
  json.gateway = false;
  await gone(page, "#cache");
});
