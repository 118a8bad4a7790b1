// Building the document. Strings only ever become text nodes and attribute values.

/** @type {Record<string, string>} */
export const LEVELS = {
  applied: "good",
  loaded: "good",
  listed: "good",
  failed: "error",
  skipped: "info",
  missing: "info",
  "left-out": "info",
  hidden: "info",
  ineligible: "info",
};

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/**
 * @param {string} selector A tag and its classes, such as `p.quiet`.
 * @param {Record<string, string>} attributes
 * @param {Child[]} children
 */
export function el(selector, attributes, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length > 0) element.className = classes.join(" ");
  for (const [name, value] of Object.entries(attributes)) setAttribute(element, name, value);
  for (const child of children) if (child) element.append(child);
  return element;
}

/** @type {(element: HTMLElement, name: string, value: string) => void} */
function setAttribute(element, name, value) {
  // The content security policy allows styles only through this interface.
  if (name === "style") element.style.cssText = value;
  else element.setAttribute(name, value);
}

/**
 * Gives `parent` these children by editing the nodes that it has, so that focus, selection, scroll
 * and open details survive. Nodes pair up by id, or else by their place among those of their tag.
 * @param {HTMLElement} parent
 * @param {Child[]} children
 */
export function patch(parent, children) {
  const old = keyed([...parent.childNodes]);
  const fresh = keyed(children.filter((child) => child instanceof Node));
  for (const [key, node] of old) if (!fresh.has(key)) parent.removeChild(node);
  let next = parent.firstChild;
  for (const [key, wanted] of fresh) {
    const node = old.get(key) ?? wanted;
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
    if (!node.isEqualNode(wanted)) update(node, wanted);
  }
}

/** @param {Node[]} nodes */
function keyed(nodes) {
  /** @type {Map<string, number>} */
  const seen = new Map();
  return new Map(
    nodes.map((node) => {
      const name = `${node.nodeName} ${node instanceof Element ? node.id : ""}`;
      seen.set(name, (seen.get(name) ?? 0) + 1);
      return [`${seen.get(name)} ${name}`, node];
    }),
  );
}

/** @type {(node: Node, wanted: Node) => void} */
function update(node, wanted) {
  if (!(node instanceof HTMLElement && wanted instanceof HTMLElement)) {
    node.nodeValue = wanted.nodeValue;
    return;
  }
  // Once a `details` is on the page, only its reader opens or closes it.
  for (const name of node.getAttributeNames()) {
    if (name !== "open" && !wanted.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (name !== "open" && node.getAttribute(name) !== value) setAttribute(node, name, value);
  }
  patch(node, [...wanted.childNodes]);
}

/** @param {number} value */
export const figure = (value) => value.toLocaleString("en-US");

/** @type {(count: number, noun: string, plural?: string) => string} */
export const counted = (count, noun, plural = `${noun}s`) =>
  `${figure(count)} ${count === 1 ? noun : plural}`;

/** In dollars, to the cent or to two digits, or in tokens where there is no price. @param {Amount} it */
export function amount({ tokens, dollars }) {
  if (dollars === null) return counted(tokens, "token");
  const digits = dollars && Math.abs(dollars) < 0.1 ? { maximumSignificantDigits: 2 } : {};
  return (dollars || 0).toLocaleString("en-US", { style: "currency", currency: "USD", ...digits });
}

/** @type {(part: number, whole: number) => string} */
export const percent = (part, whole) => `${Math.round((100 * part) / (whole || 1))}%`;

/** The time, with the date unless it is today's. @param {number} seconds Since 1970. */
export function moment(seconds) {
  const date = new Date(seconds * 1000);
  const isToday = date.toDateString() === new Date().toDateString();
  return date.toLocaleString([], { dateStyle: isToday ? undefined : "short", timeStyle: "medium" });
}

/** @param {{tokens: number}[]} parts */
export const tokensOf = (parts) => parts.reduce((sum, part) => sum + part.tokens, 0);

/** @type {(text: string, level?: string) => HTMLElement} */
export const badge = (text, level = LEVELS[text] ?? "warning") =>
  el("span.badge", { "data-level": level }, text);

/** @param {[string, Child][]} pairs Those without a value are left out. */
export function facts(pairs) {
  const given = pairs.filter(([, value]) => value);
  return el(
    "dl",
    {},
    ...given.flatMap(([term, value]) => [el("dt", {}, term), el("dd", {}, value)]),
  );
}

/** @type {(title: string, note: Child) => HTMLElement} */
export const cardHead = (title, note) =>
  el("header.card-head", {}, el("h2", {}, title), el("span.quiet", {}, note));

/** @type {(id: string, title: string, note: string, items: Child[]) => Node} */
export const listCard = (id, title, note, items) =>
  el(
    "section.card",
    { id, tabindex: "-1", "aria-label": title },
    cardHead(title, note),
    el("ul.items", {}, ...items),
  );

/** The first line of an item. @type {(title: string, note: string, value: string) => Node} */
export const row = (title, note, value) =>
  el("div.row", {}, el("h3", {}, title), el("span.quiet", {}, note), el("b.figure", {}, value));

/**
 * It also offers what the address has chosen, which the server may no longer know.
 * @type {(place: Place, name: string, label: string, none: string, values: string[]) => Node}
 */
export function picker(place, name, label, none, values) {
  const all = [...new Set(["", place[name] ?? "", ...values])].sort();
  const options = all.map((value) => el("option", { value }, value || none));
  return el("label.field", {}, label, el("select", { name }, ...options));
}

/** A sentence of the server's, with what is in backticks as code. @param {string} text */
export const prose = (text) =>
  text.split("`").map((part, index) => (index % 2 ? el("code", {}, part) : part));

/** @param {DiffLine[]} lines */
export function diff(lines) {
  const tags = { kept: "span", removed: "del", added: "ins" };
  const block = el("pre.diff", {});
  for (const { change, text } of lines) block.append(el(tags[change], {}, text));
  return block;
}
