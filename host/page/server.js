// Asking the server

import { byId, control } from "./dom.js";
import { lock, unlock } from "./page.js";
import { drawPanels, drawPrompt } from "./panels.js";
import { ANSWER_MILLIS, LATE_MILLIS, NO_ANSWER, POLL_MILLIS, state } from "./state.js";
import { drawStatus } from "./status.js";
import { drawTraffic, shownConversation, shownTurn } from "./traffic/view.js";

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

/**
 * Keeps one answer current. It asks when the question or its `version` is new, or the process
 * is, and drops an answer that a later question has overtaken.
 * @template T
 * @param {(answer: T | null, problem: Diagnostic | null, version: number) => void} use
 * @param {() => void} [onLate]
 * @returns {(path: string, version: number, body?: object) => Promise<void>}
 */
function follower(use, onLate) {
  let [asked, latest] = ["", 0];
  return async (path, version, body) => {
    const question = JSON.stringify([state.listing?.process, path, version, body]);
    if (question === asked) return;
    asked = question;
    const turn = ++latest;
    const timer = setTimeout(() => turn === latest && onLate?.(), LATE_MILLIS);
    const [outcome] = await Promise.allSettled([ask(path, body)]);
    clearTimeout(timer);
    if (turn !== latest) return;
    if (outcome.status === "fulfilled") return use(outcome.value, null, version);
    const refusal = outcome.reason instanceof Refusal ? outcome.reason : null;
    // The next poll asks again, unless the answer could only be the same.
    if (!refusal || [401, 408, 503].includes(refusal.status)) asked = "";
    use(null, refusal?.problem ?? NO_ANSWER, version);
  };
}

const followPreview = follower(
  (/** @type {Preview | null} */ preview, failure) => {
    Object.assign(state, { preview: preview ?? state.preview, failure, isPreviewLate: false });
    drawPrompt();
    draw();
  },
  () => {
    state.isPreviewLate = true;
    drawStatus();
  },
);

const followConversation = follower((/** @type {ConversationTurns | null} */ conversation) => {
  state.conversation = conversation ?? state.conversation;
  if (conversation) showPlace();
});

const followChanges = follower((/** @type {RequestChanges | null} */ found, problem, request) => {
  state.changes = { request, found, problem };
  draw();
});

function draw() {
  drawStatus();
  if (state.place.view === "traffic") drawTraffic();
  else drawPanels();
}

/** Draws the view that the address names, and asks for what it lacks. */
export function showPlace() {
  draw();
  if (!state.listing) return;
  if (state.place.view !== "traffic") {
    followPreview("api/preview", state.listing.generation, renderRequest());
    return;
  }
  const [conversation, turn] = [shownConversation(), shownTurn()];
  if (conversation) followConversation(`api/traffic/${conversation.id}`, conversation.turns);
  if (turn && state.traffic?.capture) {
    followChanges(`api/captures/${turn.request}/changes`, turn.request);
  }
}

/** @param {string} outage Empty when it is over. */
function setOutage(outage) {
  if (outage === state.outage) return;
  state.outage = outage;
  drawPrompt();
  drawStatus();
}

/** @type {(listing: Listing, cache: CacheReport, traffic: Traffic) => void} */
function takeUp(listing, cache, traffic) {
  // Requests count from 1 again in another process.
  if (listing.process !== state.listing?.process) state.conversation = state.changes = null;
  Object.assign(state, { listing, cache, traffic, heard: Date.now() / 1000 });
  // The field follows its default until someone, or the address, gives it a value.
  control("provider").defaultValue = traffic.provider;
  setOutage("");
  if (byId("app").hidden) unlock();
  showPlace();
}

let latestPoll = 0;
let nextPoll = 0;

/** It never waits for a preview, so a server that hangs is noticed whatever else is asked. */
export async function poll() {
  clearTimeout(nextPoll);
  const turn = ++latestPoll;
  if (!document.hidden) {
    const timer = setTimeout(() => turn === latestPoll && setOutage(NO_ANSWER.code), LATE_MILLIS);
    const asking = Promise.all([ask("api/plugins"), ask("api/cache"), ask("api/traffic")]);
    const [outcome] = await Promise.allSettled([asking]);
    clearTimeout(timer);
    if (turn !== latestPoll) return;
    if (outcome.status === "fulfilled") takeUp(...outcome.value);
    else if (!(outcome.reason instanceof Refusal)) setOutage(NO_ANSWER.code);
    else if (outcome.reason.status !== 401) setOutage(`Refused: ${outcome.reason.message}`);
    else {
      setOutage("");
      return lock();
    }
  }
  nextPoll = setTimeout(poll, POLL_MILLIS);
}
