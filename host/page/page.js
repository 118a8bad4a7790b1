// The token, the theme, and what each key and click does

import { followLink, go, readAddress } from "./address.js";
import { byId, control, form } from "./dom.js";
import { drawPrompt } from "./panels.js";
import { poll, showPlace } from "./server.js";
import { state, TYPING_MILLIS } from "./state.js";
import { drawStatus } from "./status.js";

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

let refusals = 0;

/** Polling stops until the token's form is sent. */
export function lock() {
  refusals = state.token ? refusals + 1 : 0;
  const again = refusals > 1 ? ` too (${refusals} tries)` : "";
  byId("refusal").textContent = refusals > 0 ? `The server refused that token${again}.` : "";
  state.token = remembered("sessionStorage", "token", "");
  byId("app").hidden = true;
  byId("gate").hidden = false;
  byId("token").focus();
  drawStatus();
}

function tryToken() {
  const field = /** @type {HTMLInputElement} */ (byId("token"));
  const token = field.value.trim();
  field.value = "";
  field.focus();
  if (!/^[ -~]+$/.test(token)) {
    byId("refusal").textContent = token ? "A token has only printable ASCII." : "Enter the token.";
    return;
  }
  byId("refusal").textContent = "";
  state.token = remembered("sessionStorage", "token", token);
  poll();
}

export function unlock() {
  const wasAsking = !byId("gate").hidden;
  refusals = 0;
  byId("gate").hidden = true;
  byId("app").hidden = false;
  drawStatus();
  if (wasAsking) (state.place.view ? byId("view-traffic") : control("model")).focus();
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

function toggleTheme() {
  const theme = otherTheme();
  useTheme(remembered("localStorage", "theme", theme === systemTheme() ? "" : theme));
}

/**
 * A list of links is one stop for Tab, and the arrow keys move within it.
 * @param {KeyboardEvent} event
 */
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
  if (to?.dataset.place) go(JSON.parse(to.dataset.place), list);
}

let typing = 0;
form.addEventListener("input", ({ target }) => {
  clearTimeout(typing);
  const isText = target instanceof HTMLInputElement && target.type !== "radio";
  typing = setTimeout(() => go({}, isText ? target : null), TYPING_MILLIS);
});
byId("changes").addEventListener("input", () => {
  go({});
  drawPrompt();
});
byId("problems").addEventListener("click", () => {
  go({ view: "" });
  byId("diagnostics").focus();
});
byId("more").addEventListener("click", () => {
  const isHidden = byId("extras").toggleAttribute("hidden");
  byId("more").setAttribute("aria-expanded", String(!isHidden));
});
byId("gate").addEventListener("submit", tryToken);
byId("theme").addEventListener("click", toggleTheme);
systemIsDark.addEventListener("change", () => useTheme(remembered("localStorage", "theme")));
document.addEventListener("submit", (event) => event.preventDefault());
document.addEventListener("keydown", moveInList);
document.addEventListener("click", followLink);
window.addEventListener("popstate", () => {
  clearTimeout(typing);
  readAddress();
  drawPrompt();
  showPlace();
});

state.token = remembered("sessionStorage", "token");
useTheme(remembered("localStorage", "theme"));
readAddress();
poll();
