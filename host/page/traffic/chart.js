// One conversation: a bar for each turn

import { linkTo } from "../address.js";
import { amount, counted, el, figure } from "../dom.js";
import { inputOf, MARKS, mark, marksOf, segments, TOKEN_KINDS, tokensInWords } from "./marks.js";
import { callerOf } from "./reports.js";

const GRID_LINES = 5;
const short = new Intl.NumberFormat("en-US", { notation: "compact", maximumFractionDigits: 1 });

/** What append-only saved, where it applied. @param {Turn} turn */
const savedBy = (turn) => (turn.outcome ? turn.saved : 0);

/** The round step whose few multiples reach `most`. @param {number} most */
function gridStep(most) {
  const least = Math.max(1, most / GRID_LINES);
  const power = 10 ** Math.floor(Math.log10(least));
  return [1, 2, 3, 4, 5, 10].map((it) => it * power).find((step) => step >= least) ?? least;
}

/** @type {(place: Place, it: ConversationTurns, shown: Turn | undefined) => Node} */
export function chart(place, { summary: conversation, turns }, shown) {
  const most = Math.max(1, ...turns.map(({ tokens }) => inputOf(tokens)));
  const step = gridStep(most);
  const steps = Math.ceil(most / step);
  const ticks = Array.from({ length: steps + 1 }, (_, index) =>
    el("span", {}, short.format(index * step)),
  );
  const lines = [...new Set(turns.map(({ line }) => line))];
  /** @param {Turn} turn */
  const bar = (turn) => {
    const line = lines.length > 1 ? lines.indexOf(turn.line) + 1 : 0;
    const names = [tokensInWords(turn.tokens), ...marksOf(turn).map((kind) => MARKS[kind].name)];
    const label = `Turn ${turn.number}${line ? `, line ${line}` : ""}: ${names.join(", ")}`;
    const height = (100 * inputOf(turn.tokens)) / (step * steps);
    return linkTo(
      { ...place, conversation: conversation.id, request: String(turn.request) },
      {
        id: `turn-${turn.request}`,
        title: label,
        "aria-label": label,
        "aria-current": String(turn === shown),
        tabindex: turn === (shown ?? turns.at(-1)) ? "0" : "-1",
      },
      el(
        "span.column",
        {},
        ...marksOf(turn).map(mark),
        el("span.stack", { style: `height: ${height}%;` }, ...segments(turn.tokens, savedBy(turn))),
      ),
      el("span.number", {}, String(turn.number)),
      line > 0 && el("span.number", {}, `L${line}`),
    );
  };
  const left = conversation.turns > turns.length;
  const count = `${left ? `the last ${figure(turns.length)} of ` : ""}${counted(conversation.turns, "turn")}`;
  const spent = conversation.spent.tokens > 0 ? `${amount(conversation.spent)} spent. ` : "";
  return el(
    "section.card",
    { id: "conversation", "aria-label": "Conversation" },
    el(
      "header.card-head",
      {},
      el("h2.row", {}, callerOf(conversation), el("code.quiet", {}, conversation.id)),
      el("span.quiet", {}, `${spent}Input tokens of ${count}`),
    ),
    el(
      "div.plot",
      { style: `--steps: ${steps};` },
      el("div.ticks", { "aria-hidden": "true" }, ...ticks),
      el("nav", { id: "turns", "aria-label": "Turns", "data-arrows": "across" }, ...turns.map(bar)),
    ),
    chartLegend(turns, lines.length),
  );
}

/** @type {(turns: Turn[], lines: number) => Node} */
function chartLegend(turns, lines) {
  /** @type {Record<string, boolean>} */
  const isLeftOut = {
    saved: !turns.some((turn) => savedBy(turn) > 0 && turn.tokens.cached > 0),
    unreported: !turns.some(({ tokens }) => tokens.unreported > 0),
  };
  const kinds = Object.entries(TOKEN_KINDS).filter(([kind]) => !isLeftOut[kind]);
  return el(
    "ul.legend",
    {},
    ...kinds.map(([kind, name]) => el("li", {}, el("span.swatch", { "data-kind": kind }), name)),
    ...[...new Set(turns.flatMap(marksOf))].map((kind) =>
      el("li", {}, mark(kind), MARKS[kind].name),
    ),
    lines > 1 && el("li.quiet", {}, `L1 to L${lines}: lines, such as a sub-agent's`),
  );
}
