// The Traffic view, on conversations that pass through the real gateway.
import assert from "node:assert/strict";
import { join } from "node:path";
import { DatabaseSync } from "node:sqlite";
import { after, test } from "node:test";
import { clipped, focused, gone, launch, setting, shows, texts, visit } from "./chromium.mjs";
import { converse, Host, startUpstream } from "./rig.mjs";

const MARKUP = setting("MARKUP");
const browser = await launch();
after(() => browser.close());

const RULES = Array.from({ length: 80 }, (_, index) => `- Keep rule ${index} of the house.`);
const systemAt = (minute, rules = RULES) =>
  [
    "You help.",
    "",
    `Current time: 2026-04-06 09:${String(minute).padStart(2, "0")}`,
    ...rules,
  ].join("\n");
const figure = (value) => value.toLocaleString("en-US");
const PRICES = "prices.'gpt-5*' = { input = 1000, cached = 100, output = 0 }";
/** At those prices, from 10 cents up. */
const dollars = (uncached, cached = 0) => `$${(uncached / 1000 + cached / 10_000).toFixed(2)}`;
const rows = (page) => page.locator("#conversations nav a");
const bars = (page) => page.locator("#turns a");
const marks = (page) =>
  bars(page).evaluateAll((all) => all.map((bar) => bar.querySelector(".column").textContent));

const trafficTest = (name, flags, use) =>
  test(name, async () => {
    await using host = new Host();
    const upstream = await startUpstream();
    host.write("host.toml", PRICES);
    await host.serve("--upstream", upstream.url, ...flags);
    await visit(browser, { baseURL: host.url }, async (page) => {
      await page.goto("/?view=traffic");
      await shows(page, "#traffic-view", "No conversations yet");
      await use(page, host, upstream);
    });
  });

trafficTest("with nothing to show, it says how to begin", [], async (page, host) => {
  assert.deepEqual(await texts(page, ".empty pre"), [`${host.url}/v1`]);
  await converse(host, { model: "gpt-5.4" })(systemAt(0));
  await shows(page, "#request-changes", "--capture 50");
  await bars(page).click();

  await host.serve();
  await shows(page, "#traffic-view", "host serve --upstream");
  await gone(page, "#tiles");
});

trafficTest(
  "each bar has the tokens that the upstream reported",
  [],
  async (page, host, upstream) => {
    const turn = converse(host, { model: "gpt-5.4" });
    for (const minute of [0, 0, 1, 1]) await turn(systemAt(minute), "Tell me more. ".repeat(30));
    await shows(page, "#turn", "Turn 4");
    assert.deepEqual(await marks(page), ["", "", "!", ""]);

    const drawn = await bars(page).evaluateAll((all) =>
      all.map((bar) =>
        ["cached", "new", "rebilled"].map(
          (kind) => bar.querySelector(`[data-kind=${kind}]`)?.getBoundingClientRect().height ?? 0,
        ),
      ),
    );
    const pixels = drawn[0][1] / upstream.usages[0].input;
    for (const [index, { input, cached }] of upstream.usages.entries()) {
      const lost = index === 2 ? upstream.usages[1].input - cached : 0;
      const tokens = [cached, input - cached - lost, lost];
      const [one, two, three] = tokens.map(figure);
      const label = await bars(page).nth(index).getAttribute("aria-label");
      assert.ok(label.includes(`${one} cached, ${two} new, ${three} re-billed`), label);
      for (const kind of [0, 1, 2])
        assert.ok(Math.abs(drawn[index][kind] - tokens[kind] * pixels) < 1);
    }

    await bars(page).nth(2).click();
    await shows(page, "#turn", "Cache break: timestamp");
    await shows(page, "#turn", "the client's line 3");
  },
);

trafficTest(
  "equal breaks are one row, with their count and cost",
  [],
  async (page, host, upstream) => {
    const turn = converse(host, { model: "gpt-5.4" });
    for (let minute = 0; minute <= 40; minute += 1) await turn(systemAt(minute));
    const { usages } = upstream;
    const lost = usages
      .slice(1)
      .reduce((sum, it, index) => sum + usages[index].input - it.cached, 0);
    await shows(page, "#breaks li", `40 times · ${dollars(lost, -lost)}`);
    await shows(page, "#breaks li", "the client's line 3");
    assert.equal(await page.locator("#breaks li").count(), 1);
    const sum = (count) => usages.reduce((total, it) => total + count(it), 0);
    const spent = dollars(
      sum((it) => it.input - it.cached),
      sum((it) => it.cached),
    );
    for (const place of ["#spent strong", "#conversations b"]) await shows(page, place, spent);
    await shows(page, "#lost p:has-text('timestamp')", dollars(lost, -lost));
    await page.getByRole("link", { name: "Latest" }).click();
    await shows(page, "#turn", "Turn 41");
    assert.equal(await focused(page), "shown");
  },
);

trafficTest("what an upstream does not report is not made up", [], async (page, host) => {
  await converse(host, { model: "no-details" })(systemAt(0));
  await shows(page, "#conversation", "does not say if cached");
  assert.doesNotMatch((await texts(page, "#conversations, #tiles, #turn")).join(), /%|\d cached/);
  for (const tile of ["#lost", "#saved"]) await shows(page, tile, "Unknown");
  await shows(page, "#gaps", "No price is set for no-details");
  await converse(host, { model: "no-usage" })(systemAt(0));
  await rows(page).getByText("no-usage").click();
  await shows(page, "#turn", "no usage reported");
});

trafficTest(
  "it shows what was changed, and markup stays text",
  ["--capture", "2"],
  async (page, host) => {
    const turn = converse(host, { model: `${MARKUP}/gpt-5` });
    for (const minute of [0, 1, 2]) await turn(`## ${MARKUP}\n${systemAt(minute)}`, MARKUP);
    await shows(page, "#turn", "Turn 3");
    await shows(page, "#request-changes ins", "## Output Contract");
    for (const place of ["#conversations", "#conversation", "#request-changes pre", "#breaks"]) {
      await shows(page, place, "<script>");
    }
    assert.equal(await page.locator("body :is(script, img)").count(), 0);
    assert.equal(await page.evaluate(() => window.ran), undefined);

    await page.locator("#request-changes summary").first().click();
    await converse(host, { model: "plain" })(systemAt(0));
    await shows(page, "#conversations", "plain");
    assert.ok(await page.locator("#request-changes pre").first().isHidden(), "it stays closed");
    await bars(page).first().click();
    await shows(page, "#request-changes", "no longer kept");
    await rows(page).getByText("plain").click();
    await shows(page, "#request-changes", "The request was forwarded unchanged");
  },
);

trafficTest("it works by keyboard, by address and by Back", [], async (page, host) => {
  for (const model of ["a-model", "b-model"]) {
    const turn = converse(host, { model });
    for (const minute of [0, 0, 0]) await turn(systemAt(minute));
  }
  await page.goto("/?view=traffic&order=latest");
  await shows(page, "#turn", "b-model · request 6");
  const press = async (...keys) => {
    for (const key of keys) await page.keyboard.press(key);
  };
  await page.getByLabel("Variant").focus();
  await press("Tab", "ArrowDown");
  await shows(page, "#turn", "a-model · request 3");
  await press("Tab", "Home", "ArrowRight");
  await shows(page, "#turn", "Turn 2");
  assert.equal(await focused(page), "turn-2");

  await page.reload();
  await shows(page, "#turn", "a-model · request 2");
  await page.goBack();
  await shows(page, "#turn", "a-model · request 3");
  await page.goto("/?view=traffic&conversation=../plugins");
  await shows(page, "#traffic-view", "That conversation is not listed");
});

trafficTest("a long conversation fits a phone", ["--capture", "1"], async (page, host) => {
  await page.setViewportSize({ width: 320, height: 640 });
  assert.deepEqual(await clipped(page), []);
  const turn = converse(host, { model: `gpt-5-${"long".repeat(20)}` });
  for (let minute = 0; minute < 30; minute += 1) await turn(systemAt(minute));
  await shows(page, "#turn", "Turn 30");
  await shows(page, "#request-changes", "Output Contract");
  assert.deepEqual(await clipped(page), []);
  const { x, width } = await bars(page).last().boundingBox();
  assert.ok(x + width <= 320 && width >= 24, "the latest turn is in view, and can be tapped");
});

const appendOnly = async (page) =>
  (await (await page.request.get("/api/cache")).json())["append-only"];

trafficTest("it says what append-only would have saved", [], async (page, host) => {
  const turn = converse(host, { model: "gpt-5.4" });
  for (const minute of [0, 1, 2, 3, 4])
    await turn([`Current time: 2026-04-06 09:0${minute}`, "", ...RULES, ...RULES].join("\n"));
  const { savable } = await appendOnly(page);
  assert.ok(savable.tokens > 500);
  await shows(page, "#saved", `would have saved $${savable.dollars.toFixed(2)}`);
  await shows(page, "#advice", "--append-only");
});

trafficTest(
  "updates and rebases are marked, and explained",
  ["--append-only", "--capture", "9"],
  async (page, host) => {
    const turn = converse(host, { model: "unpriced" });
    const noted = `# Notes\n- Use tabs.\n\n# House\n${systemAt(0)}`;
    const first = noted.replace("tabs.", "tabs.\n- Be kind.");
    const added = first.replace("kind.", "kind.\n- Be brief.");
    for (const system of [noted, first, added, added.replace("- Use tabs.\n", "")])
      await turn(system);
    await shows(page, "#turn", "A line of the head was removed");
    assert.deepEqual(await marks(page), ["", "R!", "+", "R!"]);
    await shows(page, "#rebases li:has-text('line-removed')", "1 time");
    await shows(page, "#breaks", "rebased: line-removed");

    await bars(page).nth(2).click();
    await shows(page, "#request-changes details[open] ins", "<system_update_");
    await shows(page, "#turn", /saved about \d+ tokens/);
    await shows(page, "#saved strong", `${figure((await appendOnly(page)).saved.tokens)} tokens`);
    assert.equal(await page.locator("#turns [data-kind=saved]").count(), 1);
  },
);

trafficTest("a store that fails is reported", ["--state", "state.db"], async (page, host) => {
  await shows(page, "#sources", "SQLite, no failures");
  using other = new DatabaseSync(join(host.folder, "state.db"), { timeout: 60_000 });
  other.exec("BEGIN EXCLUSIVE");
  await converse(host, { model: "gpt-5.4" })(systemAt(0));
  await shows(page, "#sources", /[1-9]\d* failures?\. The last: /);
});

trafficTest(
  "a session's lines are told apart, and one that shrinks pays for what is left",
  [],
  async (page, host, upstream) => {
    const session = { "x-prompt-host-conversation": "one-session-of-two-lines" };
    const [main, helper] = ["large", "small"].map((model) => converse(host, { model }, session));
    await main(systemAt(0));
    await helper("You search.", "Find it.");
    await main(systemAt(1, RULES.slice(40)));
    await shows(page, "#turn", "Turn 3");
    assert.deepEqual(await texts(page, "#turns .number + .number"), ["L1", "L2", "L1"]);
    const { input, cached } = upstream.usages[2];
    await shows(page, "#turn", `0 new, ${figure(input - cached)} re-billed`);
    await shows(page, "#breaks", `1 time · ${figure(input - cached)} tokens`);
  },
);

trafficTest("variants are compared, with intervals", [], async (page, host, upstream) => {
  await converse(host, { model: "gpt-5.4" })(systemAt(0));
  await shows(page, "#conversations", "gpt-5.4");
  assert.equal(await page.locator("#variants").count(), 0);
  host.write("host.toml", '[variants.off]\ndisable = ["personality"]');
  await host.serve("--upstream", upstream.url);
  for (const variant of ["default", "off", "off"]) {
    await converse(host, { model: "gpt-5.4" }, { "x-prompt-host-variant": variant })(systemAt(0));
  }
  await shows(page, "#variants", "2 conversations");
  assert.deepEqual(await texts(page, "#variants h3"), ["default", "off"]);
  await shows(page, "#variants", "0% of turns call a tool (0% to 99%)");
  assert.deepEqual((await texts(page, "#conversations .badge")).sort(), ["default", "off", "off"]);
  await page.getByRole("combobox", { name: "Variant" }).selectOption("default");
  await gone(page, "#conversations nav a:nth-child(2)");
  assert.deepEqual(await texts(page, "#conversations .badge"), ["default"]);
});

trafficTest(
  "of 1,000 conversations, the costliest is on the first screen",
  [],
  async (page, host) => {
    const costliest = converse(host, { model: "gpt-5.4" }, { "user-agent": "pi/1.10.0" });
    for (const _ of Array(3)) await costliest(systemAt(0), "Read this. ".repeat(900));
    const wasteful = converse(host, { model: "gpt-5.2" });
    for (const minute of [0, 1, 2]) await wasteful(systemAt(minute));
    for (let number = 2; number < 1000; number += 1)
      await converse(host, { model: "gpt-5.1" })("Hi.");
    await page.reload();
    await shows(page, "#spent", "1,004 requests");

    for (const [width, height] of [
      [1280, 720],
      [390, 844],
    ]) {
      await page.setViewportSize({ width, height });
      const box = await rows(page).first().boundingBox();
      assert.ok(box.y + box.height <= height, `at ${width} px it ends at ${box.y + box.height}`);
    }
    await shows(page, "#conversations nav a:first-child", "pi · gpt-5.4");
    await shows(page, "#conversation", "pi · gpt-5.4");
    const [list] = await texts(page, "#conversations");
    const [, kept, dropped] = list.match(/Show all (\d+).*Dropped: (\d+) older/).map(Number);
    assert.deepEqual([kept + dropped, await rows(page).count()], [1000, 30]);

    await page.getByLabel("Order").selectOption("lost");
    await shows(page, "#conversations nav a:first-child", "gpt-5.2");
    await page.getByRole("link", { name: "Show all" }).click();
    await rows(page)
      .nth(kept - 1)
      .waitFor();
    await page.getByRole("combobox", { name: "Client" }).selectOption("pi");
    await gone(page, "#breaks");
    assert.deepEqual(await texts(page, "#conversations .caller"), ["pi · gpt-5.4"]);
    await page.getByRole("combobox", { name: "Model" }).selectOption("gpt-5.1");
    await shows(page, "#conversations", "None of those that are kept fits");
  },
);

trafficTest(
  "an upstream that fails shows at the next poll, in either view",
  [],
  async (page, host, upstream) => {
    const turn = converse(host, { model: MARKUP }, { "user-agent": MARKUP });
    await turn(systemAt(0));
    await page.goto("/");
    await page.locator("#connection[data-level=good]").waitFor();
    upstream.status = 503;
    for (const _ of Array(3)) await turn(systemAt(0), "Go on.", 503);
    // Counted in polls, which a busy machine does not change.
    await page.waitForRequest("**/api/traffic?*");
    await page.waitForRequest("**/api/traffic?*");
    assert.deepEqual(await texts(page, "#failing[data-level=error]"), ["Requests are failing"]);
    await page.locator("#connection[data-level=error]").waitFor();
    await shows(page, "#notices", `Error 503 for other · ${MARKUP}, 3 times`);

    await page.locator("#failing").click();
    assert.equal(await focused(page), "failures");
    await shows(page, "#failures li:has-text('503')", "3 times");
    await shows(page, "#callers", "User agent: <script>");
    assert.equal(await page.locator("body :is(script, img)").count(), 0);
    upstream.status = 200;
    await turn(systemAt(0));
    await shows(page, "#failing[data-level=warning]", "Requests failed lately");
    await gone(page, "#notices p");
  },
);
