// Run by tests/tests/all/page/browser.rs, which makes the set-up that these tests expect.
import assert from "node:assert/strict";
import { renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import {
  clipped,
  focused,
  gone,
  isDimmed,
  launch,
  setting,
  shows,
  style,
  texts,
  visit,
} from "./chromium.mjs";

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

pageTest("a plugin's rules and tool edits are shown, with what they lack", async (page) => {
  assert.deepEqual(await texts(page, "div#markup-request-rules pre"), ["always: set n = 1"]);
  assert.deepEqual(await texts(page, "#markup-tool-edits pre"), [`note on read: ${MARKUP}`]);
  await shows(page, "#markup-withheld", 'allow-fields = ["n"]');
  await shows(page, "#noting-tool-edits", "any tool");
  await page.locator("#noting-on-sample-tools summary").click();
  await shows(page, "#noting-on-sample-tools", "note on every tool tried: Mind it.");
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
  for (const _ of Array(14)) {
    await page.keyboard.press("Tab");
    stops.push(await focused(page));
  }
  const ofForm = ["model", "provider", "client", "variant", "mode", "personality", "more"];
  const ofTop = ["view-prompt", "view-traffic", "problems", "theme"];
  assert.deepEqual(stops, [...ofTop, ...ofForm, "skip", "to-identity-core", "changes"]);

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

pageTest("it fits a phone, with the whole of its status", async (page) => {
  await page.getByRole("button", { name: "Agent, tools and turn" }).click();
  await page.locator("#plugin-markup details:last-child summary").click();
  const fitsEachWidth = async () => {
    for (const width of [320, 360, 375]) {
      await page.setViewportSize({ width, height: 740 });
      assert.deepEqual(await clipped(page), [], `at ${width} px`);
    }
  };
  await fitsEachWidth();
  await page.route("**/api/*", (route) => route.abort());
  await shows(page, "#connection", "No answer");
  await fitsEachWidth();
});

pageTest("a cut file is marked, with the lines that it lost", async (page) => {
  const section = '[id="project_context-file-AGENTS.md"]';
  await shows(page, `${section} .badge`, "cut");
  await shows(page, "#outline a:has-text('AGENTS.md') .badge", "cut");
  // The file's lines are `Keep log 1.` to `Keep log 100.`
  const [text] = await texts(page, `${section} pre`);
  const numbers = Array.from({ length: 100 }, (_, index) => index + 1);
  const lost = numbers.filter((number) => !text.includes(`Keep log ${number}.`));
  for (const place of [section, "#files", "#diagnostics"]) {
    await shows(page, place, `lines ${lost[0]} to ${lost.at(-1)}`);
  }
  assert.equal(await page.locator(".section .badge").count(), 1);
});

pageTest("Back and Forward bring the form, the prompt and the view along", async (page) => {
  await page.getByLabel("Model").fill("mimo");
  await page.waitForURL(/model=mimo$/);
  await page.getByLabel("Model").fill("mimo-v2-pro");
  await shows(page, "#plugin-mimo-overlay .badge", "applied");
  await page.locator("#to-safety-core").click();
  await page.getByRole("radio", { name: "none" }).check();
  await gone(page, "#safety-core");
  await page.getByRole("link", { name: "Traffic" }).click();
  await shows(page, "#traffic-view", "not a gateway");

  await page.goBack();
  await page.locator("#identity-core").waitFor();
  await page.goBack();
  await page.locator("#safety-core").waitFor();
  assert.ok(await page.getByRole("radio", { name: "full" }).isChecked());
  await page.goBack();
  await page.goBack();
  await shows(page, "#plugin-mimo-overlay .badge", "skipped");
  assert.equal(await page.getByLabel("Model").inputValue(), "gpt-5.4");
  await page.goForward();
  await shows(page, "#plugin-mimo-overlay .badge", "applied");
});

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

pageTest("a preview that is slow dims the one before it", async (page) => {
  const held = Promise.withResolvers();
  await page.route("**/api/preview", (route) => held.promise.then(() => route.continue()));
  await page.getByLabel("Model").fill("mimo-v2-pro");
  await shows(page, "#connection", "Waiting for the preview");
  await isDimmed(page, ".prompt");
  held.resolve();
  await shows(page, "#plugin-mimo-overlay .badge", "applied");
  await isDimmed(page, ".prompt", false);
});
