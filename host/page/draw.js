// Makes the document show the state: the top of the page, the controls, and the view.

import { linkTo } from "./address.js";
import { byId, counted, el, moment, patch } from "./dom.js";
import { diagnosticsOf, drawPromptView, isLastGood } from "./panels.js";
import { failureInWords } from "./traffic/reports.js";
import { drawTrafficView } from "./traffic/view.js";

/** @param {State} state */
export function draw(state) {
  const { place, polled, preview } = state;
  const [isTraffic, wasLocked] = [place.view === "traffic", !byId("gate").hidden];
  byId("gate").hidden = !state.isLocked;
  byId("app").hidden = state.isLocked || !polled;
  byId("prompt-view").hidden = isTraffic;
  byId("traffic-view").hidden = !isTraffic;
  byId("app").classList.toggle("away", state.outage !== "");
  byId("app").classList.toggle("stale", Boolean(preview.problem || preview.isLate));
  patch(byId("refusal"), [new Text(refusal(state))]);
  drawTop(state, state.isLocked ? undefined : polled);
  if (polled) {
    (isTraffic ? drawTrafficView : drawPromptView)(state, polled);
    fillControls({ ...place, provider: place.provider ?? polled.traffic.provider }, state.typing);
  }
  if (wasLocked !== state.isLocked) {
    byId(state.isLocked ? "token" : isTraffic ? "view-traffic" : "model").focus();
  }
}

/** @param {State} state */
function refusal({ token, tokenFault, refusals }) {
  if (tokenFault || token || refusals === 0) return tokenFault;
  return `The server refused that token${refusals > 1 ? ` too (${refusals} tries)` : ""}.`;
}

/** @type {(place: Place, typing: Element | null) => void} */
function fillControls(place, typing) {
  const controls = /** @type {NodeListOf<HTMLInputElement>} */ (
    byId("app").querySelectorAll("[name]")
  );
  for (const control of controls) {
    const value = place[control.name] ?? "";
    if (["radio", "checkbox"].includes(control.type)) control.checked = control.value === value;
    else if (control !== typing && control.value !== value) control.value = value;
  }
}

/** @type {(state: State, polled: Polled | undefined) => void} */
function drawTop(state, polled) {
  const { place } = state;
  const problems = polled ? diagnosticsOf(state).filter((it) => it.severity !== "info") : [];
  const failure = polled?.traffic["recent-failure"];
  const levels = [problems[0]?.severity, failure && (failure.ongoing ? "error" : "warning")];
  const worst = ["error", "warning"].find((level) => levels.includes(level)) ?? "good";
  const [text, level] = connection(state, worst);
  byId("connection").dataset.level = level;
  patch(byId("connection"), [new Text(text)]);

  /** @type {(view: string, name: string) => Node} */
  const viewLink = (view, name) => {
    const current = view === place.view ? "page" : "false";
    const id = `view-${name.toLowerCase()}`;
    return linkTo({ ...place, view }, { id, "aria-current": current }, name);
  };
  patch(byId("views"), polled ? [viewLink("", "Prompt"), viewLink("traffic", "Traffic")] : []);
  const unfiltered = { "only-client": "", "only-model": "", "only-variant": "" };
  patch(byId("alerts"), [
    failure &&
      linkTo(
        { ...place, ...unfiltered, view: "traffic" },
        { id: "failing", "data-level": String(levels[1]), "data-focus": "failures" },
        failure.ongoing ? "Requests are failing" : "Requests failed lately",
      ),
    problems.length > 0 &&
      linkTo(
        { ...place, view: "" },
        { id: "problems", "data-level": String(levels[0]), "data-focus": "diagnostics" },
        counted(problems.length, "problem"),
      ),
  ]);
  patch(byId("notices"), polled ? notices(state.outage, polled) : []);
}

/** @type {(state: State, level: string) => [string, string]} */
function connection({ outage, isLocked, polled, preview, place }, level) {
  if (outage) return [`${outage} · retrying`, "error"];
  if (isLocked) return ["Locked", "warning"];
  if (!polled) return ["Connecting", "info"];
  if (preview.isLate && !place.view) return ["Waiting for the preview", "warning"];
  return [`Live · generation ${polled.listing.generation}`, level];
}

/** @type {(level: string, title: string, text: string) => Node} */
const notice = (level, title, text) =>
  el("p", { "data-level": level }, el("b", {}, title), " ", text);

/** @type {(outage: string, polled: Polled) => Child[]} */
function notices(outage, { listing, cache, traffic, time }) {
  if (outage) {
    const since = `What you see is from ${moment(time)}. The page keeps retrying.`;
    return [notice("error", `${outage}.`, since)];
  }
  const [all, failure] = [listing.diagnostics, traffic["recent-failure"]];
  return [
    failure?.ongoing && notice("error", "Requests are failing.", failureInWords(failure)),
    cache.store.unavailable &&
      notice("error", "The conversation store is unavailable.", cache.store["last-failure"] ?? ""),
    ...all.filter(isLastGood).map(({ plugin, message }) => {
      const cause = all.findLast((it) => it.severity === "error" && it.plugin === plugin);
      return notice("warning", `A change is not live: ${message}.`, cause?.message ?? "");
    }),
  ];
}
