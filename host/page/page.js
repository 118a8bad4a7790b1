// The server's answers, as far as the page reads them. /openapi.json has them in full.
/**
 * @typedef {{code: string, message: string, hint: string, severity?: string, causes?: Diagnostic[]}} Diagnostic
 * @typedef {{id: string, zone: string, source: string, text: string}} Section
 * @typedef {{status: string, reason?: string}} Outcome
 * @typedef {Outcome & {name: string, tokens: number, "raw-chars": number, "injected-chars": number}} FileCost
 * @typedef {Outcome & {name: string, version: string | null, sha256: string | null}} PluginOutcome
 * @typedef {{change: "kept" | "removed" | "added", text: string}} DiffLine
 * @typedef {{chars: number, tokens: number}} Cost
 *
 * @typedef {object} Preview
 * @property {number} generation
 * @property {{sections: Section[], plugins: PluginOutcome[], diagnostics: Diagnostic[],
 *   hints: Record<string, string>, fingerprint: Record<string, string>}} render
 * @property {{tokenizer: string, approximate: boolean, totals: Record<string, Cost>,
 *   sections: Cost[], files: FileCost[], skills: FileCost[]}} costs
 * @property {{id: string, core: string, diff: DiffLine[]}[]} overridable
 * @property {string[]} aliases
 *
 * @typedef {PluginOutcome & {source: string, description: string,
 *   priority: number, models: string[], providers: string[],
 *   "turn-aware": boolean, settings: Record<string, string>, calls: number,
 *   failures: Record<string, number>}} PluginFile
 * @typedef {{generation: number, plugins: PluginFile[], diagnostics: Diagnostic[]}} Listing
 *
 * @typedef {{time: number, model: string, cause: string, place: string, fix: string}} CacheBreak
 * @typedef {{gateway: boolean, requests: number, "input-tokens": number, "cached-tokens": number,
 *   "written-tokens": number, "hit-rate": number | null, conversations: number,
 *   breaks: CacheBreak[]}} CacheReport
 *
 * @typedef {Section & {tokens: number, anchor: string, tone: string}} Part
 * @typedef {Node | string | false | null | undefined} Child
 */

const POLL_MILLIS = 1000;
const TYPING_MILLIS = 150;
const ANSWER_MILLIS = 30_000;
const PLUGIN_TONES = 6;
const BREAKS_SHOWN = 8;
const MODELS = ["gpt-5.4", "mimo-v2-pro", "claude-sonnet-4-6"];
const PROVIDERS = ["anthropic", "openai", "openrouter"];
const EXTRAS = ["agent", "tools", "channel", "phase", "date"];

const NO_ANSWER = { code: "No answer", message: "The page will ask again.", hint: "" };

/** @type {Record<string, string>} */
const LEVELS = {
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

const state = {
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

// Building the document. Strings only ever become text nodes and attribute values.

/** @param {string} id */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
const form = /** @type {HTMLFormElement} */ (byId("request"));

/** @param {string} name */
const control = (name) => /** @type {HTMLInputElement} */ (form.elements.namedItem(name));

/**
 * @param {string} selector A tag and its classes, such as `p.quiet`.
 * @param {Record<string, string>} attributes
 * @param {Child[]} children
 */
function el(selector, attributes, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length > 0) element.className = classes.join(" ");
  for (const [name, value] of Object.entries(attributes)) setAttribute(element, name, value);
  for (const child of children) if (child) element.append(child);
  return element;
}

/** @type {(element: HTMLElement, name: string, value: string) => void} */
function setAttribute(element, name, value) {
  // The content security policy allows styles only through this interface.
  if (name === "style") element.style.cssText = value;
  else element.setAttribute(name, value);
}

/**
 * Gives `parent` these children by editing the nodes that it has, so that focus, selection, scroll
 * and open details survive. Nodes pair up by id, or else by their place among those of their tag.
 * @param {HTMLElement} parent
 * @param {(Node | false | null)[]} children
 */
function patch(parent, children) {
  const old = keyed([...parent.childNodes]);
  const fresh = keyed(children.filter((child) => child instanceof Node));
  for (const [key, node] of old) if (!fresh.has(key)) parent.removeChild(node);
  let next = parent.firstChild;
  for (const [key, wanted] of fresh) {
    const node = old.get(key) ?? wanted;
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
    if (!node.isEqualNode(wanted)) update(node, wanted);
  }
}

/** @param {Node[]} nodes */
function keyed(nodes) {
  /** @type {Map<string, number>} */
  const seen = new Map();
  return new Map(
    nodes.map((node) => {
      const name = `${node.nodeName} ${node instanceof Element ? node.id : ""}`;
      seen.set(name, (seen.get(name) ?? 0) + 1);
      return [`${seen.get(name)} ${name}`, node];
    }),
  );
}

/** @type {(node: Node, wanted: Node) => void} */
function update(node, wanted) {
  if (!(node instanceof HTMLElement && wanted instanceof HTMLElement)) {
    node.nodeValue = wanted.nodeValue;
    return;
  }
  for (const name of node.getAttributeNames()) {
    if (name !== "open" && !wanted.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (node.getAttribute(name) !== value) setAttribute(node, name, value);
  }
  patch(node, [...wanted.childNodes]);
}

/** @param {number} value */
const figure = (value) => value.toLocaleString("en-US");

/** @type {(count: number, noun: string) => string} */
const counted = (count, noun) => `${figure(count)} ${noun}${count === 1 ? "" : "s"}`;

/** @param {{tokens: number}[]} parts */
const tokensOf = (parts) => parts.reduce((sum, part) => sum + part.tokens, 0);

/** @type {(text: string, level?: string) => HTMLElement} */
const badge = (text, level = LEVELS[text] ?? "warning") =>
  el("span.badge", { "data-level": level }, text);

/** @param {[string, Child][]} pairs Those without a value are left out. */
function facts(pairs) {
  const given = pairs.filter(([, value]) => value);
  return el(
    "dl",
    {},
    ...given.flatMap(([term, value]) => [el("dt", {}, term), el("dd", {}, value)]),
  );
}

// The prompt

/**
 * In the order first seen, so that a plugin keeps its colour when the request changes.
 * @type {string[]}
 */
const colouredPlugins = [];

/** @param {string} source */
function toneOf(source) {
  if (!source.startsWith("plugin:")) return source.split(":")[0];
  if (!colouredPlugins.includes(source)) colouredPlugins.push(source);
  return `plugin-${colouredPlugins.indexOf(source) % PLUGIN_TONES}`;
}

/** @type {(preview: Preview) => Part[]} */
const partsOf = ({ render, costs }) =>
  render.sections.map((section, index) => ({
    ...section,
    tokens: costs.sections[index].tokens,
    anchor: encodeURIComponent(`${section.id}-${section.source.replace(":", "-")}`),
    tone: toneOf(section.source),
  }));

/** @type {(parts: Part[], draw: (part: Part) => Node, ...boundary: Node[]) => Node[]} */
const aroundBoundary = (parts, draw, ...boundary) => [
  ...parts.filter((part) => part.zone === "stable").map(draw),
  ...boundary,
  ...parts.filter((part) => part.zone === "dynamic").map(draw),
];

/** @type {(preview: Preview, parts: Part[]) => Node[]} */
function overview({ costs }, parts) {
  const { stable, dynamic } = costs.totals;
  /** @type {(zone: string, note: string) => Node} */
  const half = (zone, note) =>
    el(
      "p.row",
      { id: `${zone}-total` },
      el("strong", {}, figure(costs.totals[zone].tokens)),
      el("b", {}, `${zone} tokens`),
      el("span.quiet", {}, note),
    );
  /** @param {Part} part */
  const segment = ({ id, source, tokens, tone }) =>
    el("span", {
      "data-tone": tone,
      style: `flex-grow: ${tokens};`,
      title: `${id}, from ${source}: ${counted(tokens, "token")}`,
    });
  const sources = Map.groupBy(parts, (part) =>
    part.tone === "file" ? "workspace files" : part.source.replace("plugin:", ""),
  );
  const legend = [...sources].map(([name, own]) =>
    el(
      "li",
      { "data-tone": own[0].tone },
      el("span.swatch", {}),
      name,
      el("span.quiet", {}, figure(tokensOf(own))),
    ),
  );
  const share = Math.round((100 * stable.tokens) / (stable.tokens + dynamic.tokens || 1));
  const accuracy = costs.approximate ? ", an approximation for this model" : "";
  return [
    el(
      "div.halves",
      {},
      half("stable", `${share}% of the prompt, the same on every turn`),
      half("dynamic", "below the cache boundary"),
    ),
    el(
      "div.bar",
      { role: "img", "aria-label": "Each section's share of the tokens" },
      ...aroundBoundary(parts, segment, el("i", { title: "Cache boundary" })),
    ),
    el(
      "ul.legend",
      {},
      ...legend,
      el("li.figure", {}, `Counted with ${costs.tokenizer}${accuracy}`),
    ),
  ];
}

/** One stop for Tab; the arrow keys move within it. @param {Part[]} parts */
function outline(parts) {
  /** @param {Part} part */
  const link = (part) =>
    el(
      "a",
      {
        id: `to-${part.anchor}`,
        href: `#${part.anchor}`,
        tabindex: part === parts[0] ? "0" : "-1",
        title: part.source,
        "data-tone": part.tone,
      },
      el("span.swatch", {}),
      el("span.name", {}, part.tone === "file" ? part.source.replace("file:", "") : part.id),
      el("span.figure", {}, figure(part.tokens)),
    );
  const boundary = el(
    "a.boundary",
    { id: "to-boundary", href: "#boundary", tabindex: "-1" },
    "cache boundary",
  );
  return aroundBoundary(parts, link, boundary);
}

/** @type {(preview: Preview, parts: Part[]) => Node[]} */
function sections(preview, parts) {
  /** @type {(zone: string, title: string) => Node} */
  const head = (zone, title) => {
    const { tokens, chars } = preview.costs.totals[zone];
    const fingerprint = preview.render.fingerprint[zone];
    return el(
      "div.zone.row",
      { id: `${zone}-half` },
      el("b", {}, title),
      el("code.quiet", { title: fingerprint }, fingerprint.slice(0, "sha256:".length + 12)),
      el("span.figure", {}, `${counted(chars, "character")} · ${counted(tokens, "token")}`),
    );
  };
  const boundary = el("p.boundary", { id: "boundary", tabindex: "-1" }, "Cache boundary");
  return [
    head("stable", "Stable half"),
    ...aroundBoundary(
      parts,
      (part) => section(preview, part),
      boundary,
      head("dynamic", "Dynamic half"),
    ),
  ];
}

/** @type {(preview: Preview, part: Part) => Node} */
function section(preview, part) {
  const isOverlay = part.source.startsWith("plugin:");
  const replaced = replacedBy(preview, part);
  return el(
    "article.section",
    { id: part.anchor, tabindex: "-1", "data-tone": part.tone },
    el(
      "header.row",
      {},
      el("h3", {}, part.id),
      el("span.source", {}, part.source),
      isOverlay && el("span.quiet", {}, replaced ? "replaces the core text" : "added"),
      el("span.figure", {}, counted(part.tokens, "token")),
    ),
    replaced && control("changes").checked ? diff(replaced.diff) : el("pre", {}, part.text),
  );
}

/** @type {(preview: Preview, part: Part) => Preview["overridable"][number] | undefined} */
const replacedBy = ({ overridable }, part) =>
  overridable.find(({ id, core }) => core && id === part.id && part.source.startsWith("plugin:"));

/** @param {DiffLine[]} lines */
function diff(lines) {
  const tags = { kept: "span", removed: "del", added: "ins" };
  const block = el("pre.diff", {});
  for (const { change, text } of lines) block.append(el(tags[change], {}, text));
  return block;
}

// The panels

/** @type {(id: string, title: string, note: string, items: Node[]) => Node} */
const panel = (id, title, note, items) =>
  el(
    "section.card",
    { id, "aria-label": title },
    el("header.card-head", {}, el("h2", {}, title), el("span.quiet", {}, note)),
    el(`ul.items.${id}`, {}, ...items),
  );

/** @type {(listing: Listing, preview: Preview | null, parts: Part[]) => Node} */
function pluginsPanel(listing, preview, parts) {
  const { plugins } = listing;
  const outcomes = preview && haveSameFiles(listing, preview) ? preview.render.plugins : plugins;
  const items = plugins.map((file, index) => plugin(file, outcomes[index], parts));
  const applied = outcomes.filter(({ status }) => status === "applied").length;
  const note = outcomes === plugins ? "" : `${applied} of ${plugins.length} applied`;
  return panel("plugins", "Plugins", note, items);
}

/**
 * A generation's number cannot tell: each replica, and each restart, counts from 1.
 * @type {(listing: Listing, preview: Preview) => boolean}
 */
const haveSameFiles = ({ plugins }, { render }) => digests(plugins) === digests(render.plugins);

/** @param {PluginOutcome[]} files */
const digests = (files) => files.map(({ name, sha256 }) => `${name} ${sha256}`).join();

/** @type {(file: PluginFile, outcome: Outcome, parts: Part[]) => Node} */
function plugin(file, { status, reason }, parts) {
  const own = parts.filter((part) => status === "applied" && part.source === `plugin:${file.name}`);
  const failures = Object.entries(file.failures).map(
    ([code, count]) => `${code} × ${figure(count)}`,
  );
  const settings = Object.entries(file.settings).map(([key, value]) => `${key} = ${value}`);
  return el(
    "li",
    {
      id: `plugin-${file.name}`,
      "data-tone": own[0]?.tone ?? "core",
      "data-level": LEVELS[status],
    },
    el(
      "div.row",
      {},
      el("span.swatch", {}),
      el("h3", {}, file.name),
      el("span.quiet", {}, file.version),
      badge(status),
    ),
    file.description && el("p", {}, file.description),
    reason && el("p.problem", {}, reason),
    failures.length > 0 &&
      el("p.problem", { "data-level": "error" }, `Failed calls: ${failures.join(", ")}`),
    el(
      "details",
      {},
      el(
        "summary",
        {},
        file.sha256 ? el("code", {}, file.sha256.slice(0, 12)) : "no digest",
        own.length > 0 &&
          ` · ${counted(tokensOf(own), "token")} in ${counted(own.length, "section")}`,
      ),
      facts([
        ["Source", file.source],
        ["SHA-256", file.sha256 && el("code", {}, file.sha256)],
        ["Models", file.models.join(", ")],
        ["Providers", file.providers.join(", ")],
        ["Priority", String(file.priority)],
        ["Settings", settings.join(", ")],
        ["Sections", own.map((part) => part.id).join(", ")],
        ["Runs", file["turn-aware"] && "on every turn"],
        ["Calls", figure(file.calls)],
      ]),
    ),
  );
}

/** @param {Diagnostic} problem */
const diagnostic = ({ severity = "error", code, message, hint }) => [
  el("div.row", {}, el("h3", {}, code), badge(severity, severity)),
  el("p", {}, message),
  hint && el("p.quiet", {}, `Hint: ${hint}`),
];

/** @type {(listing: Listing, preview: Preview | null) => Node} */
function diagnosticsPanel(listing, preview) {
  const all = [...listing.diagnostics, ...(preview?.render.diagnostics ?? [])];
  const distinct = [...new Map(all.map((each) => [`${each.code} ${each.message}`, each])).values()];
  const items = ["error", "warning", "info"]
    .flatMap((severity) => distinct.filter((each) => each.severity === severity))
    .map((each) => el("li", {}, ...diagnostic(each)));
  return panel(
    "diagnostics",
    "Diagnostics",
    items.length > 0 ? figure(items.length) : "none",
    items,
  );
}

/** Whole files are in the prompt for all to see, so this lists the rest. @param {Preview} preview */
function filesPanel({ costs }) {
  const all = [...costs.files, ...costs.skills];
  const rest = all.filter(({ status }) => LEVELS[status] !== "good");
  const items = rest.map((file) => {
    const [kept, whole] = [file["injected-chars"], file["raw-chars"]];
    return el(
      "li",
      {},
      el("div.row", {}, el("h3", {}, file.name), badge(file.status)),
      kept > 0 && el("p", {}, `${figure(kept)} of ${counted(whole, "character")} in the prompt`),
      file.reason && el("p.quiet", {}, file.reason),
    );
  });
  const note = `${all.length - rest.length} whole`;
  return all.length > 0 && panel("files", "Files and skills", note, items);
}

/** @param {Preview} preview */
function hintsPanel({ render }) {
  const items = Object.entries(render.hints).map(([key, value]) =>
    el("li", {}, el("div.row", {}, el("h3", {}, key), el("span.figure", {}, value))),
  );
  return items.length > 0 && panel("hints", "Request hints", "", items);
}

/** @param {CacheReport} cache */
function cachePanel(cache) {
  const rate = cache["hit-rate"];
  const totals = el(
    "li",
    {},
    rate !== null && el("div.meter", { style: `--share: ${rate * 100}%;` }),
    facts([
      ["Requests", `${figure(cache.requests)} in ${counted(cache.conversations, "conversation")}`],
      ["Input tokens", figure(cache["input-tokens"])],
      ["Read from cache", figure(cache["cached-tokens"])],
      ["Written to cache", figure(cache["written-tokens"])],
    ]),
  );
  const breaks = cache.breaks.slice(0, BREAKS_SHOWN).map(({ time, model, cause, place, fix }) => {
    const when = new Date(time * 1000).toLocaleString([], {
      dateStyle: "short",
      timeStyle: "medium",
    });
    return el(
      "li",
      {},
      el("div.row", {}, el("h3", {}, model), el("p.figure", {}, when)),
      el("p.problem", { "data-level": "warning" }, cause),
      place && el("p", {}, place),
      fix && el("p.quiet", {}, `Fix: ${fix}`),
    );
  });
  const older = cache.breaks.length - breaks.length;
  if (older > 0) breaks.push(el("li.quiet", {}, `And ${counted(older, "older break")}`));
  const note = rate === null ? "no usage reported yet" : `${Math.round(rate * 100)}% hit rate`;
  return panel("cache", "Provider cache", note, [totals, ...breaks]);
}

/** @type {(id: string, values: string[]) => void} */
function suggest(id, values) {
  const options = [...new Set(values)].map((value) => el("option", { value }));
  patch(byId(id), options);
}

function drawPrompt() {
  const { preview, failure } = state;
  byId("app").classList.toggle("stale", failure !== null);
  const problems = failure ? [failure, ...(failure.causes ?? [])] : [];
  patch(
    byId("failure"),
    problems.map((each) => el("div.card", {}, ...diagnostic(each))),
  );
  if (!preview) return;
  const parts = partsOf(preview);
  const replaced = parts.filter((part) => replacedBy(preview, part));
  byId("replaced").textContent = `(${counted(replaced.length, "section")})`;
  patch(byId("overview"), overview(preview, parts));
  patch(byId("outline"), outline(parts));
  patch(byId("sections"), sections(preview, parts));
}

function drawPanels() {
  const { listing, cache } = state;
  if (!listing) return;
  const preview = state.failure ? null : state.preview;
  patch(byId("panels"), [
    pluginsPanel(listing, preview, preview ? partsOf(preview) : []),
    diagnosticsPanel(listing, preview),
    cache && cachePanel(cache),
    preview && filesPanel(preview),
    preview && hintsPanel(preview),
  ]);
  // A glob without its last star is a model id that it matches.
  const stems = listing.plugins.flatMap(({ models }) =>
    models.map((glob) => glob.replace(/\*$/, "")),
  );
  const ids = stems.filter((stem) => /^[^*?[{]+$/.test(stem));
  suggest("models", [...MODELS, ...(state.preview?.aliases ?? []), ...ids]);
  suggest("providers", [...PROVIDERS, ...listing.plugins.flatMap(({ providers }) => providers)]);
}

/** @type {(text: string, level: string) => void} */
function showConnection(text, level) {
  byId("connection").dataset.level = level;
  patch(byId("connection"), [new Text(text)]);
}

// Asking the server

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

async function refreshPreview() {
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

async function poll() {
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

// The token, the theme and the form

/**
 * Reads a remembered value, or sets it. A browser that blocks storage just forgets.
 * @type {(store: "localStorage" | "sessionStorage", key: string, value?: string) => string}
 */
function remembered(store, key, value) {
  try {
    if (value !== undefined) window[store].setItem(`prompt-host-${key}`, value);
    return window[store].getItem(`prompt-host-${key}`) ?? "";
  } catch {
    return value ?? "";
  }
}

/** Polling stops until the token's form is sent. */
function lock() {
  byId("refusal").textContent = state.token ? "The server refused that token." : "";
  state.token = remembered("sessionStorage", "token", "");
  byId("app").hidden = true;
  byId("gate").hidden = false;
  byId("token").focus();
  byId("gate").addEventListener("submit", tryToken, { once: true });
  showConnection("Locked", "warning");
}

function tryToken() {
  const field = /** @type {HTMLInputElement} */ (byId("token"));
  state.token = remembered("sessionStorage", "token", field.value.trim());
  field.value = "";
  poll();
}

function unlock() {
  const wasAsking = !byId("gate").hidden;
  byId("gate").hidden = true;
  byId("app").hidden = false;
  if (wasAsking) control("model").focus();
}

const systemIsDark = matchMedia("(prefers-color-scheme: dark)");
const systemTheme = () => (systemIsDark.matches ? "dark" : "light");
const otherTheme = () =>
  (document.documentElement.dataset.theme || systemTheme()) === "dark" ? "light" : "dark";

/** @param {string} theme Empty to follow the system. */
function useTheme(theme) {
  document.documentElement.dataset.theme = theme;
  byId("theme").textContent = otherTheme() === "dark" ? "Dark theme" : "Light theme";
}

function toggleTheme() {
  const theme = otherTheme();
  useTheme(remembered("localStorage", "theme", theme === systemTheme() ? "" : theme));
}

/** The address holds the form, so that a view can be reloaded or shared. */
function readAddress() {
  const query = new URLSearchParams(location.search);
  for (const name of ["model", "provider", "mode", "personality", ...EXTRAS]) {
    control(name).value = query.get(name) ?? control(name).value;
  }
  control("changes").checked = query.has("changes");
}

function writeAddress() {
  const given = [...new FormData(form)].filter(([, value]) => value);
  const query = new URLSearchParams(given.map(([name, value]) => [name, String(value)]));
  history.replaceState(null, "", `?${query}`);
}

function countExtras() {
  const count = EXTRAS.filter((name) => control(name).value.trim()).length;
  byId("extras-set").textContent = count > 0 ? `${count} set` : "";
}

/** @param {KeyboardEvent} event */
function moveInOutline(event) {
  const links = [...byId("outline").querySelectorAll("a")];
  const at = links.indexOf(/** @type {HTMLAnchorElement} */ (event.target));
  /** @type {Record<string, number>} */
  const moves = { ArrowUp: at - 1, ArrowDown: at + 1, Home: 0, End: links.length - 1 };
  if (!(event.key in moves)) return;
  event.preventDefault();
  links[moves[event.key]]?.focus();
}

let typing = 0;
form.addEventListener("input", () => {
  clearTimeout(typing);
  typing = setTimeout(() => {
    writeAddress();
    countExtras();
    refreshPreview();
  }, TYPING_MILLIS);
});
byId("changes").addEventListener("input", () => {
  writeAddress();
  drawPrompt();
});
byId("more").addEventListener("click", () => {
  const isHidden = byId("extras").toggleAttribute("hidden");
  byId("more").setAttribute("aria-expanded", String(!isHidden));
});
byId("outline").addEventListener("keydown", moveInOutline);
byId("theme").addEventListener("click", toggleTheme);
systemIsDark.addEventListener("change", () => useTheme(remembered("localStorage", "theme")));
document.addEventListener("submit", (event) => event.preventDefault());

state.token = remembered("sessionStorage", "token");
useTheme(remembered("localStorage", "theme"));
readAddress();
countExtras();
poll();
