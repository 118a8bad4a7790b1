// Takes docs/page.png, of scripted conversations through the gateway to a real inference server.
// Its prices are made up.
// With the variables that the scripts in .ci/tools export, start one, and then this:
//
//   "$LLAMA_SERVER" --model "$SMOLLM2_135M" --port 8080 --parallel 1 --cache-ram 0 &
//   HOST_BIN=$(which host) UPSTREAM=http://127.0.0.1:8080/v1 node tests/browser/picture.mjs
//
// `optipng docs/page.png` then makes it smaller.
import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { launch, setting, shows, visit } from "./chromium.mjs";
import { converse, Host } from "./rig.mjs";

const repo = (path) => fileURLToPath(new URL(`../../${path}`, import.meta.url));
const workspace = (name) => readFileSync(repo(`examples/workspace/${name}`), "utf8").trim();
const MODEL = { model: "smollm2-135m", max_tokens: 48, temperature: 0 };
const QUESTIONS = [
  "What should I check before I deploy the billing service today?",
  "Write a short note to the team that the deploy is planned for the afternoon.",
  "How do I find out which migrations have not run yet on the staging database?",
  "One of them adds an index to a large table. What could go wrong?",
  "Suggest a way to roll back if the error rate rises after the deploy.",
  "Which dashboards would you keep open while it goes out?",
  "Draft a line for the changelog about the faster invoice search.",
  "A customer asks why last month's invoice shows the wrong time zone. Where do I look?",
  "Explain the difference between a time zone and an offset.",
  "Write a polite reply to that customer.",
  "What is left on the list for this afternoon?",
  "Remind me how to tag a release in Git.",
  "The deploy went well. What should I write in the log?",
  "Plan tomorrow morning for me in three steps.",
];

await using host = new Host();
host.write(
  "host.toml",
  `plugin-dirs = ["plugins"]
prices."smollm2-*" = { input = 3, cached = 0.3, output = 15 }
clients.assistant.user-agent = ["assistant/*"]
clients.support-bot.user-agent = ["support-bot/*"]
clients.triage.user-agent = ["triage/*"]
`,
);
host.write("plugins/house-style.md", "+++\n+++\nWrite dates as YYYY-MM-DD.\n");
await host.serve("--upstream", setting("UPSTREAM"), "--append-only", "--capture", "50");

/** `edit` may change the notes before each turn. The clock moves on where `minutes` does. */
async function play(client, minutes, edit = () => {}) {
  const turn = converse(host, MODEL, { "user-agent": `${client}/1.0` });
  const notes = ["- Deploys are frozen on Fridays.", "- The staging database is called ledger-2."];
  for (const [index, minute] of minutes.entries()) {
    edit(index + 1, notes);
    const clock = `Current time: 2026-04-06 09:${minute}`;
    const files = ["IDENTITY.md", "SOUL.md", "AGENTS.md", "USER.md", "TOOLS.md"].map(workspace);
    await turn([clock, ...files, ["# Notes", ...notes].join("\n")].join("\n\n"), QUESTIONS[index]);
  }
}

await play("triage", [10, 10, 11, 11, 11, 12]);
await play("triage", [10, 11, 12]);
await play("support-bot", [10, 10, 10]);
await play("support-bot", [11, 12, 12, 14, 15]);
await play("assistant", [15, 16, 16, 18]);
await play("assistant", [20, 20, 22, 23, 23, 26, 27, 29, 29, 32, 35, 35, 38, 41], (turn, notes) => {
  if (turn === 9) notes.shift();
  if (turn === 13) notes.push("- The invoice search shipped on 2026-04-06.");
});

const browser = await launch();
await visit(
  browser,
  { baseURL: host.url, viewport: { width: 1280, height: 1062 } },
  async (page) => {
    await page.goto("/?view=traffic");
    await page.locator("#turns a").nth(12).click();
    await shows(page, "#request-changes details[open]", "The invoice search shipped");
    await page.mouse.move(0, 0);
    await page.screenshot({ path: repo("docs/page.png") });
  },
);
await browser.close();
