// The conversations, by client and model

import { linkTo } from "../address.js";
import { cardHead, counted, el, figure, moment, percent } from "../dom.js";
import { inputOf, MARKS, mark, segments } from "./marks.js";

/** @type {(all: Conversation[], shown: Conversation | undefined) => Node} */
export function conversationList(all, shown) {
  const hasUpstreams = new Set(all.map(({ upstream }) => upstream)).size > 1;
  const groups = Map.groupBy(all, (it) => JSON.stringify([it.client, it.model, it.upstream]));
  const sorted = [...groups].sort(([one], [other]) => one.localeCompare(other));
  const stop = shown ?? sorted[0][1][0];
  /** @param {Conversation[]} own */
  const group = (own) => [
    el(
      "h3.row",
      {},
      own[0].client,
      el("code.quiet", {}, own[0].model),
      hasUpstreams && el("span.figure", {}, own[0].upstream),
    ),
    ...own.map((each) => conversationLink(each, each === shown, each === stop)),
  ];
  const list = el("nav", { "aria-label": "Conversations", "data-arrows": "down" });
  list.append(...sorted.flatMap(([, own]) => group(own)));
  return el(
    "section.card",
    { id: "conversations" },
    cardHead("Conversations", figure(all.length)),
    list,
  );
}

/** @type {(conversation: Conversation, isShown: boolean, isTabStop: boolean) => Node} */
function conversationLink(
  { id, turns, tokens, time, updates, rebases, breaks },
  isShown,
  isTabStop,
) {
  const reported = inputOf(tokens) - tokens.unreported;
  /** @type {(kind: keyof typeof MARKS, count: number) => Child} */
  const tally = (kind, count) =>
    count > 0 &&
    el(
      "span.tally",
      { role: "img", "aria-label": counted(count, MARKS[kind].name) },
      mark(kind),
      figure(count),
    );
  return linkTo(
    { conversation: id, request: "" },
    { id: `conversation-${id}`, tabindex: isTabStop ? "0" : "-1", "aria-current": String(isShown) },
    el(
      "span.row",
      {},
      el("code", {}, id),
      el("span.quiet", {}, counted(turns, "turn")),
      reported > 0 &&
        tokens.unreported === 0 &&
        el("b.figure", {}, `${percent(tokens.cached, reported)} cached`),
    ),
    el("span.shares", {}, ...segments(tokens)),
    el(
      "span.row",
      {},
      tally("update", updates),
      tally("rebase", rebases),
      tally("break", breaks),
      el("span.figure", {}, moment(time)),
    ),
  );
}
