// The figures of all conversations together

import { linkTo } from "../address.js";
import { cardHead, counted, el, figure, moment, percent } from "../dom.js";
import { state } from "../state.js";
import { explain, REBASE_REASONS } from "./marks.js";

/** @type {Record<string, string>} */
const STORE_NAMES = { memory: "Memory", sqlite: "SQLite", redis: "Valkey or Redis" };

/** @type {(id: string, title: string, value: string, note: string, level?: string) => Node} */
const tile = (id, title, value, note, level) =>
  el(
    "section.card",
    level ? { id, "data-level": level } : { id },
    el("h2", {}, title),
    el("strong", {}, value),
    el("p", {}, note),
  );

/** @param {CacheReport} cache */
function hitRateTile({ "hit-rate": rate, "cached-tokens": cached, "input-tokens": input }) {
  if (rate === null)
    return tile("hit-rate", "Cache hit rate", "Unknown", "No reply has reported it yet");
  const note = `${figure(cached)} of ${counted(input, "input token")}`;
  return tile("hit-rate", "Cache hit rate", percent(rate, 1), note);
}

/** @param {CacheReport} cache */
function rebilledTile({ traffic }) {
  const tokens = traffic.reduce((sum, row) => sum + row["rebilled-tokens"], 0);
  const breaks = traffic.reduce((sum, row) => sum + row.breaks, 0);
  const note = `An estimate, for ${counted(breaks, "cache break")}`;
  return tile("rebilled", "Tokens billed again", figure(tokens), note);
}

/** @param {AppendOnly} status */
function savedTile(status) {
  if (status.enabled) {
    const saved = figure(status["saved-tokens"]);
    return tile("saved", "Tokens that append-only saved", saved, "An estimate", "good");
  }
  const savable = figure(status["savable-tokens"]);
  const note = "At most, as estimated. It is off";
  return tile("saved", "Tokens that append-only would have saved", savable, note);
}

/** @param {Store} store */
function storeTile({ kind, unavailable, failures, "last-failure": last }) {
  const name = STORE_NAMES[kind] ?? kind;
  if (failures === 0 && !unavailable)
    return tile("store", "Conversation store", name, "No failures");
  const title = `Conversation store: ${name}, ${unavailable ? "unavailable" : "answering"}`;
  const note = last ? `The last: ${last}` : "";
  return tile(
    "store",
    title,
    counted(failures, "failure"),
    note,
    unavailable ? "error" : "warning",
  );
}

/** @param {CacheReport} cache */
export const tiles = (cache) =>
  el(
    "div",
    { id: "tiles" },
    hitRateTile(cache),
    rebilledTile(cache),
    savedTile(cache["append-only"]),
    storeTile(cache.store),
  );

/** @param {BreakGroup[]} groups */
export const breakGroups = (groups) =>
  groups.map(({ count, tokens, latest, "rebase-reason": reason }) => {
    const { client, model, conversation, request, time } = latest;
    const { cause, place, fix } = explain(latest, reason);
    const isListed = state.traffic?.conversations.some(({ id }) => id === conversation);
    const when = `Latest at ${moment(time)}`;
    const turn = { view: "traffic", conversation, request: String(request) };
    return el(
      "li",
      {},
      el(
        "div.row",
        {},
        el("h3", {}, cause),
        el("span.quiet", {}, `${client} · ${model}`),
        el("b.figure", {}, `${counted(count, "time")} · ${counted(tokens, "token")}`),
      ),
      el("p", {}, isListed ? linkTo(turn, {}, when) : when, `: ${place}`),
      fix && el("p.quiet", {}, `Fix: ${fix}`),
    );
  });

/** @type {(id: string, title: string, note: string, items: Node[]) => Child} */
const report = (id, title, note, items) =>
  items.length > 0 &&
  el(
    "section.card",
    { id, "aria-label": title },
    cardHead(title, note),
    el("ul.items", {}, ...items),
  );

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
  const size = `${counted(conversations, "conversation")} · ${counted(turns, "turn")}`;
  const tokens = [
    `${figure(variant["input-tokens"])} input`,
    `${figure(variant["cached-tokens"])} cached`,
    `${figure(variant["output-tokens"])} output tokens`,
  ];
  return el(
    "li",
    {},
    el("div.row", {}, el("h3", {}, name), el("b.figure", {}, size)),
    rateLine("of turns call a tool", variant["tool-call-rate"]),
    rateLine("of the turns that were read only narrate", variant["narration-rate"]),
    rateLine("of input is cached", variant["cached-rate"]),
    rateLine("of requests fail", variant["error-rate"]),
    el("p.quiet", {}, `${tokens.join(", ")}; ${counted(errors, "error")}`),
  );
}

/** The cards below the conversations. @type {(cache: CacheReport, traffic: Traffic) => Child[]} */
export function reports(cache, traffic) {
  const rebases = Object.entries(cache["append-only"].rebases).map(([reason, count]) =>
    el(
      "li",
      {},
      el("div.row", {}, el("h3", {}, reason), el("b.figure", {}, counted(count, "time"))),
      el("p.quiet", {}, REBASE_REASONS[reason]),
    ),
  );
  const hasVariants = cache.variants.some(({ name }) => name !== "default");
  return [
    hasVariants &&
      report(
        "variants",
        "Variants",
        "with 95% confidence intervals over conversations",
        cache.variants.map(variantItem),
      ),
    report(
      "breaks",
      "Cache breaks",
      "the costliest first, as estimated",
      breakGroups(traffic.breaks),
    ),
    report("rebases", "Rebases", "by reason", rebases),
  ];
}
