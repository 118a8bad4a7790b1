// The top of the page: the views, whether the page is live, and what is wrong

import { linkTo } from "./address.js";
import { byId, counted, el, moment, patch } from "./dom.js";
import { state } from "./state.js";

/** @param {Diagnostic} found */
export const isLastGood = (found) => found.code === "last-good-kept";

/** Those of the set-up, and of the preview if it is in view. Each is there once, errors first. */
export function diagnosticsOf() {
  const preview = state.failure || state.place.view ? null : state.preview;
  const all = [...(state.listing?.diagnostics ?? []), ...(preview?.render.diagnostics ?? [])];
  const distinct = [...new Map(all.map((each) => [`${each.code} ${each.message}`, each])).values()];
  return ["error", "warning", "info"].flatMap((severity) =>
    distinct.filter((each) => each.severity === severity),
  );
}

/** @type {(level: string, title: string, text: string) => Node} */
const notice = (level, title, text) =>
  el("p", { "data-level": level }, el("b", {}, title), " ", text);

function notices() {
  if (state.outage) {
    const since = `What you see is from ${moment(state.heard)}. The page keeps retrying.`;
    return [notice("error", `${state.outage}.`, since)];
  }
  const all = state.listing?.diagnostics ?? [];
  return all.filter(isLastGood).map(({ plugin, message }) => {
    const cause = all.findLast((it) => it.severity === "error" && it.plugin === plugin);
    return notice("warning", `A change is not live: ${message}.`, cause?.message ?? "");
  });
}

/** @type {(level: string) => [string, string]} */
function connection(level) {
  if (state.outage) return [`${state.outage} · retrying`, "error"];
  if (!byId("gate").hidden) return ["Locked", "warning"];
  if (!state.listing) return ["Connecting", "info"];
  if (state.isPreviewLate && !state.place.view) return ["Waiting for the preview", "warning"];
  return [`Live · generation ${state.listing.generation}`, level];
}

/** @type {(view: string, name: string) => Node} */
function viewLink(view, name) {
  const link = linkTo({ view }, { id: `view-${name.toLowerCase()}` }, name);
  if (view === state.place.view) link.setAttribute("aria-current", "page");
  return link;
}

export function drawStatus() {
  const isOpen = !byId("app").hidden;
  const problems = diagnosticsOf().filter(({ severity }) => severity !== "info");
  const worst = problems[0]?.severity ?? "good";
  const [text, level] = connection(worst);
  byId("connection").dataset.level = level;
  patch(byId("connection"), [new Text(text)]);
  byId("problems").hidden = !isOpen || problems.length === 0;
  byId("problems").dataset.level = worst;
  patch(byId("problems"), [new Text(counted(problems.length, "problem"))]);
  patch(byId("views"), isOpen ? [viewLink("", "Prompt"), viewLink("traffic", "Traffic")] : []);
  patch(byId("notices"), notices());

  byId("app").classList.toggle("away", state.outage !== "");
  byId("app").classList.toggle("stale", state.failure !== null || state.isPreviewLate);
  byId("prompt-view").hidden = state.place.view === "traffic";
  byId("traffic-view").hidden = state.place.view !== "traffic";
}
