// The server's answers, as far as the page reads them. /openapi.json has them in full.
/**
 * @typedef {{code: string, message: string, hint: string, severity?: string, causes?: Diagnostic[]}} Diagnostic
 * @typedef {{id: string, zone: string, source: string, text: string}} Section
 * @typedef {{status: string, reason?: string}} Outcome
 * @typedef {Outcome & {name: string, tokens: number, "raw-chars": number, "injected-chars": number}} FileCost
 * @typedef {Outcome & {name: string, version: string | null, sha256: string | null}} PluginOutcome
 * @typedef {{change: "kept" | "removed" | "added", text: string}} DiffLine
 * @typedef {{chars: number, tokens: number}} Cost
 *
 * @typedef {object} Preview
 * @property {number} generation
 * @property {{sections: Section[], plugins: PluginOutcome[], diagnostics: Diagnostic[],
 *   hints: Record<string, string>, fingerprint: Record<string, string>}} render
 * @property {{tokenizer: string, approximate: boolean, totals: Record<string, Cost>,
 *   sections: Cost[], files: FileCost[], skills: FileCost[]}} costs
 * @property {{id: string, core: string, diff: DiffLine[]}[]} overridable
 * @property {string[]} aliases
 *
 * @typedef {PluginOutcome & {source: string, description: string,
 *   priority: number, models: string[], providers: string[],
 *   "turn-aware": boolean, settings: Record<string, string>, calls: number,
 *   failures: Record<string, number>}} PluginFile
 * @typedef {{generation: number, plugins: PluginFile[], diagnostics: Diagnostic[]}} Listing
 *
 * @typedef {{time: number, model: string, cause: string, place: string, fix: string}} CacheBreak
 * @typedef {{gateway: boolean, requests: number, "input-tokens": number, "cached-tokens": number,
 *   "written-tokens": number, "hit-rate": number | null, conversations: number,
 *   breaks: CacheBreak[]}} CacheReport
 *
 * @typedef {Section & {tokens: number, anchor: string, tone: string}} Part
 * @typedef {Node | string | false | null | undefined} Child
 */
