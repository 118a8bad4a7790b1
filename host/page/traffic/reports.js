// The figures of all conversations together: the tiles at the top, and the cards at the bottom.

import { linkTo } from "../address.js";
import { amount, counted, el, figure, listCard, moment, percent, prose, row } from "../dom.js";
import { REBASE_REASONS } from "./marks.js";

const CAUSES_IN_TILE = 3;
const CALLERS_IN_CARD = 10;
/** @type {Record<string, string>} */
const STORE_NAMES = { sqlite: "SQLite", redis: "Valkey or Redis" };

/** @type {(id: string, title: string, value: string, level: string, ...notes: Child[]) => Node} */
const tile = (id, title, value, level, ...notes) =>
  el(
    "section.card",
    level ? { id, "data-level": level } : { id },
    el("h2", {}, title),
    el("strong", {}, value),
    ...notes.map((note) => (typeof note === "string" ? el("p", {}, note) : note)),
  );

/** @param {Amount} it */
const sizeOf = (it) => it.dollars ?? it.tokens;

/** @param {CacheReport} cache */
export function tiles(cache) {
  const { spent, lost, losses, saved, advice, "hit-rate": rate, "append-only": flag } = cache;
  const isComparable = (lost.dollars === null) === (spent.dollars === null) && sizeOf(spent) > 0;
  const share = isComparable ? ` (${percent(sizeOf(lost), sizeOf(spent))})` : "";
  const failed = cache.errors > 0 ? `, ${figure(cache.errors)} failed` : "";
  const causes = losses
    .slice(0, CAUSES_IN_TILE)
    .map((it) => el("p.row", {}, it.cause, el("span.figure", {}, amount(it.lost))));
  const sense = saved ? Math.sign(sizeOf(saved)) : 0;
  const change =
    advice && el("div", {}, ...prose(advice.change.replace(/^./, (it) => it.toUpperCase())));
  return el(
    "div",
    { id: "tiles" },
    tile(
      "spent",
      "Spent",
      spent.tokens === 0 && cache.unknown.length > 0 ? "Unknown" : amount(spent),
      "",
      counted(cache.requests, "request") + failed,
      rate === null ? "The hit rate is unknown" : `${percent(rate, 1)} of input was cached`,
    ),
    tile(
      "lost",
      "Lost to cache misses",
      lost.tokens > 0 ? amount(lost) + share : rate === null ? "Unknown" : "Nothing",
      "",
      ...causes,
    ),
    tile(
      "saved",
      "Net saving, estimated",
      saved ? amount(saved) : "Unknown",
      ["warning", "", "good"][sense + 1],
      sense < 0
        ? "Requests cost more as sent than as received"
        : "Cost as received, less cost as sent",
      sizeOf(flag.savable) > 0 && `Append-only would have saved ${amount(flag.savable)}`,
    ),
    advice && tile("advice", "One change would save about", amount(advice.saves), "", change),
  );
}

/** What the tiles leave out. @param {CacheReport} cache */
export function gaps({ unknown, unpriced, spent }) {
  const lines = unknown.map(
    (it) => `Unknown for ${counted(it.replies, "reply", "replies")}: ${it.why}.`,
  );
  const models = unpriced.slice(0, 3).join(", ") + (unpriced.length > 3 ? " and others" : "");
  const effect = spent.dollars === null ? "" : ", which the dollars leave out";
  return models ? [...lines, `No price is set for ${models}${effect}.`] : lines;
}

/** @param {CacheReport} cache */
export function sources({ prices, store }) {
  const failures = `${counted(store.failures, "failure")}. The last: ${store["last-failure"]}`;
  const name = STORE_NAMES[store.kind] ?? store.kind;
  return `Built-in prices: ${prices}. Conversation store: ${name}, ${store.failures ? failures : "no failures"}.`;
}

/** @param {Partial<Caller>} it */
export const callerOf = ({ upstream, client, model, variant }) =>
  [client, model, variant !== "default" && variant, upstream !== "default" && upstream]
    .filter(Boolean)
    .join(" · ");

/** @param {FailureGroup} it */
export const failureInWords = (it) =>
  `Error ${it.error} for ${callerOf(it)}, ${counted(it.count, "time")}, latest at ${moment(it.time)}.`;

/** @param {FailureGroup} it */
const failureItem = (it) =>
  el(
    "li",
    { "data-level": it.ongoing ? "error" : "info" },
    row(it.error, callerOf(it), counted(it.count, "time")),
    el(
      "p.problem",
      {},
      `Latest at ${moment(it.time)}. ${it.ongoing ? "None has" : "One has"} succeeded since.`,
    ),
  );

/** @type {(place: Place, group: BreakGroup) => Node} */
function breakItem(place, group) {
  const { latest, variant, count } = group;
  const turn = { ...place, conversation: latest.conversation, request: String(latest.request) };
  const when = linkTo(turn, { "data-focus": "shown" }, `Latest at ${moment(latest.time)}`);
  const cost = `${counted(count, "time")} · ${amount(group)}`;
  return el(
    "li",
    {},
    row(latest.cause, callerOf({ ...latest, variant }), cost),
    el("p", {}, when, ...prose(`: ${latest.place}`)),
    latest.fix && el("p.quiet", {}, ...prose(`Fix: ${latest.fix}`)),
  );
}

/** @param {CallerRow} it */
function callerItem(it) {
  const rate = it["hit-rate"] === null ? "" : `, ${percent(it["hit-rate"], 1)} cached`;
  const lost = it.lost.tokens > 0 ? `, ${amount(it.lost)} lost` : "";
  return el(
    "li",
    {},
    row(callerOf(it), "", it.spent.tokens > 0 ? amount(it.spent) : "unknown"),
    el("p.quiet", {}, counted(it.requests, "request") + rate + lost),
    it["user-agents"].length > 0 &&
      el("p.quiet", {}, `User agent: ${it["user-agents"].join(", ")}`),
  );
}

/** @type {(words: string, rate: Rate | null) => Child} */
const rateLine = (words, rate) =>
  rate &&
  el(
    "p",
    {},
    el("b.figure", {}, percent(rate.value, 1)),
    ` ${words} `,
    el("span.quiet", {}, `(${percent(rate.low, 1)} to ${percent(rate.high, 1)})`),
  );

/** @param {Variant} variant */
function variantItem(variant) {
  const { name, conversations, turns, errors } = variant;
  const tokens = [
    `${figure(variant["input-tokens"])} input`,
    `${figure(variant["cached-tokens"])} cached`,
    `${figure(variant["output-tokens"])} output tokens`,
  ];
  return el(
    "li",
    {},
    row(name, "", `${counted(conversations, "conversation")} · ${counted(turns, "turn")}`),
    rateLine("of turns call a tool", variant["tool-call-rate"]),
    rateLine("of the turns that were read only narrate", variant["narration-rate"]),
    rateLine("of input is cached", variant["cached-rate"]),
    rateLine("of requests fail", variant["error-rate"]),
    el("p.quiet", {}, `${tokens.join(", ")}; ${counted(errors, "error")}`),
  );
}

/** @type {(place: Place, polled: Polled) => Node} */
export function reports(place, { cache, traffic }) {
  const { dropped, omitted } = traffic;
  /** @type {(count: number, text: Child) => Child} */
  const note = (count, text) => count > 0 && el("li.quiet", {}, el("p", {}, text));
  /** @param {number} count */
  const more = (count) => note(count, linkTo({ ...place, all: "on" }, {}, `Show ${count} more`));
  const callers = cache.traffic
    .filter((it) => [it.client, ""].includes(place["only-client"]))
    .filter((it) => [it.model, ""].includes(place["only-model"]))
    .sort(
      ({ spent: a }, { spent: b }) => (b.dollars ?? 0) - (a.dollars ?? 0) || b.tokens - a.tokens,
    );
  const shownCallers = place.all ? callers : callers.slice(0, CALLERS_IN_CARD);
  const rebases = Object.entries(cache["append-only"].rebases).map(([reason, count]) =>
    el(
      "li",
      {},
      row(reason, "", counted(count, "time")),
      el("p.quiet", {}, REBASE_REASONS[reason]),
    ),
  );
  const variants = cache.variants.some(({ name }) => name !== "default") ? cache.variants : [];
  const cheaper = `Dropped: ${counted(dropped.breaks, "break")} of older, cheaper kinds, which lost ${amount(dropped.lost)}.`;
  return el(
    "div",
    { id: "reports" },
    el(
      "div.cards",
      {},
      cache.errors > 0 &&
        listCard(
          "failures",
          "Failed requests",
          `${figure(cache.errors)} in all, the latest first`,
          [
            ...traffic.failures.map(failureItem),
            more(omitted.failures),
            note(dropped.failures, `Dropped: ${counted(dropped.failures, "older failure")}.`),
          ],
        ),
      traffic.breaks.length > 0 &&
        listCard("breaks", "Cache breaks", "the costliest first, as estimated", [
          ...traffic.breaks.map((group) => breakItem(place, group)),
          more(omitted.breaks),
          note(dropped.breaks, cheaper),
        ]),
    ),
    el(
      "div.cards",
      {},
      callers.length > 0 &&
        listCard("callers", "Clients and models", "the costliest first", [
          ...shownCallers.map(callerItem),
          more(callers.length - shownCallers.length),
        ]),
      variants.length > 0 &&
        listCard("variants", "Variants", "with 95% intervals", variants.map(variantItem)),
      rebases.length > 0 && listCard("rebases", "Rebases", "by reason", rebases),
    ),
  );
}
