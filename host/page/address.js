// The address holds all that the reader has chosen, so a view can be reloaded, shared or gone back to.

import { el } from "./dom.js";

/** Each control on the page has one of these names. */
export const DEFAULTS = {
  view: "",
  model: "gpt-5.4",
  /** Null follows the server's first upstream. */
  provider: /** @type {string | null} */ (null),
  client: "",
  variant: "",
  mode: "full",
  personality: "",
  agent: "",
  tools: "",
  channel: "",
  phase: "",
  date: "",
  changes: "",
  order: "spent",
  "only-client": "",
  "only-model": "",
  "only-variant": "",
  all: "",
  conversation: "",
  request: "",
};

/** @type {(search: string) => Place} */
export const placeOf = (search) => ({
  ...DEFAULTS,
  ...Object.fromEntries(new URLSearchParams(search)),
});

/** @param {Place} place */
export function addressOf(place) {
  const query = new URLSearchParams();
  for (const [name, standard] of Object.entries(DEFAULTS)) {
    if (place[name] !== standard) query.set(name, String(place[name]));
  }
  return `?${query}`;
}

/** @type {(place: Place, attributes: Record<string, string>, ...children: Child[]) => HTMLElement} */
export const linkTo = (place, attributes, ...children) =>
  el("a", { href: addressOf(place), ...attributes }, ...children);
