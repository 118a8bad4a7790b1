// Constants, and all that the page knows.

export const POLL_MILLIS = 1000;
export const TYPING_MILLIS = 150;
export const ANSWER_MILLIS = 30_000;
export const PLUGIN_TONES = 6;
export const BREAKS_SHOWN = 8;
export const MODELS = ["gpt-5.4", "mimo-v2-pro", "claude-sonnet-4-6"];
export const PROVIDERS = ["anthropic", "openai", "openrouter"];
export const EXTRAS = ["agent", "tools", "channel", "phase", "date"];

export const NO_ANSWER = { code: "No answer", message: "The page will ask again.", hint: "" };

/** @type {Record<string, string>} */
export const LEVELS = {
  applied: "good",
  loaded: "good",
  listed: "good",
  failed: "error",
  skipped: "info",
  missing: "info",
  "left-out": "info",
  hidden: "info",
  ineligible: "info",
};

export const state = {
  /** @type {Listing | null} */
  listing: null,
  /** The last one that was made, which stays on the page, dimmed, after a failure. */
  preview: /** @type {Preview | null} */ (null),
  /** @type {Diagnostic | null} */
  failure: null,
  /** @type {CacheReport | null} */
  cache: null,
  /** The generation that has answered for the form, with a preview or a refusal. */
  answered: 0,
  mayHaveGateway: true,
  token: "",
};
