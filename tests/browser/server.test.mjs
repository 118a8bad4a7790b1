// The page while its server restarts, hangs, stops or holds a change back.
import assert from "node:assert/strict";
import { after, test } from "node:test";
import { focused, gone, isDimmed, launch, shows, texts, visit } from "./chromium.mjs";
import { Host, startUpstream } from "./rig.mjs";

const browser = await launch();
const upstream = await startUpstream();
after(() => browser.close());

const PLUGIN = '+++\nversion = "1.0.0"\n+++\nGood wording.\n';

const serverTest = (name, flags, use) =>
  test(name, async () => {
    await using host = new Host();
    host.write("plugins/house.md", PLUGIN);
    host.write("host.toml", 'plugin-dirs = ["plugins"]\n');
    await host.serve(...flags);
    await visit(browser, { baseURL: host.url }, async (page) => {
      await page.goto("/");
      await page.locator("#identity-core").waitFor();
      await use(page, host);
    });
  });

serverTest("it follows a restart that no poll saw", [], async (page, host) => {
  assert.equal(await page.locator("#project_context-file-SOUL\\.md").count(), 0);
  host.write("ws/SOUL.md", "A new soul.");
  // Polls wait for the next process, as if it had started between two of them.
  const restarted = Promise.withResolvers();
  await page.route("**/api/*", (route) => restarted.promise.then(() => route.continue()));
  await page.waitForRequest("**/api/traffic?*");
  await host.serve("--workspace", "ws", "--upstream", upstream.url, "--provider", "openai");
  restarted.resolve();

  await shows(page, "#sections", "A new soul.");
  assert.equal(await page.getByLabel("Provider", { exact: true }).inputValue(), "openai");
});

serverTest("a server that hangs or stops dims the page", [], async (page, host) => {
  for (const [leave, come, model, status] of [
    [
      () => host.process.kill("SIGSTOP"),
      () => host.process.kill("SIGCONT"),
      "mimo-v2-pro",
      "applied",
    ],
    [() => host.stop(), () => host.serve(), "gpt-5.4", "skipped"],
  ]) {
    // The page's own clock shows how soon it notices, however busy the machine is.
    await page.clock.install();
    await page.reload();
    await page.locator("#identity-core").waitFor();
    await page.clock.pauseAt(Date.now() + 60_000);
    await leave();
    await page.getByLabel("Model").fill(model);
    await page.clock.runFor(5000);
    await shows(page, "#connection", "No answer");
    await shows(page, "#notices", "What you see is from");
    for (const part of [".prompt", "#panels"]) await isDimmed(page, part);

    await page.clock.resume();
    await come();
    await shows(page, "#plugin-mimo-overlay .badge", status);
    await gone(page, "#notices p");
    await isDimmed(page, ".prompt", false);
  }
});

serverTest("a broken file shows at the top, and on the card", [], async (page, host) => {
  const isLevel = (level) => page.locator(`#connection[data-level=${level}]`).waitFor();
  for (const [path, broken, repaired] of [
    ["plugins/house.md", "+++\nversion = [\n+++\nBad wording.\n", PLUGIN],
    ["host.toml", "plugin-dirs = [", 'plugin-dirs = ["plugins"]\n'],
  ]) {
    await isLevel("good");
    assert.ok(await page.locator("#problems").isHidden());
    host.write(path, broken);
    await shows(page, "#problems", "2 problems");
    await isLevel("error");
    await shows(page, "#notices", path);
    await shows(page, "#plugin-house .badge", "last good version");
    await shows(page, "#plugin-house", "The last good version keeps serving");
    await shows(page, "#sections", "Good wording.");

    await page.getByRole("link", { name: "Traffic" }).click();
    await page.getByRole("link", { name: "2 problems" }).click();
    assert.equal(await focused(page), "diagnostics");
    host.write(path, repaired);
    await shows(page, "#plugin-house .badge", "applied");
  }
});

serverTest(
  "the preview is of the client and the variant that are picked",
  [],
  async (page, host) => {
    const tables = 'variants.bare.disable = ["house"]\nclients.mine.disable = ["personality"]';
    host.write("host.toml", `plugin-dirs = ["plugins"]\n${tables}`);
    await page.getByLabel("Client").selectOption("mine");
    await shows(page, "#plugin-personality .badge", "skipped");
    await shows(page, ".prompt", "only the overlay is shown");
    await shows(page, "#sections", "Good wording.");
    await page.getByLabel("Variant").selectOption("bare");
    await shows(page, "#plugin-house .badge", "skipped");
    await page.reload();
    await shows(page, "#plugin-house .badge", "skipped");
    assert.deepEqual(await texts(page, "#pickers :checked"), ["mine", "bare"]);
    assert.doesNotMatch((await texts(page, "#sections"))[0], /Good wording/);

    await page.goto("/?variant=gone");
    await shows(page, "#failure", "there is no variant `gone`");
    await page.getByLabel("Variant").selectOption("");
    await page.locator("#identity-core").waitFor();
  },
);

serverTest(
  "the preview starts with the server's provider, which can be cleared",
  ["--upstream", upstream.url, "--provider", "openai"],
  async (page, host) => {
    host.write("plugins/own.md", '+++\nproviders = ["openai"]\n+++\nFor one provider.\n');
    await shows(page, "#plugin-own .badge", "applied");
    await page.getByLabel("Provider", { exact: true }).fill("");
    await shows(page, "#plugin-own .badge", "skipped");
    await page.reload();
    await shows(page, "#plugin-own .badge", "skipped");
    await page.goBack();
    await shows(page, "#plugin-own .badge", "applied");
  },
);
