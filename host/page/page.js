// The token, the theme and the form

import { byId, control, form } from "./dom.js";
import { drawPrompt, showConnection } from "./panels.js";
import { poll, refreshPreview } from "./server.js";
import { EXTRAS, state, TYPING_MILLIS } from "./state.js";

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

/** Polling stops until the token's form is sent. */
export function lock() {
  byId("refusal").textContent = state.token ? "The server refused that token." : "";
  state.token = remembered("sessionStorage", "token", "");
  byId("app").hidden = true;
  byId("gate").hidden = false;
  byId("token").focus();
  byId("gate").addEventListener("submit", tryToken, { once: true });
  showConnection("Locked", "warning");
}

function tryToken() {
  const field = /** @type {HTMLInputElement} */ (byId("token"));
  state.token = remembered("sessionStorage", "token", field.value.trim());
  field.value = "";
  poll();
}

export function unlock() {
  const wasAsking = !byId("gate").hidden;
  byId("gate").hidden = true;
  byId("app").hidden = false;
  if (wasAsking) control("model").focus();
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

/** The address holds the form, so that a view can be reloaded or shared. */
function readAddress() {
  const query = new URLSearchParams(location.search);
  for (const name of ["model", "provider", "mode", "personality", ...EXTRAS]) {
    control(name).value = query.get(name) ?? control(name).value;
  }
  control("changes").checked = query.has("changes");
}

function writeAddress() {
  const given = [...new FormData(form)].filter(([, value]) => value);
  const query = new URLSearchParams(given.map(([name, value]) => [name, String(value)]));
  history.replaceState(null, "", `?${query}`);
}

function countExtras() {
  const count = EXTRAS.filter((name) => control(name).value.trim()).length;
  byId("extras-set").textContent = count > 0 ? `${count} set` : "";
}

/** @param {KeyboardEvent} event */
function moveInOutline(event) {
  const links = [...byId("outline").querySelectorAll("a")];
  const at = links.indexOf(/** @type {HTMLAnchorElement} */ (event.target));
  /** @type {Record<string, number>} */
  const moves = { ArrowUp: at - 1, ArrowDown: at + 1, Home: 0, End: links.length - 1 };
  if (!(event.key in moves)) return;
  event.preventDefault();
  links[moves[event.key]]?.focus();
}

let typing = 0;
form.addEventListener("input", () => {
  clearTimeout(typing);
  typing = setTimeout(() => {
    writeAddress();
    countExtras();
    refreshPreview();
  }, TYPING_MILLIS);
});
byId("changes").addEventListener("input", () => {
  writeAddress();
  drawPrompt();
});
byId("more").addEventListener("click", () => {
  const isHidden = byId("extras").toggleAttribute("hidden");
  byId("more").setAttribute("aria-expanded", String(!isHidden));
});
byId("outline").addEventListener("keydown", moveInOutline);
byId("theme").addEventListener("click", toggleTheme);
systemIsDark.addEventListener("change", () => useTheme(remembered("localStorage", "theme")));
document.addEventListener("submit", (event) => event.preventDefault());

state.token = remembered("sessionStorage", "token");
useTheme(remembered("localStorage", "theme"));
readAddress();
countExtras();
poll();
