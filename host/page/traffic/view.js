// The Traffic view

import { byId, el, patch } from "../dom.js";
import { state } from "../state.js";
import { chart } from "./chart.js";
import { conversationList } from "./list.js";
import { reports, tiles } from "./totals.js";
import { turnCard } from "./turn.js";

/** The one that the address names. Otherwise the latest, which then stays while it is read. */
export function shownConversation() {
  const all = state.traffic?.conversations ?? [];
  if (state.place.conversation) return all.find(({ id }) => id === state.place.conversation);
  const shown =
    all.find(({ id }) => id === state.firstShown) ??
    all.toSorted((one, other) => other.request - one.request)[0];
  state.firstShown = shown?.id ?? "";
  return shown;
}

const shownTurns = () =>
  state.conversation && state.conversation.id === shownConversation()?.id
    ? state.conversation.turns
    : [];

/** The one that the address names, or else the latest. */
export function shownTurn() {
  const { request } = state.place;
  return request ? shownTurns().find((it) => String(it.request) === request) : shownTurns().at(-1);
}

/** @type {(title: string, ...content: Child[]) => Node} */
const emptyState = (title, ...content) =>
  el("section.card.empty", { "aria-label": title }, el("h2", {}, title), ...content);

/** @param {CacheReport} cache */
function howToBegin({ gateway, requests, errors }) {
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
  const bases = (state.traffic?.upstreams ?? []).map((name) =>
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
    requests > 0 &&
      el("p.quiet", {}, `Requests have arrived. ${why}, and host status has the counts.`),
  );
}

/** @param {Conversation | undefined} conversation */
function conversationCards(conversation) {
  const bound = el(
    "p",
    {},
    "This process lists only its latest, and starts afresh after a restart.",
  );
  if (!conversation) return [emptyState("That conversation is not listed", bound)];
  const [turns, turn] = [shownTurns(), shownTurn()];
  return [
    chart(conversation, turns, turn),
    turn ? turnCard(turn) : turns.length > 0 && emptyState("That turn is not listed", bound),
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

export function drawTraffic() {
  const { cache, traffic } = state;
  if (!cache || !traffic) return;
  const shown = shownConversation();
  patch(byId("traffic-view"), [
    cache.gateway && tiles(cache),
    traffic.conversations.length === 0
      ? howToBegin(cache)
      : el(
          "div",
          { id: "browser" },
          conversationList(traffic.conversations, shown),
          el("div.cards", {}, ...conversationCards(shown)),
        ),
    el("div", { id: "reports" }, ...reports(cache, traffic)),
  ]);
  scrollToShownTurn();
}
