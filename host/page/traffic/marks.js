// What the colours of a bar and the marks on it mean

import { el, figure } from "../dom.js";

/** From the bottom of a bar. `saved` is the part of the cached tokens that append-only kept. */
export const TOKEN_KINDS = {
  cached: "cached",
  saved: "of which append-only saved (estimate)",
  new: "new",
  rebilled: "re-billed",
  unreported: "the upstream does not say if cached",
};

/** Each has a sign, so that none is told by its colour alone. */
export const MARKS = {
  update: { sign: "+", name: "update" },
  rebase: { sign: "R", name: "rebase" },
  break: { sign: "!", name: "cache break" },
};

/** @param {Tokens} tokens */
export const inputOf = ({ cached, new: fresh, rebilled, unreported }) =>
  cached + fresh + rebilled + unreported;

/** @type {Record<string, keyof typeof MARKS | undefined>} */
export const OUTCOME_MARKS = { updated: "update", rebased: "rebase" };

/** @type {Record<string, string>} */
export const REBASE_REASONS = {
  "line-removed": "A line of the head was removed, changed or moved.",
  announced: "This was the first change, so the head now announces updates.",
  "update-too-large": "An update would have cost over half as much as the miss.",
  "updates-too-large": "The updates together would have been over a quarter of the request.",
  "unpaired-delimiter": "The change is below a delimiter whose end cannot be found.",
  "tag-in-text": "The request itself holds the tag of an update.",
  "history-unseen": "The server may drop or keep old messages unseen.",
  "updates-ignored": "The model is known to ignore updates.",
  "no-breakpoint": "No breakpoint was free to stand before the update.",
  "no-place": "The history had no valid place for an update.",
  "no-record": "The previous turn was not in the store.",
  "store-failed": "The store was down or slow.",
};

/** @type {(turn: Turn) => (keyof typeof MARKS)[]} */
export function marksOf(turn) {
  const own = OUTCOME_MARKS[turn.outcome ?? ""];
  const marks = own ? [own] : [];
  return turn.break ? [...marks, "break"] : marks;
}

/** @param {keyof typeof MARKS} kind */
export const mark = (kind) =>
  el("span.mark", { "data-mark": kind, "aria-hidden": "true" }, MARKS[kind].sign);

/** @type {(tokens: Tokens, saved?: number) => Node[]} */
export function segments(tokens, saved = 0) {
  const kept = Math.max(0, Math.min(saved, tokens.cached));
  /** @type {Record<string, number>} */
  const sizes = { ...tokens, cached: tokens.cached - kept, saved: kept };
  const drawn = Object.keys(TOKEN_KINDS).filter((kind) => sizes[kind] > 0);
  return drawn.map((kind) =>
    el("span", { "data-kind": kind, style: `flex-grow: ${sizes[kind]};` }),
  );
}

/** @param {Tokens} tokens */
export function tokensInWords({ cached, new: fresh, rebilled, unreported }) {
  const lost = `${figure(rebilled)} re-billed`;
  if (unreported > 0) return `${figure(unreported + rebilled)} input tokens, ${lost}`;
  if (cached + fresh + rebilled === 0) return "no usage reported";
  return `${figure(cached)} cached, ${figure(fresh)} new, ${lost}`;
}
