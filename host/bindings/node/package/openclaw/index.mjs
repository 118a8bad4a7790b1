// OpenClaw runs a new copy of a plugin's folder each time, so this one only loads the package.
import { createRequire } from "node:module";
import { getPreparedModelCatalogSnapshot } from "openclaw/plugin-sdk/agent-runtime";
// It sets up the transport that we wrap.
import "openclaw/plugin-sdk/provider-transport-runtime";

const sdk = createRequire(import.meta.url).resolve(
  "openclaw/plugin-sdk/provider-transport-runtime",
);

export default {
  id: "prompt-host",
  register(api) {
    // To list its commands, OpenClaw loads a plugin with no runtime.
    if (api.registrationMode === "cli-metadata") return;
    const { attach } = createRequire(api.source)("../openclaw.js");
    attach(createRequire(sdk)("@openclaw/ai"), getPreparedModelCatalogSnapshot, api);
  },
};
