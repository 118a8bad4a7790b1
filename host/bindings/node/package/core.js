// The native module's calls, with their JSON read and their errors thrown.
const { existsSync } = require("node:fs");
const { join } = require("node:path");
const native = require("./native.node");

class PromptHostError extends Error {
  name = "PromptHostError";

  constructor({ message, code, hint, causes = [] }) {
    super([message, ...causes.map((cause) => cause.message)].join("\n"));
    Object.assign(this, { code, hint, causes });
  }
}

const HINT = "index.d.ts has the type of each argument";

/** Gives `value`, which may be absent. The native module's own errors would not name it. */
function expect(name, value, type) {
  const found = Array.isArray(value) ? "array" : typeof value;
  if (value == null || found === type) return value ?? undefined;
  const message = `\`${name}\` must be of type ${type}, not ${found}`;
  throw new PromptHostError({ message, code: "invalid-option", hint: HINT });
}

/** Gives what `read` does, and names the argument if that fails. */
function reading(name, read, code = "invalid-option") {
  try {
    return read();
  } catch (error) {
    const message = `\`${name}\` cannot be read: ${error.message}`;
    throw new PromptHostError({ message, code, hint: HINT });
  }
}

/** `JSON.stringify` would leave a function out, and write a `Map` or a `Set` as empty. */
function jsonOf(value) {
  return JSON.stringify(value ?? null, (key, it) => {
    if (typeof it !== "function" && !(it instanceof Map || it instanceof Set)) return it;
    throw new TypeError(`\`${key}\` is a ${it.constructor.name}`);
  });
}

/** The options that the native module spells in another way. */
const NATIVE_NAMES = new Map([
  ["appendOnly", "append-only"],
  ["cacheDir", "cache-dir"],
  ["openclawConfig", "openclaw-config"],
]);

function open(options) {
  const named = Object.entries(options).map(([name, it]) => [NATIVE_NAMES.get(name) ?? name, it]);
  const compiler = join(__dirname, "prompt-host");
  const json = reading("options", () => jsonOf({ ...Object.fromEntries(named), compiler }));
  try {
    return new native.Host(json);
  } catch (error) {
    if (!error.message.startsWith("{")) throw error;
    const found = JSON.parse(error.message).error;
    for (const [ours, theirs] of NATIVE_NAMES) {
      found.message = found.message.replace(new RegExp(`(?<=^|\`)${theirs}(?=[:\`])`, "g"), ours);
    }
    throw new PromptHostError(found);
  }
}

/** An adapter's options. The directory that an agent works in may be a stranger's, so is not read. */
function configuredIn(directory) {
  const config = join(directory, "host.toml");
  return existsSync(config) ? { config } : {};
}

async function settle(call) {
  const { json, body, turn, fallback } = await call;
  const fields = JSON.parse(json);
  if (fields.error) throw new PromptHostError(fields.error);
  return Object.assign(fields, body && { body }, turn && { turn }, fallback && { fallback });
}

/** `headers` is anything that `fetch` takes. A null name is as good as none. */
function factsOf({ headers, provider, client, model }) {
  return {
    headers: reading("headers", () => pairsOf(headers ?? {})),
    provider: expect("provider", provider, "string"),
    client: expect("client", client, "string"),
    model: expect("model", model, "string"),
  };
}

/** To build a `Headers` takes a good part of a whole call, so a plain object is read without one. */
function pairsOf(headers) {
  if (Object.getPrototypeOf(headers) !== Object.prototype) return [...new Headers(headers)];
  return Object.entries(headers).map(([name, value]) => [name.toLowerCase(), `${value}`.trim()]);
}

function emitWarning({ message, code, hint }) {
  process.emitWarning(message, { type: "PromptHostWarning", code, detail: hint });
}

module.exports = {
  PromptHostError,
  configuredIn,
  emitWarning,
  expect,
  factsOf,
  jsonOf,
  native,
  open,
  reading,
  settle,
};
