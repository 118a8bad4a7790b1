// The merged prompt, its outline and its costs.

import { badge, counted, diff, el, figure, tokensOf } from "./dom.js";

const PLUGIN_TONES = 6;

/**
 * In the order first seen, so that a plugin keeps its colour when the request changes.
 * @type {string[]}
 */
const colouredPlugins = [];

/** @param {string} source */
function toneOf(source) {
  if (!source.startsWith("plugin:")) return source.split(":")[0];
  if (!colouredPlugins.includes(source)) colouredPlugins.push(source);
  return `plugin-${colouredPlugins.indexOf(source) % PLUGIN_TONES}`;
}

/** @param {Section} section */
const anchorOf = ({ id, source }) => encodeURIComponent(`${id}-${source.replace(":", "-")}`);

/** @type {(preview: Preview) => Part[]} */
export function partsOf({ render, costs }) {
  // The two tags around an overlay have one id.
  const anchors = render.sections.map(anchorOf);
  return render.sections.map((section, index) => ({
    ...section,
    tokens: costs.sections[index].tokens,
    anchor: anchorOf(section) + (anchors.indexOf(anchorOf(section)) < index ? `-${index}` : ""),
    tone: toneOf(section.source),
    cut: costs.files.find(
      (file) => file.status === "cut" && section.source === `file:${file.name}`,
    ),
  }));
}

/** @type {(parts: Part[], draw: (part: Part) => Node, ...boundary: Node[]) => Node[]} */
const aroundBoundary = (parts, draw, ...boundary) => [
  ...parts.filter((part) => part.zone === "stable").map(draw),
  ...boundary,
  ...parts.filter((part) => part.zone === "dynamic").map(draw),
];

/** @type {(preview: Preview, parts: Part[]) => Node[]} */
export function overview({ costs }, parts) {
  const { stable, dynamic } = costs.totals;
  /** @type {(zone: string, note: string) => Node} */
  const half = (zone, note) =>
    el(
      "p.row",
      { id: `${zone}-total` },
      el("strong", {}, figure(costs.totals[zone].tokens)),
      el("b", {}, `${zone} tokens`),
      el("span.quiet", {}, note),
    );
  /** @param {Part} part */
  const segment = ({ id, source, tokens, tone }) =>
    el("span", {
      "data-tone": tone,
      style: `flex-grow: ${tokens};`,
      title: `${id}, from ${source}: ${counted(tokens, "token")}`,
    });
  const sources = Map.groupBy(parts, (part) =>
    part.tone === "file" ? "workspace files" : part.source.replace("plugin:", ""),
  );
  const legend = [...sources].map(([name, own]) =>
    el(
      "li",
      { "data-tone": own[0].tone },
      el("span.swatch", {}),
      name,
      el("span.quiet", {}, figure(tokensOf(own))),
    ),
  );
  const share = Math.round((100 * stable.tokens) / (stable.tokens + dynamic.tokens || 1));
  const accuracy = costs.approximate ? ", an approximation for this model" : "";
  return [
    el(
      "div.halves",
      {},
      half("stable", `${share}% of the prompt, the same on every turn`),
      half("dynamic", "below the cache boundary"),
    ),
    el(
      "div.bar",
      { role: "img", "aria-label": "Each section's share of the tokens" },
      ...aroundBoundary(parts, segment, el("i", { title: "Cache boundary" })),
    ),
    el(
      "ul.legend",
      {},
      ...legend,
      el("li.figure", {}, `Counted with ${costs.tokenizer}${accuracy}`),
    ),
  ];
}

/** One stop for Tab; the arrow keys move within it. @param {Part[]} parts */
export function outline(parts) {
  /** @param {Part} part */
  const link = (part) =>
    el(
      "a",
      {
        id: `to-${part.anchor}`,
        href: `#${part.anchor}`,
        tabindex: part === parts[0] ? "0" : "-1",
        title: part.source,
        "data-tone": part.tone,
      },
      el("span.swatch", {}),
      el("span.name", {}, part.tone === "file" ? part.source.replace("file:", "") : part.id),
      part.cut && badge("cut"),
      el("span.figure", {}, figure(part.tokens)),
    );
  const boundary = el(
    "a.boundary",
    { id: "to-boundary", href: "#boundary", tabindex: "-1" },
    "cache boundary",
  );
  return aroundBoundary(parts, link, boundary);
}

/** @type {(preview: Preview, parts: Part[], showsChanges: boolean) => Node[]} */
export function sections(preview, parts, showsChanges) {
  /** @type {(zone: string, title: string) => Node} */
  const head = (zone, title) => {
    const { tokens, chars } = preview.costs.totals[zone];
    const fingerprint = preview.render.fingerprint[zone];
    return el(
      "div.zone.row",
      { id: `${zone}-half` },
      el("b", {}, title),
      el("code.quiet", { title: fingerprint }, fingerprint.slice(0, "sha256:".length + 12)),
      el("span.figure", {}, `${counted(chars, "character")} · ${counted(tokens, "token")}`),
    );
  };
  const boundary = el("p.boundary", { id: "boundary", tabindex: "-1" }, "Cache boundary");
  return [
    head("stable", "Stable half"),
    ...aroundBoundary(
      parts,
      (part) => section(preview, part, showsChanges),
      boundary,
      head("dynamic", "Dynamic half"),
    ),
  ];
}

/** @type {(preview: Preview, part: Part, showsChanges: boolean) => Node} */
function section(preview, part, showsChanges) {
  const isOverlay = part.source.startsWith("plugin:");
  const replaced = replacedBy(preview, part);
  return el(
    "article.section",
    { id: part.anchor, tabindex: "-1", "data-tone": part.tone },
    el(
      "header.row",
      {},
      el("h3", {}, part.id),
      el("span.source", {}, part.source),
      isOverlay && el("span.quiet", {}, replaced ? "replaces the core text" : "added"),
      part.cut && badge("cut"),
      el("span.figure", {}, counted(part.tokens, "token")),
    ),
    part.cut && el("p.problem", { "data-level": "warning" }, lossOf(part.cut)),
    replaced && showsChanges ? diff(replaced.diff) : el("pre", {}, part.text),
  );
}

/** @type {(preview: Preview, part: Part) => Preview["overridable"][number] | undefined} */
export const replacedBy = ({ overridable }, part) =>
  overridable.find(({ id, core }) => core && id === part.id && part.source.startsWith("plugin:"));

/** @param {FileCost} file One that is cut. */
export function lossOf(file) {
  const [first, last] = file["cut-lines"] ?? [0, 0];
  const lines =
    first === last ? `line ${figure(first)}` : `lines ${figure(first)} to ${figure(last)}`;
  return `Truncation removes text from ${lines}.`;
}
