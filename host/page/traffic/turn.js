// One turn: what became of its cache, and what the gateway changed in its request

import { amount, cardHead, counted, diff, el, figure, moment, prose } from "../dom.js";
import { mark, OUTCOME_MARKS, REBASE_REASONS, tokensInWords } from "./marks.js";

const OUTCOMES = {
  new: ["New.", "This request set the head, the lines that stay in the system message."],
  extended: [
    "Extended.",
    "The system text has not changed since the last turn, so the request only grew.",
  ],
  updated: [
    "Update.",
    "The system text changed. The head was sent as before, and the changed blocks are in the history.",
  ],
  rebased: ["Rebase.", "The current system text was sent as a new head."],
};

/** @type {(sign: Child, title: string, ...text: Child[]) => Node} */
const event = (sign, title, ...text) =>
  el("li", {}, sign || el("span.mark", {}), el("p", {}, el("b", {}, title), " ", ...text));

/** @param {Turn} turn */
function events({
  outcome,
  saved,
  "saved-dollars": dollars,
  break: lost,
  "rebase-reason": reason,
}) {
  const net = amount({ tokens: Math.abs(saved), dollars: dollars && Math.abs(dollars) });
  const sense = Math.sign(dollars ?? saved);
  const sign = outcome && OUTCOME_MARKS[outcome];
  return [
    outcome &&
      event(
        sign && mark(sign),
        OUTCOMES[outcome][0],
        OUTCOMES[outcome][1],
        reason && ` ${REBASE_REASONS[reason] ?? reason}`,
        sense > 0 && ` The gateway saved about ${net}.`,
        sense < 0 && ` The gateway made it cost about ${net} more.`,
      ),
    lost &&
      event(
        mark("break"),
        `Cache break: ${lost.cause}.`,
        ...prose(`It lost ${amount(lost)}. Where: ${lost.place}.`),
        lost.fix && el("span.quiet", {}, ...prose(`Fix: ${lost.fix}`)),
      ),
  ];
}

/** `changes` is null without `--capture`. @type {(turn: Turn, changes: Kept<RequestChanges> | null) => Node} */
export function turnCard(turn, changes) {
  const told = events(turn).filter(Boolean);
  return el(
    "section.card",
    { id: "turn", "aria-label": "Turn" },
    el(
      "header.card-head",
      {},
      el(
        "h2.row",
        {},
        `Turn ${figure(turn.number)}`,
        el("span.quiet", {}, tokensInWords(turn.tokens)),
      ),
      el("span.quiet", {}, `${turn.model} · request ${turn.request} · ${moment(turn.time)}`),
    ),
    told.length > 0 && el("ul.events", {}, ...told),
    el("div", { id: "request-changes" }, ...requestChanges(turn.request, changes)),
  );
}

/** @type {(request: number, changes: Kept<RequestChanges> | null) => Child[]} */
function requestChanges(request, changes) {
  /** @param {Child[]} text */
  const only = (...text) => [cardHead("What the gateway changed", ""), el("p.quiet", {}, ...text)];
  if (!changes) {
    return only(
      "Start the server with ",
      el("code", {}, "--capture 50"),
      " to see that here. It keeps the last 50 requests in memory.",
    );
  }
  const { value: found, problem } = changes;
  if (problem?.code === "not-captured") return only("This request is no longer kept.");
  if (!found) return only(problem?.message ?? "Comparing…");
  if (found.parts.length === 0) return only("Nothing. The request was forwarded unchanged.");
  // A turn's own update is in the last message that changed.
  const main =
    found.parts.findLast(({ place }) => /^(message|item) /.test(place)) ?? found.parts[0];
  const omitted = found["omitted-lines"];
  return [
    cardHead("What the gateway changed", "from the request as received, to the request as sent"),
    ...found.parts.map((part, index) =>
      changedPart(part, `change-${request}-${index}`, part === main),
    ),
    omitted > 0 && el("p.quiet", {}, `And ${counted(omitted, "more line")}.`),
  ];
}

/** @type {(part: ChangedPart, id: string, isOpen: boolean) => Node} */
function changedPart({ place, name, hunks }, id, isOpen) {
  const lines = hunks.flat();
  /** @type {(change: string, sign: string) => Child} */
  const count = (change, sign) => {
    const { length } = lines.filter((line) => line.change === change);
    return length > 0 && el(`span.${change}`, {}, `${sign}${figure(length)}`);
  };
  return el(
    "details",
    isOpen || lines.length === 1 ? { id, open: "" } : { id },
    el(
      "summary",
      {},
      el("b", {}, place),
      name && el("span", {}, name),
      count("added", "+"),
      count("removed", "−"),
    ),
    ...hunks.map(diff),
  );
}
