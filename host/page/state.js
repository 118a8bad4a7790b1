// Constants, and all that the page knows.

export const POLL_MILLIS = 1000;
export const TYPING_MILLIS = 150;
/** An answer that takes longer is still waited for, but the page says that it is behind. */
export const LATE_MILLIS = 2500;
export const ANSWER_MILLIS = 30_000;
export const PLUGIN_TONES = 6;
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
  isPreviewLate: false,
  /** @type {CacheReport | null} */
  cache: null,
  /** @type {Traffic | null} */
  traffic: null,
  /** @type {ConversationTurns | null} */
  conversation: null,
  /** @type {{request: number, found: RequestChanges | null, problem: Diagnostic | null} | null} */
  changes: null,
  /** @type {Place} */
  place: { view: "", conversation: "", request: "" },
  /** The conversation that is shown while the address names none. */
  firstShown: "",
  /** Why the page is not live, or empty. */
  outage: "",
  /** When the server last answered, in seconds since 1970. */
  heard: 0,
  token: "",
};
