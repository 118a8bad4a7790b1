// The address holds the form and the place, so that a view can be reloaded, shared or gone back to.

import { byId, control, el, form } from "./dom.js";
import { showPlace } from "./server.js";
import { EXTRAS, state } from "./state.js";

const FIELDS = ["model", "provider", "mode", "personality", ...EXTRAS];
const FORM_DEFAULTS = new FormData(form);

/** @param {string} name */
const defaultOf = (name) =>
  name === "provider" ? control(name).defaultValue : FORM_DEFAULTS.get(name);

/** What made the newest entry of the history. @type {Element | null} */
let lastMover = null;

export function readAddress() {
  const query = new URLSearchParams(location.search);
  form.reset();
  for (const [name, value] of query) if (FIELDS.includes(name)) control(name).value = value;
  control("changes").checked = query.has("changes");
  state.place = {
    view: query.get("view") === "traffic" ? "traffic" : "",
    conversation: query.get("conversation") ?? "",
    request: query.get("request") ?? "",
  };
  lastMover = null;
  countExtras();
}

/** @param {Partial<Place>} change */
function addressOf(change) {
  const place = Object.entries({ ...state.place, ...change }).filter(([, value]) => value);
  const edited = FIELDS.filter((name) => control(name).value !== defaultOf(name));
  const query = new URLSearchParams([...place, ...edited.map((it) => [it, control(it).value])]);
  if (control("changes").checked) query.set("changes", "on");
  return query.size > 0 ? `?${query}` : location.pathname;
}

/**
 * @param {Partial<Place>} change
 * @param {Element | null} [mover] A field that is typed in, or a list that keys move through. A
 *   run of its steps is one step for Back.
 */
export function go(change, mover = null) {
  Object.assign(state.place, change);
  const address = new URL(addressOf({}), location.href);
  if (address.search !== location.search) {
    history[mover && mover === lastMover ? "replaceState" : "pushState"](null, "", address);
    lastMover = mover;
  }
  countExtras();
  showPlace();
}

/** @type {(change: Partial<Place>, attributes: Record<string, string>, ...children: Child[]) => HTMLElement} */
export const linkTo = (change, attributes, ...children) =>
  el(
    "a",
    { href: addressOf(change), "data-place": JSON.stringify(change), ...attributes },
    ...children,
  );

/** A click with a key held is the browser's, for a new tab. @param {MouseEvent} event */
export function followLink(event) {
  const link = /** @type {Element} */ (event.target).closest("a");
  if (!link?.dataset.place || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  go(JSON.parse(link.dataset.place));
  // A link that leads away from itself hands the focus on.
  if (!link.closest("nav"))
    (document.getElementById("conversation") ?? byId("view-traffic")).focus();
}

function countExtras() {
  const count = EXTRAS.filter((name) => control(name).value.trim()).length;
  byId("extras-set").textContent = count > 0 ? `${count} set` : "";
}
