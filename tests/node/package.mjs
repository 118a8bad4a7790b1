// Tests of the installed package, run in a folder that has `plugins/` and `hostile/`.
import assert from "node:assert/strict";
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { chmodSync, cpSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { createRequire } from "node:module";
import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { Worker } from "node:worker_threads";
import OpenAI from "openai";
import { Host, PromptHostError } from "prompt-host";

const TEXT = /The house plugin was here\./;
const CHAT = { api: "openai-chat" };
const messages = [{ role: "user", content: "Café" }];
const body = (model = "acme-1") => JSON.stringify({ model, messages });
const require = createRequire(import.meta.url);
const host = new Host({ plugins: ["plugins"] });

/** The options of a host whose spinning plugin has fuel for hours, so only its time can end it. */
function patient(millis) {
  const config = `patient-${millis}.toml`;
  writeFileSync(config, `[limits]\nfuel = 1_000_000_000_000_000\ncall-millis = ${millis}`);
  return { plugins: ["hostile"], config };
}

/** A provider that ends each reply only once `mayEnd` has settled. */
async function provider(context, mayEnd) {
  const received = [];
  const server = createServer(async (request, response) => {
    received.push({ headers: request.headers, body: String(await buffer(request)) });
    response.write("first");
    await mayEnd;
    response.end("last");
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  context.after(() => server.close().closeAllConnections());
  const url = `http://127.0.0.1:${server.address().port}/v1`;
  return { server, url, chat: `${url}/chat/completions`, received };
}

/** The exit code of a program that has `Host`. Only one that hangs meets the timeout. */
function exitCodeOf(script, path = require.resolve("prompt-host")) {
  const program = `const { Host } = require(${JSON.stringify(path)}); ${script}`;
  return spawnSync(process.execPath, ["-e", program], { timeout: 120_000 }).status;
}

test("apply gives a body of the kind that it got, and render a prompt", async () => {
  const applied = await host.apply(body(), CHAT);
  assert.match(applied.body, TEXT);
  assert.deepEqual([applied.plugins, applied.headers], [["house@1.0.0"], {}]);
  const bytes = Buffer.from(`  ${body()}`).subarray(2);
  const applying = host.apply(bytes, { ...CHAT, provider: null, headers: { "x-a": "b" } });
  bytes.fill(0);
  assert.deepEqual(await applying, { ...applied, body: Buffer.from(applied.body) });
  assert.match((await host.render({ model: "acme-1" })).stable, TEXT);
  assert.equal(require("prompt-host").Host, Host);
});

test("an error has its code and hint", async () => {
  for (const [code, call] of [
    ["invalid-body", () => host.apply("{", CHAT)],
    ["invalid-body", () => host.apply({}, CHAT)],
    ["invalid-option", () => host.apply(body())],
    ["invalid-request", () => host.render({ modle: "acme-1" })],
    ["invalid-option", async () => new Host({ plugins: "plugins" })],
    ["invalid-option", async () => new Host({ plugin: ["plugins"] })],
    ["invalid-option", () => new Host({ enable: ["nothing"] }).ready()],
  ]) {
    await assert.rejects(call, { code, hint: /./, constructor: PromptHostError });
  }
});

test("an option's error spells it as the program does", () => {
  const unknown = /`apendOnly`.*`openclawConfig`.*`cacheDir`.*`appendOnly`/;
  assert.throws(() => new Host({ apendOnly: true }), { message: unknown });
  assert.throws(() => new Host({ cacheDir: 1 }), { message: /^cacheDir: / });
});

test("an argument of the wrong type is named", async () => {
  for (const [name, call] of [
    ["options", () => new Host("plugins")],
    ["onWarning", () => new Host({ onWarning: "log" })],
    ["settings", () => new Host({ settings: new Map() })],
    ["options", () => host.apply(body(), "openai-chat")],
    ["api", () => host.apply(body(), { api: 1 })],
    ["model", () => host.apply(body(), { ...CHAT, model: ["acme-1"] })],
    ["headers", () => host.apply(body(), { ...CHAT, headers: "a: b" })],
    ["request", () => host.render({ model: 1n })],
    ["provider", () => host.createFetch({ provider: 1 })],
    ["fetch", () => host.createFetch({ fetch: {} })],
  ]) {
    const expected = { message: new RegExp(`\`${name}\``), constructor: PromptHostError };
    await assert.rejects(async () => call(), expected);
  }
});

test("a plugin fails alone, and the program's own wasm still traps", async () => {
  const hostile = new Host({ plugins: ["hostile"] });
  const codes = ["trapping", "straying", "recursing", "spinning"].map(async (model) => {
    const { diagnostics } = await hostile.apply(body(model), CHAT);
    return diagnostics.find((it) => it.plugin === model).code;
  });
  const expected = ["plugin-trapped", "plugin-trapped", "stack-limit", "fuel-limit"];
  assert.deepEqual(await Promise.all(codes), expected);
  // Its start function reads from a memory that has no pages.
  const straying = "0061736d010000000104016000000302010005030100000801000a0a01080041002802001a0b";
  await assert.rejects(WebAssembly.instantiate(Buffer.from(straying, "hex")), /out of bounds/);
});

test("the event loop, files and `exit` work while plugins spin for an hour", () => {
  // There are more calls than Node has threads of its own.
  const script = `const host = new Host(${JSON.stringify(patient(3_600_000))});
    host.ready().then(async () => {
      for (let call = 0; call < 6; call++) {
        host.apply(${JSON.stringify(body("spinning"))}, { api: "openai-chat" })
          .finally(() => process.exit(1));
      }
      for (let tick = 0; tick < 20; tick++) {
        await timers.promises.setTimeout(10);
        await fs.promises.readFile("host.toml");
      }
      process.exit(7);
    })`;
  assert.equal(exitCodeOf(script), 7);
});

test("a host does not hold its program, even while it compiles", () => {
  assert.equal(exitCodeOf("globalThis.host = new Host(); host.ready()"), 0);

  // In this copy, the compiler does not end until the program has.
  cpSync("app/node_modules/prompt-host", "stuck", { recursive: true });
  writeFileSync("stuck/prompt-host", "#!/bin/sh\n: >began\nwhile kill -0 $PPID; do sleep 1; done");
  chmodSync("stuck/prompt-host", 0o755);
  const compile = `new Host({ plugins: ["plugins"], cacheDir: "empty" });
    const poll = setInterval(() => fs.existsSync("began") && clearInterval(poll), 10)`;
  assert.equal(exitCodeOf(compile, "./stuck"), 0);
});

test("a worker can be ended in a call", async () => {
  const script = `const { parentPort, workerData: [path, options, body] } = require("worker_threads");
    const host = new (require(path).Host)(options);
    host.ready().then(() => parentPort.postMessage(void host.apply(body, { api: "openai-chat" })))`;
  const workerData = [require.resolve("prompt-host"), patient(500), body("spinning")];
  const worker = new Worker(script, { eval: true, workerData });
  await once(worker, "message");
  await worker.terminate();
  // This call ends after the worker's.
  const later = await new Host(patient(1000)).apply(body("spinning"), CHAT);
  assert.ok(later.diagnostics.some((it) => it.code === "time-limit"));
});

test("the command gets its signals", async () => {
  const args = ["serve", "--listen", "127.0.0.1:8400"];
  const server = spawn("app/node_modules/.bin/prompt-host", args);
  const isDown = () => fetch("http://127.0.0.1:8400/").then((reply) => !reply.status, Boolean);
  while (server.exitCode === null && (await isDown())) await sleep(50);
  server.kill("SIGTERM");
  assert.deepEqual(await once(server, "exit"), [0, null]);
});

test("fetch takes each kind of input and body", async (context) => {
  const { chat, received } = await provider(context);
  const { fetch } = host;
  const headers = { "x-kept": "é", "x-prompt-host-phase": "plan" };
  const post = (body) => ({ method: "POST", headers, body, duplex: "half" });
  const bytes = new TextEncoder().encode(body());
  const calls = [
    [chat, post(body())],
    [new URL(chat), post(Buffer.from(bytes))],
    [chat, post(bytes.buffer)],
    [chat, post(new Blob([bytes]).stream())],
    [chat, post(Readable.from([bytes.slice(0, 9), bytes.slice(9)]))],
    [chat, { ...post(body()), headers: { ...headers, "content-length": bytes.length } }],
    [new Request(chat, post(body()))],
    [chat, new Request(chat, post(body()))],
    [new Request(chat, post("replaced")), { body: body() }],
    [chat, post(new Blob([bytes], { type: "application/json" }))],
  ];
  for (const call of calls) await (await fetch(...call)).text();
  const expected = [(await host.apply(body(), CHAT)).body, "é", undefined];
  assert.deepEqual(
    received.map((it) => [it.body, it.headers["x-kept"], it.headers["x-prompt-host-phase"]]),
    calls.map(() => expected),
  );
  assert.equal(received.at(-1).headers["content-type"], "application/json");
});

test("thinking is given up once it is refused", async () => {
  for (const [signature, statuses, expected] of [
    ["good", [200], "1"],
    ["stale", [400, 200], "2"],
    ["wrong", [400, 400], "1"],
  ]) {
    const asked = [];
    const fetch = async (_, { body, headers }) => {
      asked.push(body.includes("drop_block") && headers.has("anthropic-beta"));
      return new Response(`${asked.length}`, { status: statuses[asked.length - 1] });
    };
    const thought = { role: "assistant", content: [{ type: "thinking", thinking: "", signature }] };
    const history = [...messages, thought, ...messages];
    const body = JSON.stringify({ model: "claude-opus-5-5", messages: history });
    const bare = new Host({ plugins: ["plugins"], disable: ["house"] }).createFetch({ fetch });
    const reply = await bare("/v1/messages", { method: "POST", body });
    assert.deepEqual([await reply.text(), asked], [expected, statuses.map((_, at) => at > 0)]);
  }
});

test("neither a reply nor an upload is held back", { timeout: 120_000 }, async (context) => {
  const end = Promise.withResolvers();
  const { server, url, chat, received } = await provider(context, end.promise);
  const reply = await host.fetch(chat, { method: "POST", body: body() });
  assert.equal(String(Buffer.from((await reply.body.getReader().read()).value)), "first");
  end.resolve();

  const begun = once(server, "request");
  async function* upload() {
    yield Buffer.from("one ");
    await begun;
    yield Buffer.from("two");
  }
  await host.fetch(new Request(`${url}/files`, { method: "POST", body: upload(), duplex: "half" }));
  assert.equal(received.at(-1).body, "one two");
  assert.equal(await (await host.fetch(`${url}/models`)).text(), "firstlast");
});

test("an abort ends a fetch at each stage", { timeout: 120_000 }, async (context) => {
  const { chat, received } = await provider(context, new Promise(() => {}));
  const spinning = new Host(patient(1000));
  await spinning.ready();
  const post = (body, signal) =>
    spinning.fetch(new Request(chat, { method: "POST", body, signal, duplex: "half" }));
  const aborted = (body) => assert.rejects(post(body, AbortSignal.timeout(20)), { code: 23 });

  await assert.rejects(post(body(), AbortSignal.abort()), { name: "AbortError" });
  await aborted(new ReadableStream());
  const earlier = spinning.apply(body("spinning"), CHAT);
  assert.equal(await Promise.race([earlier, aborted(body("spinning"))]), undefined);
  await earlier;
  assert.deepEqual(received, []);

  const controller = new AbortController();
  const reply = await spinning.fetch(chat, {
    method: "POST",
    body: body(),
    signal: controller.signal,
  });
  controller.abort();
  await assert.rejects(reply.text(), { name: "AbortError" });
});

test("a body that cannot be read goes on, unless a plugin is required", async (context) => {
  const { url, chat, received } = await provider(context);
  const warnings = [];
  const lenient = new Host({ plugins: ["plugins"], onWarning: (it) => warnings.push(it.code) });
  for (const body of ["{", new Blob(["{"])]) await lenient.fetch(chat, { method: "POST", body });
  assert.deepEqual([received.map((it) => it.body), warnings], [["{", "{"], ["invalid-body"]]);

  writeFileSync("required.toml", "plugins.trapping.required = true");
  const { fetch } = new Host({ plugins: ["hostile"], config: "required.toml" });
  assert.equal((await fetch(chat, { method: "POST", body: "{" })).status, 400);
  const client = new OpenAI({ baseURL: url, apiKey: "k", fetch, maxRetries: 0 });
  await assert.rejects(client.chat.completions.create({ model: "trapping", messages }), /trapping/);
  assert.equal(received.length, 2);
});
