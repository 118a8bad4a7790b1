// The conversations, and the controls that order and filter them.

import { linkTo } from "../address.js";
import { amount, cardHead, counted, el, figure, moment, picker } from "../dom.js";
import { MARKS, mark, segments } from "./marks.js";
import { callerOf } from "./reports.js";

const ORDERS = { spent: "most spent", lost: "most lost", latest: "latest" };

/** @type {(place: Place, cache: CacheReport) => Node} */
export function filters(place, { traffic, variants }) {
  /** @type {(label: string, values: string[]) => Node} */
  const only = (label, values) =>
    picker(place, `only-${label.toLowerCase()}`, label, "all", values);
  const clients = traffic.map(({ client }) => client);
  const models = traffic.map(({ model }) => model).filter((model) => model !== "(other)");
  const names = variants.map(({ name }) => name);
  const orders = Object.entries(ORDERS).map(([value, text]) => el("option", { value }, text));
  return el(
    "form",
    { id: "filters", "aria-label": "Filters" },
    el("label.field", {}, "Order", el("select", { name: "order" }, ...orders)),
    only("Client", clients),
    only("Model", models),
    only("Variant", names),
  );
}

/** @type {(place: Place, polled: Polled, shown: string) => Node} */
export function conversationList(place, { cache, traffic }, shown) {
  const { conversations, omitted, dropped } = traffic;
  const stop = conversations.find(({ id }) => id === shown) ?? conversations[0];
  const hasVariants = cache.variants.some(({ name }) => name !== "default");
  /** @param {Conversation} it */
  const link = (it) =>
    linkTo(
      { ...place, conversation: it.id, request: "" },
      {
        id: `conversation-${it.id}`,
        title: it.id,
        tabindex: it === stop ? "0" : "-1",
        "aria-current": String(it.id === shown),
      },
      ...summary(it, hasVariants),
    );
  const listed = conversations.length + omitted.conversations;
  return el(
    "section.card",
    { id: "conversations" },
    cardHead(
      "Conversations",
      omitted.conversations > 0
        ? linkTo({ ...place, all: "on" }, {}, `Show all ${figure(listed)}`)
        : figure(listed),
    ),
    el("nav", { "aria-label": "Conversations", "data-arrows": "down" }, ...conversations.map(link)),
    listed === 0 && el("p.quiet", {}, "None of those that are kept fits the filters."),
    dropped.conversations > 0 &&
      el(
        "p.quiet",
        {},
        `Dropped: ${counted(dropped.conversations, "older conversation")}, none of which spent over ${amount(dropped["most-spent"])}.`,
      ),
  );
}

/** @type {(it: Conversation, hasVariants: boolean) => Node[]} */
function summary(it, hasVariants) {
  /** @type {(kind: keyof typeof MARKS, count: number) => Child} */
  const tally = (kind, count) =>
    count > 0 &&
    el(
      "span.tally",
      { role: "img", "aria-label": counted(count, MARKS[kind].name) },
      mark(kind),
      figure(count),
    );
  return [
    el(
      "span.row",
      {},
      el("span.caller", {}, callerOf({ ...it, variant: "" })),
      hasVariants && el("span.badge", { "data-level": "info", title: "Variant" }, it.variant),
      el("b.figure", {}, it.spent.tokens > 0 ? amount(it.spent) : "unknown"),
    ),
    el("span.shares", {}, ...segments(it.tokens)),
    el(
      "span.row",
      {},
      el("span.quiet", {}, counted(it.turns, "turn")),
      tally("update", it.updates),
      tally("rebase", it.rebases),
      tally("break", it.breaks),
      it.lost.tokens > 0 && el("span.removed", {}, `${amount(it.lost)} lost`),
      el("span.figure", {}, moment(it.time)),
    ),
  ];
}
