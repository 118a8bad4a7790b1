// The package's API, which index.d.ts describes.
const {
  PromptHostError,
  emitWarning,
  expect,
  factsOf,
  jsonOf,
  open,
  reading,
  settle,
} = require("./core.js");
const { wrapFetch } = require("./fetch.js");

class Host {
  #host;
  #warn;

  constructor(options) {
    const { onWarning, ...rest } = expect("options", options, "object") ?? {};
    this.#warn = expect("onWarning", onWarning, "function") ?? emitWarning;
    this.#host = open(rest);
    this.fetch = this.createFetch();
  }

  async ready() {
    await settle(this.#host.load());
  }

  async apply(body, options) {
    const isText = typeof body === "string";
    if (!isText && !(body instanceof Uint8Array)) {
      const [message, hint] = ["the body is not a string or bytes", "give it to JSON.stringify"];
      throw new PromptHostError({ message, code: "invalid-body", hint });
    }
    const api = expect("api", expect("options", options, "object")?.api, "string") ?? "";
    const applied = await settle(this.#host.apply(body, api, factsOf(options ?? {})));
    if (isText) applied.body = applied.body.toString();
    applied.headers = Object.fromEntries(applied.headers);
    return applied;
  }

  async render(request) {
    const json = () => (typeof request === "string" ? request : (jsonOf(request) ?? "null"));
    return settle(this.#host.render(reading("request", json, "invalid-request")));
  }

  createFetch(options) {
    const { provider, client } = factsOf(expect("options", options, "object") ?? {});
    const fetch = expect("fetch", options?.fetch, "function");
    return wrapFetch(this.#host, this.#warn, { provider, client, fetch });
  }
}

module.exports = { Host, PromptHostError };
