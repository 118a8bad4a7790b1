// The state, and what each key and click does to it. After each change the page asks, and draws.

import { addressOf, placeOf } from "./address.js";
import { byId } from "./dom.js";
import { draw } from "./draw.js";
import { askForPlace, poll, trafficPath } from "./server.js";

const TYPING_MILLIS = 150;

/**
 * Reads a remembered value, or sets it. A browser that blocks storage just forgets.
 * @type {(store: "localStorage" | "sessionStorage", key: string, value?: string) => string}
 */
function remembered(store, key, value) {
  try {
    if (value !== undefined) window[store].setItem(`prompt-host-${key}`, value);
    return window[store].getItem(`prompt-host-${key}`) ?? "";
  } catch {
    return value ?? "";
  }
}

/** @type {State} */
const state = {
  place: placeOf(location.search),
  typing: null,
  firstShown: "",
  preview: {},
  conversation: {},
  changes: {},
  outage: "",
  token: remembered("sessionStorage", "token"),
  isLocked: false,
  refusals: 0,
  tokenFault: "",
};

function update() {
  remembered("sessionStorage", "token", state.token);
  askForPlace(state, update);
  draw(state);
}

/** What made the newest entry of the history. @type {Element | null} */
let lastMover = null;
let typingTimer = 0;

/**
 * @param {Place} place
 * @param {Element | null} [mover] A field that is typed in, or a list that keys move through. A
 *   run of its steps is one step for Back.
 */
function go(place, mover = null) {
  const address = addressOf(place);
  if (address !== addressOf(placeOf(location.search))) {
    history[mover && mover === lastMover ? "replaceState" : "pushState"](null, "", address);
    lastMover = mover;
  }
  const hasOtherLists = trafficPath(place) !== trafficPath(state.place);
  clearTimeout(typingTimer);
  Object.assign(state, { place, typing: null });
  if (hasOtherLists) {
    // The lists on the page are the old ones until the poll's answer, which then opens the first.
    state.firstShown = "";
    poll(state, update);
  }
  update();
}

/** @param {Event} event */
function takeControl({ type, target }) {
  const control = /** @type {HTMLInputElement} */ (target);
  if (!control.name) return;
  const isText = ["text", "date"].includes(control.type);
  const take = () => {
    const value = control.type === "checkbox" && !control.checked ? "" : control.value;
    const closed = control.closest("#filters") ? { conversation: "", request: "" } : {};
    go({ ...state.place, ...closed, [control.name]: value }, isText ? control : null);
  };
  if (!isText || type === "change") return take();
  clearTimeout(typingTimer);
  [state.typing, typingTimer] = [control, setTimeout(take, TYPING_MILLIS)];
}

/** A click with a key held is the browser's, for a new tab. @param {MouseEvent} event */
function followLink(event) {
  const link = /** @type {Element} */ (event.target).closest("a[href^='?']");
  if (!(link instanceof HTMLAnchorElement) || event.ctrlKey || event.metaKey || event.shiftKey)
    return;
  event.preventDefault();
  go(placeOf(link.search));
  // A link that leads away from itself hands the focus on.
  if (link.dataset.focus) document.getElementById(link.dataset.focus)?.focus();
}

/** A list of links is one stop for Tab, and the arrow keys move within it. @param {KeyboardEvent} event */
function moveInList(event) {
  const from = /** @type {HTMLAnchorElement} */ (event.target);
  const list = from.closest("[data-arrows]");
  if (!list || event.altKey || event.ctrlKey || event.metaKey) return;
  const links = [...list.querySelectorAll("a")];
  const at = links.indexOf(from);
  const isAcross = list.getAttribute("data-arrows") === "across";
  const [back, on] = isAcross ? ["ArrowLeft", "ArrowRight"] : ["ArrowUp", "ArrowDown"];
  /** @type {Record<string, number>} */
  const moves = { [back]: at - 1, [on]: at + 1, Home: 0, End: links.length - 1 };
  if (!(event.key in moves)) return;
  event.preventDefault();
  const to = links[moves[event.key]];
  to?.focus();
  if (to && !to.hash) go(placeOf(to.search), list);
}

function tryToken() {
  const field = /** @type {HTMLInputElement} */ (byId("token"));
  const token = field.value.trim();
  field.value = "";
  field.focus();
  const fault = token ? "A token has only printable ASCII." : "Enter the token.";
  state.tokenFault = /^[ -~]+$/.test(token) ? "" : fault;
  if (!state.tokenFault) {
    state.token = token;
    poll(state, update);
  }
  update();
}

const systemIsDark = matchMedia("(prefers-color-scheme: dark)");
const systemTheme = () => (systemIsDark.matches ? "dark" : "light");
const otherTheme = () =>
  (document.documentElement.dataset.theme || systemTheme()) === "dark" ? "light" : "dark";

/** @param {string} theme Empty to follow the system. */
function useTheme(theme) {
  document.documentElement.dataset.theme = theme;
  byId("theme").textContent = otherTheme() === "dark" ? "Dark theme" : "Light theme";
}

byId("theme").addEventListener("click", () => {
  const theme = otherTheme();
  useTheme(remembered("localStorage", "theme", theme === systemTheme() ? "" : theme));
});
systemIsDark.addEventListener("change", () => useTheme(remembered("localStorage", "theme")));
byId("more").addEventListener("click", () => {
  const isHidden = byId("extras").toggleAttribute("hidden");
  byId("more").setAttribute("aria-expanded", String(!isHidden));
});
byId("gate").addEventListener("submit", tryToken);
document.addEventListener("submit", (event) => event.preventDefault());
document.addEventListener("input", takeControl);
document.addEventListener("change", takeControl);
document.addEventListener("keydown", moveInList);
document.addEventListener("click", followLink);
window.addEventListener("popstate", () => {
  lastMover = null;
  go(placeOf(location.search));
});

useTheme(remembered("localStorage", "theme"));
poll(state, update);
