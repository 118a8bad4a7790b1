// Building the document. Strings only ever become text nodes and attribute values.

import { LEVELS } from "./state.js";

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
export const form = /** @type {HTMLFormElement} */ (byId("request"));

/** @param {string} name */
export const control = (name) => /** @type {HTMLInputElement} */ (form.elements.namedItem(name));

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
 * @param {(Node | false | null)[]} children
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

/** @type {(count: number, noun: string) => string} */
export const counted = (count, noun) => `${figure(count)} ${noun}${count === 1 ? "" : "s"}`;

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

/** @param {DiffLine[]} lines */
export function diff(lines) {
  const tags = { kept: "span", removed: "del", added: "ins" };
  const block = el("pre.diff", {});
  for (const { change, text } of lines) block.append(el(tags[change], {}, text));
  return block;
}
