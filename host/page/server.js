// Asking the server

import { byId, control } from "./dom.js";
import { lock, unlock } from "./page.js";
import { drawPanels, drawPrompt, haveSameFiles, showConnection } from "./panels.js";
import { ANSWER_MILLIS, NO_ANSWER, POLL_MILLIS, state } from "./state.js";

/** An answer in the service's error shape. */
class Refusal extends Error {
  /**
   * @param {number} status
   * @param {Diagnostic} problem
   */
  constructor(status, problem) {
    super(problem.message);
    this.status = status;
    this.problem = problem;
  }
}

/**
 * @template T
 * @param {string} path Relative, so that a proxy can serve the page under a prefix.
 * @param {object} [body]
 * @returns {Promise<T>}
 */
async function ask(path, body) {
  const headers = new Headers(body ? { "Content-Type": "application/json" } : {});
  if (state.token) headers.set("X-Prompt-Host-Token", state.token);
  const response = await fetch(path, {
    method: body ? "POST" : "GET",
    body: JSON.stringify(body),
    headers,
    signal: AbortSignal.timeout(ANSWER_MILLIS),
  });
  const json = await response.json();
  if (!response.ok) throw new Refusal(response.status, json.error);
  return json;
}

function renderRequest() {
  /** @param {string} name */
  const given = (name) => control(name).value.trim() || undefined;
  const tools = new Set(given("tools")?.match(/[^\s,]+/g));
  return {
    model: given("model") ?? "",
    provider: given("provider"),
    mode: given("mode"),
    personality: given("personality"),
    agent: given("agent"),
    tools: [...tools].map((name) => ({ name })),
    turn: { channel: given("channel"), phase: given("phase"), date: given("date") },
  };
}

let latestPreview = 0;

export async function refreshPreview() {
  const turn = ++latestPreview;
  const generation = state.listing?.generation ?? 0;
  /** @type {Partial<typeof state>} */
  let result;
  try {
    /** @type {Preview} */
    const preview = await ask("api/preview", renderRequest());
    result = { preview, failure: null, answered: preview.generation };
  } catch (error) {
    // The next poll asks again, unless the answer could only be the same.
    const isFinal = error instanceof Refusal && ![401, 408, 503].includes(error.status);
    const failure = error instanceof Refusal ? error.problem : NO_ANSWER;
    result = { failure, answered: isFinal ? generation : 0 };
  }
  if (turn !== latestPreview) return;
  Object.assign(state, result);
  drawPrompt();
  drawPanels();
}

async function refreshCache() {
  try {
    /** @type {CacheReport} */
    const cache = await ask("api/cache");
    state.mayHaveGateway = cache.gateway;
    state.cache = cache.gateway ? cache : null;
  } catch (error) {
    state.mayHaveGateway = !(error instanceof Refusal && error.status === 404);
    state.cache = null;
  }
}

async function refresh() {
  /** @type {Listing} */
  const listing = await ask("api/plugins");
  state.listing = listing;
  if (byId("app").hidden) unlock();
  const isOfOtherFiles = state.preview && !state.failure && !haveSameFiles(listing, state.preview);
  if (state.answered !== listing.generation || isOfOtherFiles) await refreshPreview();
  if (state.mayHaveGateway) await refreshCache();
  drawPanels();
  showConnection(`Live · generation ${listing.generation}`, "good");
}

export async function poll() {
  try {
    if (document.hidden) state.answered = 0;
    else await refresh();
  } catch (error) {
    // The server may come back as another process, which counts generations from 1 again.
    Object.assign(state, { answered: 0, mayHaveGateway: true });
    if (error instanceof Refusal && error.status === 401) return lock();
    showConnection(error instanceof Refusal ? error.message : "No answer · retrying", "error");
  }
  setTimeout(poll, POLL_MILLIS);
}
