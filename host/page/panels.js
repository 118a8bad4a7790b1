// The Prompt view: the request's form, the prompt, and the panels beside it.

import {
  badge,
  byId,
  counted,
  el,
  facts,
  figure,
  LEVELS,
  listCard,
  patch,
  picker,
  row,
  tokensOf,
} from "./dom.js";
import { lossOf, outline, overview, partsOf, replacedBy, sections } from "./prompt.js";

const MODELS = ["gpt-5.4", "mimo-v2-pro", "claude-sonnet-4-6"];
const PROVIDERS = ["anthropic", "openai", "openrouter"];
const EXTRAS = ["agent", "tools", "channel", "phase", "date"];

/** @param {Diagnostic} found */
export const isLastGood = (found) => found.code === "last-good-kept";

/** Those of the set-up, and of the preview if it is in view. Each is there once, errors first. @param {State} state */
export function diagnosticsOf({ polled, preview, place }) {
  const render = preview.problem || place.view ? null : preview.value?.render;
  const all = [...(polled?.listing.diagnostics ?? []), ...(render?.diagnostics ?? [])];
  const distinct = [...new Map(all.map((each) => [`${each.code} ${each.message}`, each])).values()];
  return ["error", "warning", "info"].flatMap((severity) =>
    distinct.filter((each) => each.severity === severity),
  );
}

/** A preview has the files of its variant. @type {(listing: Listing, preview: Preview | undefined, parts: Part[]) => Node} */
function pluginsPanel(listing, preview, parts) {
  const files = preview?.plugins ?? listing.plugins;
  const outcomes = preview?.render.plugins ?? files;
  const samples = new Map(Object.entries(preview?.tools ?? {}));
  const items = files.map((file, index) =>
    plugin(file, outcomes[index], parts, listing, samples.get(file.name) ?? []),
  );
  const applied = outcomes.filter(({ status }) => status === "applied").length;
  return listCard(
    "plugins",
    "Plugins",
    preview ? `${applied} of ${files.length} applied` : "",
    items,
  );
}

/** @type {(name: string, title: string, lines: string[], isOpen: boolean) => Child} */
const edits = (name, title, lines, isOpen) =>
  lines.length > 0 &&
  el(
    isOpen ? "div.edits" : "details.edits",
    { id: `${name}-${title.toLowerCase().replaceAll(" ", "-")}` },
    el(isOpen ? "p.quiet" : "summary", {}, title),
    ...lines.map((line) => el("pre", {}, line)),
  );

/**
 * @type {(file: PluginFile, outcome: Outcome, parts: Part[], listing: Listing,
 *   samples: string[]) => Node}
 */
function plugin(file, { status, reason }, parts, { diagnostics, plugins }, samples) {
  const activity = plugins.find((it) => it.name === file.name && it.sha256 === file.sha256);
  // One that names no plugin is of a whole reload that failed.
  const held = diagnostics.filter(isLastGood).find((it) => (it.plugin ?? file.name) === file.name);
  const isHeld = held !== undefined && file.status === "loaded";
  const cause = diagnostics.find((it) => it.plugin === file.name && it.severity === "error");
  const own = parts.filter((part) => status === "applied" && part.source === `plugin:${file.name}`);
  const failures = Object.entries(activity?.failures ?? {}).map(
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
      isHeld && status === "applied" ? badge("last good version") : badge(status),
    ),
    isHeld &&
      el(
        "p.problem",
        { "data-level": "warning" },
        "The last good version keeps serving, since ",
        held.plugin ? `its new file failed: ${cause?.message}` : "the last reload failed.",
      ),
    file.description && el("p", {}, file.description),
    reason && el("p.problem", {}, reason),
    failures.length > 0 &&
      el("p.problem", { "data-level": "error" }, `Failed calls: ${failures.join(", ")}`),
    edits(file.name, "Request rules", file.edits["request-rules"], status === "applied"),
    edits(file.name, "Tool edits", file.edits["tool-edits"], status === "applied"),
    status === "applied" && edits(file.name, "On sample tools", samples, false),
    edits(file.name, "Withheld", file.edits.withheld, true),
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
        ["Calls", activity && figure(activity.calls)],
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

/** @param {State} state */
function diagnosticsPanel(state) {
  const items = diagnosticsOf(state).map((each) => el("li", {}, ...diagnostic(each)));
  return listCard(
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
      file["cut-lines"] && el("p", {}, lossOf(file)),
      file.reason && el("p.quiet", {}, file.reason),
    );
  });
  const note = `${all.length - rest.length} whole`;
  return all.length > 0 && listCard("files", "Files and skills", note, items);
}

/** @param {Preview} preview */
function hintsPanel({ render }) {
  const items = Object.entries(render.hints).map(([key, value]) =>
    el("li", {}, row(key, "", value)),
  );
  return items.length > 0 && listCard("hints", "Request hints", "", items);
}

/** @type {(id: string, values: string[]) => void} */
function suggest(id, values) {
  const options = [...new Set(values)].map((value) => el("option", { value }));
  patch(byId(id), options);
}

/** @type {(state: State, polled: Polled) => void} */
export function drawPromptView(state, { listing }) {
  const { value: shown, problem } = state.preview;
  // An outage has a notice of its own.
  const problems = problem && !state.outage ? [problem, ...(problem.causes ?? [])] : [];
  patch(
    byId("failure"),
    problems.map((each) => el("div.card", {}, ...diagnostic(each))),
  );
  // After a failure the last prompt stays, dimmed, but the panels say nothing of it.
  const parts = shown ? partsOf(shown) : [];
  if (shown) {
    const replaced = parts.filter((part) => replacedBy(shown, part));
    patch(byId("replaced"), [new Text(`(${counted(replaced.length, "section")})`)]);
    patch(byId("overview"), overview(shown, parts));
    patch(byId("outline"), outline(parts));
    patch(byId("sections"), sections(shown, parts, state.place.changes !== ""));
  }
  const preview = problem ? undefined : shown;
  byId("overlay-only").hidden = !preview?.["overlay-only"];
  patch(byId("panels"), [
    pluginsPanel(listing, preview, parts),
    diagnosticsPanel(state),
    preview && filesPanel(preview),
    preview && hintsPanel(preview),
  ]);
  drawForm(state.place, listing, shown);
}

/** @type {(place: Place, listing: Listing, preview: Preview | undefined) => void} */
function drawForm(place, listing, preview) {
  const variants = preview?.variants.filter((name) => name !== "default") ?? [];
  patch(byId("pickers"), [
    picker(place, "client", "Client", "none", preview?.clients ?? []),
    picker(place, "variant", "Variant", "default", variants),
  ]);
  const extras = EXTRAS.filter((name) => place[name]?.trim()).length;
  patch(byId("extras-set"), [new Text(extras > 0 ? `${extras} set` : "")]);
  // A glob without its last star is a model id that it matches.
  const stems = listing.plugins.flatMap(({ models }) =>
    models.map((glob) => glob.replace(/\*$/, "")),
  );
  const ids = stems.filter((stem) => /^[^*?[{]+$/.test(stem));
  suggest("models", [...MODELS, ...(preview?.aliases ?? []), ...ids]);
  suggest("providers", [...PROVIDERS, ...listing.plugins.flatMap(({ providers }) => providers)]);
}
