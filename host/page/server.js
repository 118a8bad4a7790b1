// Asks the server, and puts its answers in the state. It draws nothing.

const POLL_MILLIS = 1000;
/** An answer that takes longer is still waited for, but the page says that it is behind. */
const LATE_MILLIS = 2500;
const ANSWER_MILLIS = 30_000;
const ROWS = 30;
const NO_ANSWER = { code: "No answer", message: "The page will ask again.", hint: "" };

/**
 * The status is 0 where there was no answer.
 * @param {string} token
 * @param {string} path Relative, so that a proxy can serve the page under a prefix.
 * @param {object} [body]
 * @returns {Promise<{status: number, value?: any, problem?: Diagnostic}>}
 */
async function ask(token, path, body) {
  const headers = new Headers(body ? { "Content-Type": "application/json" } : {});
  if (token) headers.set("X-Prompt-Host-Token", token);
  try {
    const response = await fetch(path, {
      method: body ? "POST" : "GET",
      body: JSON.stringify(body),
      headers,
      signal: AbortSignal.timeout(ANSWER_MILLIS),
    });
    const [status, value] = [response.status, await response.json()];
    return response.ok ? { status, value } : { status, problem: value.error ?? NO_ANSWER };
  } catch {
    return { status: 0, problem: NO_ANSWER };
  }
}

/** The Prompt view needs none of the lists. @param {Place} place */
export function trafficPath(place) {
  if (place.view !== "traffic") return "api/traffic?limit=0";
  const query = new URLSearchParams({ order: place.order });
  if (!place.all) query.set("limit", String(ROWS));
  for (const name of ["client", "model", "variant"]) {
    const only = place[`only-${name}`];
    if (only) query.set(name, only);
  }
  return `api/traffic?${query}`;
}

let [latestPoll, nextPoll] = [0, 0];

/**
 * Asks now and then each second, until the token is refused. It waits for nothing else, so a
 * server that hangs is noticed whatever else was asked.
 * @type {(state: State, onChange: () => void) => Promise<void>}
 */
export async function poll(state, onChange) {
  clearTimeout(nextPoll);
  const turn = ++latestPoll;
  if (!document.hidden) {
    const timer = setTimeout(() => {
      if (turn !== latestPoll) return;
      state.outage = NO_ANSWER.code;
      onChange();
    }, LATE_MILLIS);
    const paths = ["api/plugins", "api/cache", trafficPath(state.place)];
    const answers = await Promise.all(paths.map((path) => ask(state.token, path)));
    clearTimeout(timer);
    if (turn !== latestPoll) return;
    const { status, problem } = answers.find((it) => it.problem) ?? answers[0];
    if (status === 401) {
      Object.assign(state, { isLocked: true, refusals: state.token ? state.refusals + 1 : 0 });
      Object.assign(state, { token: "", outage: "" });
    } else if (problem) state.outage = status ? `Refused: ${problem.message}` : problem.code;
    else takeUp(state, answers[0].value, answers[1].value, answers[2].value);
    onChange();
    if (status === 401) return;
  }
  nextPoll = setTimeout(poll, POLL_MILLIS, state, onChange);
}

/** @type {(state: State, listing: Listing, cache: CacheReport, traffic: Traffic) => void} */
function takeUp(state, listing, cache, traffic) {
  state.polled = { listing, cache, traffic, time: Date.now() / 1000 };
  Object.assign(state, { outage: "", isLocked: false, refusals: 0 });
  const ids = traffic.conversations.map(({ id }) => id);
  if (!ids.includes(state.firstShown)) state.firstShown = ids[0] ?? "";
}

/** @type {(place: Place, traffic: Traffic) => object} */
function renderRequest(place, traffic) {
  /** @param {string} name */
  const given = (name) => place[name]?.trim() || undefined;
  const tools = new Set(given("tools")?.match(/[^\s,]+/g));
  return {
    model: given("model") ?? "",
    provider: (place.provider ?? traffic.provider).trim() || undefined,
    client: given("client"),
    variant: given("variant"),
    mode: given("mode"),
    personality: given("personality"),
    agent: given("agent"),
    tools: [...tools].map((name) => ({ name })),
    turn: { channel: given("channel"), phase: given("phase"), date: given("date") },
  };
}

/** The turn that the address names, or else the latest. @param {State} state */
export function shownTurn({ place, conversation }) {
  const turns = conversation.value?.turns ?? [];
  return place.request ? turns.find((it) => String(it.request) === place.request) : turns.at(-1);
}

/** Asks for what the place needs beside the poll. @type {(state: State, onChange: () => void) => void} */
export function askForPlace(state, onChange) {
  if (!state.polled || state.isLocked || state.outage) return;
  const { listing, cache, traffic } = state.polled;
  /**
   * Asks when the question, its `version` or the process is new, and drops an answer that a later
   * question has overtaken.
   * @type {(kept: Kept<unknown>, path: string, version: number, body?: object) => Promise<void>}
   */
  const follow = async (kept, path, version, body) => {
    const question = JSON.stringify([listing.process, version, path, body]);
    if (question === kept.question) return;
    if (path !== kept.path) Object.assign(kept, { value: undefined, problem: undefined });
    Object.assign(kept, { question, path });
    /** @param {Partial<Kept<unknown>>} change */
    const tell = (change) => {
      if (question !== kept.question) return;
      Object.assign(kept, change);
      onChange();
    };
    const timer = setTimeout(tell, LATE_MILLIS, { isLate: true });
    const { status, value = kept.value, problem } = await ask(state.token, path, body);
    clearTimeout(timer);
    tell({ value, problem, isLate: false });
    // The next poll asks again, unless the answer could only be the same.
    if (question === kept.question && [0, 401, 408, 503].includes(status)) kept.question = "";
  };
  if (state.place.view !== "traffic") {
    follow(state.preview, "api/preview", listing.generation, renderRequest(state.place, traffic));
    return;
  }
  const id = state.place.conversation || state.firstShown;
  const turns = traffic.conversations.find((it) => it.id === id)?.turns ?? cache.requests;
  if (id) follow(state.conversation, `api/traffic/${encodeURIComponent(id)}`, turns);
  const turn = shownTurn(state);
  if (turn && traffic.capture) follow(state.changes, `api/captures/${turn.request}/changes`, 0);
}
