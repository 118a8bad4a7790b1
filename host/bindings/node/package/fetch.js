// A `fetch` that adds the overlay to each model call, and leaves the rest to another `fetch`.
const { factsOf, native, settle } = require("./core.js");

function wrapFetch(host, warn, { provider, client, fetch = globalThis.fetch }) {
  return async (input, init) => {
    // Its fields are getters, which a copy would lose.
    if (init instanceof Request) [input, init] = [new Request(input, init), undefined];
    // Not `instanceof`, since a program may have another library's `Request`.
    const own = typeof input?.url === "string" ? input : { url: String(input) };
    const signal = init?.signal === undefined ? own.signal : init.signal;
    signal?.throwIfAborted();
    const facts = factsOf({ headers: init?.headers ?? own.headers, provider, client });
    const request = new native.Request(init?.method ?? own.method ?? "GET", own.url, facts);

    const given = request.needsBody() ? (init?.body ?? own.body) : null;
    const { body, type } = await unlessAborted(read(given, signal), signal);
    const prepared = await unlessAborted(settle(host.prepare(request, body ?? "")), signal);
    if (prepared.refusal) return new Response(prepared.refusal.body, prepared.refusal);
    for (const warning of prepared.warnings) warn(warning);

    const send = async (form) => {
      const headers = new Headers(form.headers);
      if (type && !headers.has("content-type")) headers.set("content-type", type);
      const edited = typeof body === "string" ? form.body?.toString() : form.body;
      const sent = { ...init, headers };
      if (body != null) sent.body = edited ?? body;
      const response = await fetch(input, sent);
      if (response.ok) form.turn.record();
      return response;
    };
    const first = await send(prepared);
    if (first.status !== 400 || !prepared.fallback) return first;
    const second = await send(prepared.fallback);
    const [kept, dropped] = second.status === 400 ? [first, second] : [second, first];
    dropped.body?.cancel().catch(() => {});
    return kept;
  };
}

/** Text or bytes, and the content type that `fetch` would have given the body. */
async function read(body, signal) {
  if (body == null || typeof body === "string" || body instanceof Uint8Array) return { body };
  const whole = new Response(body);
  const stream = whole.body.pipeThrough(new TransformStream(), { signal: signal ?? undefined });
  const bytes = await new Response(stream).arrayBuffer();
  return { body: new Uint8Array(bytes), type: whole.headers.get("content-type") };
}

function unlessAborted(promise, signal) {
  if (!signal) return promise;
  return new Promise((resolve, reject) => {
    const abort = () => reject(signal.reason);
    if (signal.aborted) abort();
    signal.addEventListener("abort", abort);
    promise.then(resolve, reject).finally(() => signal.removeEventListener("abort", abort));
  });
}

module.exports = { wrapFetch };
