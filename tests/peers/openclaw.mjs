// Drives the prompt builder of OpenClaw 2026.9.6 for the benchmark.
//   node openclaw.mjs JOB.json         builds one prompt and prints it
//   node openclaw.mjs JOB.json warm    prints the nanoseconds of each warm build, as JSON
import fs from "node:fs";
import module from "node:module";
import path from "node:path";
import url from "node:url";

const job = JSON.parse(fs.readFileSync(process.argv[2], "utf8"));

// The release's chunks export under minified names, so a line is added to each as it loads.
const EXPOSE = "?expose=";
module.registerHooks({
  load(address, context, load) {
    const chunk = load(address, context);
    const name = address.split(EXPOSE)[1];
    return name ? { ...chunk, source: `${chunk.source};export { ${name} as exposed };` } : chunk;
  },
});

async function internal(chunk, name) {
  const file = path.join(job.modules, "openclaw", "dist", chunk);
  return (await import(`${url.pathToFileURL(file)}${EXPOSE}${name}`)).exposed;
}

const buildPrompt = await internal("system-prompt-params-DdCWVctq.mjs", "buildAgentSystemPrompt");
const overlayFor = await internal(
  "gpt5-prompt-overlay-BWi_VFCL.mjs",
  "resolveGpt5SystemPromptContribution",
);
const budgetFiles = await internal("bootstrap-Dvw1-bo8.mjs", "buildBootstrapContextFiles");

// Files and the overlay are prepared once, outside the timing, as they are on our side.
const contextFiles = budgetFiles(
  job.files.map((name) => {
    const content = fs.readFileSync(path.join(job.workspace, name), "utf8");
    return { name, path: name, content, missing: false };
  }),
);
const promptContribution = overlayFor({ providerId: "openai", modelId: job.model });
const runtimeInfo = {
  agentId: "main",
  os: "linux",
  model: `openai/${job.model}`,
  channel: "telegram",
  capabilities: ["buttons"],
};

function prompt(turn, workspaceDir) {
  return buildPrompt({
    workspaceDir,
    extraSystemPrompt: `turn ${turn}`,
    toolNames: job.tools,
    userTimezone: "UTC",
    contextFiles,
    promptContribution,
    runtimeInfo,
  });
}

function sample(workspaceOf) {
  const nanoseconds = Array.from({ length: job.warmup + job.samples }, (_, turn) => {
    const began = process.hrtime.bigint();
    // Measuring a string makes V8 join its pieces, so the whole prompt is in hand.
    Buffer.byteLength(prompt(turn, workspaceOf(turn)));
    return Number(process.hrtime.bigint() - began);
  });
  return nanoseconds.slice(job.warmup);
}

const output =
  process.argv[3] === "warm"
    ? JSON.stringify({ turn: sample(() => "ws"), stable: sample((turn) => `ws${turn}`) })
    : prompt(0, "ws");
// Its modules leave timers running.
process.stdout.write(output, () => process.exit(0));
