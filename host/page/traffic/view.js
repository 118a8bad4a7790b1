// The Traffic view.

import { byId, el, patch, prose } from "../dom.js";
import { shownTurn } from "../server.js";
import { chart } from "./chart.js";
import { conversationList, filters } from "./list.js";
import { gaps, reports, sources, tiles } from "./reports.js";
import { turnCard } from "./turn.js";

/** @type {(title: string, ...content: Child[]) => Node} */
const emptyState = (title, ...content) =>
  el("section.card.empty", { "aria-label": title }, el("h2", {}, title), ...content);

/** @type {(cache: CacheReport, upstreams: string[]) => Node} */
function howToBegin({ gateway, requests, errors }, upstreams) {
  if (!gateway) {
    return emptyState(
      "This server is not a gateway yet",
      el(
        "p",
        {},
        "Give it an upstream, and this view shows how much of each turn the provider had cached, and what broke the cache.",
      ),
      el("pre", {}, "host serve --upstream https://api.openai.com/v1 --append-only --capture 50"),
    );
  }
  const bases = upstreams.map((name) =>
    new URL(name === "default" ? "v1" : `to/${name}/v1`, location.href).toString(),
  );
  const why =
    errors === requests
      ? "Each has failed"
      : "Failed calls and an agent's side calls do not count as turns";
  return emptyState(
    "No conversations yet",
    el(
      "p",
      {},
      "Give your agent this base URL, with its own API key. Each turn appears here when its reply ends.",
    ),
    el("pre", {}, bases.join("\n")),
    requests > 0 && el("p.quiet", {}, `Requests have arrived. ${why}.`),
  );
}

/** @type {(state: State, traffic: Traffic) => Child[]} */
function conversationCards(state, { capture }) {
  const { value, problem } = state.conversation;
  const bound = el("p", {}, "A process keeps its latest and its costliest, until it restarts.");
  if (problem?.code.startsWith("unknown-"))
    return [emptyState("That conversation is not listed", bound)];
  if (!value) return [];
  const turn = shownTurn(state);
  return [
    chart(state.place, value, turn),
    turn ? turnCard(turn, capture ? state.changes : null) : emptyState("That turn is not listed"),
  ];
}

let lastScrolledTo = "";

/** Once for each, so that the reader can scroll away. The page itself stays where it is. */
function scrollToShownTurn() {
  const bar = document.querySelector("#turns [aria-current=true]");
  if (!(bar instanceof HTMLElement) || bar.id === lastScrolledTo) return;
  lastScrolledTo = bar.id;
  const list = byId("turns");
  const atRightEdge = bar.offsetLeft + bar.offsetWidth - list.clientWidth;
  list.scrollLeft = Math.min(bar.offsetLeft, Math.max(list.scrollLeft, atRightEdge));
}

/** @type {(state: State, polled: Polled) => void} */
export function drawTrafficView(state, polled) {
  const [{ place }, { cache, traffic }] = [state, polled];
  const shown = place.conversation || state.firstShown;
  // A variant is listed from its first turn on, whatever the filters leave.
  const hasTurns =
    cache.variants.some(({ turns }) => turns > 0) || traffic.conversations.length > 0;
  patch(byId("traffic-view"), [
    cache.requests > 0 && tiles(cache),
    el("div.quiet", { id: "gaps" }, ...gaps(cache).map((text) => el("p", {}, ...prose(text)))),
    cache.requests > 0 && filters(place, cache),
    hasTurns
      ? el(
          "div",
          { id: "browser" },
          conversationList(place, polled, shown),
          el(
            "div.cards",
            { id: "shown", tabindex: "-1" },
            ...(shown ? conversationCards(state, traffic) : []),
          ),
        )
      : howToBegin(cache, traffic.upstreams),
    reports(place, polled),
    cache.gateway && el("p.quiet", { id: "sources" }, sources(cache)),
  ]);
  scrollToShownTurn();
}
