// The binary at HOST_BIN in a folder of its own, a stand-in upstream, and a scripted agent.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { createInterface } from "node:readline";
import { json } from "node:stream/consumers";
import { setting } from "./chromium.mjs";

export class Host {
  folder = mkdtempSync(join(tmpdir(), "page-"));
  url = "http://127.0.0.1:0";

  /** Replaces a file in one step, as operators are told to. */
  write(path, text) {
    mkdirSync(dirname(join(this.folder, path)), { recursive: true });
    writeFileSync(join(this.folder, ".incoming"), text);
    renameSync(join(this.folder, ".incoming"), join(this.folder, path));
  }

  /** Runs `host serve`, in place of the last one and on its port. */
  async serve(...flags) {
    await this.stop();
    const binary = setting("HOST_BIN");
    // A shared cache spares each server the compile of the bundled plugins.
    const env = { HOME: this.folder, XDG_CACHE_HOME: join(dirname(binary), "test-cache") };
    const listen = ["--listen", new URL(this.url).host];
    this.process = spawn(binary, ["serve", ...listen, ...flags], { cwd: this.folder, env });
    let log = "";
    this.process.stderr.on("data", (text) => (log += text));
    this.closed = once(this.process, "close");
    const said = once(createInterface(this.process.stdout), "line");
    const [line] = await Promise.race([said, this.closed]);
    assert.match(String(line), /^listening on /, log);
    this.url = line.replace("listening on ", "");
  }

  async stop() {
    this.process?.kill("SIGKILL");
    await this.closed;
  }

  async [Symbol.asyncDispose]() {
    await this.stop();
    rmSync(this.folder, { recursive: true });
  }
}

/**
 * Chat Completions with a prefix cache, at four characters to a token. `usages` has what it has
 * reported. The model `no-details` does not say what was cached, and `no-usage` says nothing.
 * Set `status` to make it fail.
 */
export async function startUpstream() {
  const [seen, upstream] = [[], { usages: [], status: 200 }];
  const server = createServer(async (request, response) => {
    const { model, messages } = await json(request);
    if (upstream.status !== 200) return response.writeHead(upstream.status).end();
    const text = model + messages.map((message) => JSON.stringify(message)).join();
    const input = Math.floor(text.length / 4);
    const cached = Math.floor(Math.max(0, ...seen.map((old) => sharedLength(old, text))) / 4);
    seen.push(text);
    upstream.usages.push({ input, cached });
    const details = model === "no-details" ? undefined : { cached_tokens: cached };
    const usage = { prompt_tokens: input, completion_tokens: 2, prompt_tokens_details: details };
    const message = { role: "assistant", content: `Reply ${seen.length}.` };
    const choices = [{ index: 0, message, finish_reason: "stop" }];
    response.setHeader("content-type", "application/json");
    response.end(JSON.stringify({ choices, usage: model === "no-usage" ? undefined : usage }));
  });
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  return Object.assign(upstream, { url: `http://127.0.0.1:${server.address().port}/v1` });
}

function sharedLength(one, other) {
  let length = 0;
  while (length < one.length && one[length] === other[length]) length += 1;
  return length;
}

/** One conversation. The function that it gives takes a turn. */
export function converse(host, fields, headers = {}) {
  const history = [];
  const all = { "x-prompt-host-conversation": randomUUID(), ...headers };
  return async (system, said = "Go on.", status = 200) => {
    history.push({ role: "user", content: said });
    const messages = [{ role: "system", content: system }, ...history];
    const reply = await fetch(`${host.url}/v1/chat/completions`, {
      method: "POST",
      headers: { "content-type": "application/json", ...all },
      body: JSON.stringify({ ...fields, messages }),
    });
    const body = await reply.text();
    assert.equal(reply.status, status, body);
    if (status !== 200) return history.pop();
    history.push({ role: "assistant", content: JSON.parse(body).choices[0].message.content });
  };
}
