// Wraps the `fetch` that OpenClaw builds for each model. A provider plugin's hooks would reach only
// the providers that no other plugin owns.
const { configuredIn } = require("./core.js");
const { Host } = require("./index.js");

// These have a WebSocket or a `fetch` of their own, unless their transport is a managed one.
const RESPONSES = /^(openclaw-)?openai-(chatgpt-)?responses/;
const WRAPPED = /^(anthropic-messages|openai-completions|(azure-)?openai-(chatgpt-)?responses)$/;

let host;

/** `ai` is OpenClaw's own `@openclaw/ai`. OpenClaw registers a plugin several times. */
function attach(ai, catalogOf, api) {
  host ??= wrapTransport(ai, api);
  api.on("before_agent_run", (_, run) => {
    const config = api.runtime.config.current();
    return decide(apisOf(run, config, catalogOf({ config, agentId: run.agentId })?.entries ?? []));
  });
}

function wrapTransport(ai, { logger, runtime }) {
  const onWarning = ({ message, hint }) => logger.warn(`prompt-host: ${message} (${hint})`);
  const host = new Host({ ...configuredIn(runtime.state.resolveStateDir()), onWarning });
  const own = ai.getAiTransportHost();
  ai.configureAiTransportHost({
    ...own,
    requiresManagedTransport: (it) => RESPONSES.test(it.api) || own.requiresManagedTransport(it),
    buildModelFetch(model, ...rest) {
      const fetch = own.buildModelFetch(model, ...rest);
      return host.createFetch({ provider: model.provider, client: "openclaw", fetch });
    },
  });
  return host;
}

/** The APIs that a run may call. A run with no provider is another program's, such as Claude Code's. */
function apisOf({ modelProviderId: provider = "cli", modelId }, config, catalog) {
  // It has Anthropic's API, and a client of its own.
  if (provider === "anthropic-vertex") return [provider];
  const models = catalog.filter((it) => it.provider === provider && it.api);
  const own = models.find((it) => it.id === modelId) ?? config.models?.providers?.[provider];
  if (own?.api) return [own.api];
  return models.length > 0 ? models.map((it) => it.api) : [provider];
}

/** The host warns of a call that it cannot edit, or refuses it. Nothing is sent here. */
async function decide(apis) {
  const unedited = apis.find((it) => !WRAPPED.test(it));
  const ask = host.createFetch({ fetch: async () => new Response() });
  const reply = unedited && (await ask(`/${unedited}`, { method: "POST" }));
  if (!reply || reply.ok) return { outcome: "pass" };
  const { code, message } = (await reply.json()).error;
  return { outcome: "block", reason: code, message };
}

module.exports = { attach };
