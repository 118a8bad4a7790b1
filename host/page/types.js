// The page's state, and the server's answers as far as it reads them. /openapi.json has those in full.
/**
 * @typedef {{code: string, message: string, hint: string, severity?: string, plugin?: string,
 *   causes?: Diagnostic[]}} Diagnostic
 * @typedef {{id: string, zone: string, source: string, text: string}} Section
 * @typedef {{status: string, reason?: string}} Outcome
 * @typedef {Outcome & {name: string, tokens: number, "raw-chars": number, "injected-chars": number,
 *   "cut-lines"?: [number, number]}} FileCost
 * @typedef {Outcome & {name: string, version: string | null, sha256: string | null}} PluginOutcome
 * @typedef {{change: "kept" | "removed" | "added", text: string}} DiffLine
 * @typedef {{chars: number, tokens: number}} Cost
 *
 * @typedef {object} Preview
 * @property {{sections: Section[], plugins: PluginOutcome[], diagnostics: Diagnostic[],
 *   hints: Record<string, string>, fingerprint: Record<string, string>}} render
 * @property {{tokenizer: string, approximate: boolean, totals: Record<string, Cost>,
 *   sections: Cost[], files: FileCost[], skills: FileCost[]}} costs
 * @property {{id: string, core: string, diff: DiffLine[]}[]} overridable
 * @property {Record<string, string[]>} tools
 * @property {PluginFile[]} plugins
 * @property {string[]} aliases
 * @property {string[]} clients
 * @property {string[]} variants
 * @property {boolean} overlay-only
 *
 * @typedef {{"request-rules": string[], "tool-edits": string[], withheld: string[]}} Edits
 * @typedef {PluginOutcome & {source: string, description: string,
 *   priority: number, models: string[], providers: string[], edits: Edits,
 *   "turn-aware": boolean, settings: Record<string, string>}} PluginFile
 * @typedef {PluginFile & {calls: number, failures: Record<string, number>}} PluginActivity
 * @typedef {{generation: number, process: string, plugins: PluginActivity[], diagnostics: Diagnostic[]}} Listing
 *
 * @typedef {{tokens: number, dollars: number | null}} Amount
 * @typedef {{upstream: string, client: string, model: string, variant: string}} Caller
 * @typedef {Amount & Omit<Caller, "variant"> & {time: number, cause: string, place: string,
 *   fix: string, conversation: string, request: number}} CacheBreak
 * @typedef {Omit<Caller, "variant"> & {requests: number, spent: Amount, lost: Amount,
 *   "hit-rate": number | null, "user-agents": string[]}} CallerRow
 * @typedef {{enabled: boolean, savable: Amount, rebases: Record<string, number>}} AppendOnly
 * @typedef {{kind: string, unavailable: boolean, failures: number,
 *   "last-failure": string | null}} Store
 * @typedef {{gateway: boolean, requests: number, errors: number, "hit-rate": number | null,
 *   spent: Amount, lost: Amount, saved: Amount | null, losses: {cause: string, lost: Amount}[],
 *   advice: {change: string, saves: Amount} | null, unknown: {replies: number, why: string}[],
 *   unpriced: string[], prices: string, traffic: CallerRow[], "append-only": AppendOnly,
 *   store: Store, variants: Variant[]}} CacheReport
 * @typedef {{value: number, low: number, high: number}} Rate
 * @typedef {{name: string, conversations: number, turns: number, errors: number,
 *   "input-tokens": number, "cached-tokens": number, "output-tokens": number,
 *   "error-rate": Rate | null, "cached-rate": Rate | null, "tool-call-rate": Rate | null,
 *   "narration-rate": Rate | null}} Variant
 *
 * @typedef {{cached: number, new: number, rebilled: number, unreported: number}} Tokens
 * @typedef {Caller & {id: string, time: number, turns: number, tokens: Tokens, spent: Amount,
 *   lost: Amount, breaks: number, updates: number, rebases: number}} Conversation
 * @typedef {Amount & {count: number, variant: string, latest: CacheBreak}} BreakGroup
 * @typedef {Caller & {error: string, count: number, time: number, ongoing: boolean}} FailureGroup
 * @typedef {{conversations: number, breaks: number, failures: number}} Counts
 * @typedef {{provider: string, upstreams: string[], capture: boolean,
 *   conversations: Conversation[], breaks: BreakGroup[], failures: FailureGroup[],
 *   "recent-failure": FailureGroup | null, omitted: Counts,
 *   dropped: Counts & {"most-spent": Amount, lost: Amount}}} Traffic
 * @typedef {{number: number, request: number, time: number, line: string, model: string,
 *   tokens: Tokens, saved: number, "saved-dollars": number | null,
 *   break: CacheBreak | null, "rebase-reason": string | null,
 *   outcome: "new" | "extended" | "updated" | "rebased" | null}} Turn
 * @typedef {{summary: Conversation, turns: Turn[]}} ConversationTurns
 * @typedef {{place: string, name: string | null, hunks: DiffLine[][]}} ChangedPart
 * @typedef {{parts: ChangedPart[], "omitted-lines": number}} RequestChanges
 *
 * @typedef {typeof import("./address.js").DEFAULTS & Record<string, string | null>} Place
 * @typedef {{listing: Listing, cache: CacheReport, traffic: Traffic, time: number}} Polled
 * @typedef {Section & {tokens: number, anchor: string, tone: string, cut?: FileCost}} Part
 * @typedef {Node | string | false | null | undefined} Child
 *
 * @typedef {object} State
 * @property {Place} place
 * @property {Element | null} typing The field whose text is not in the place yet.
 * @property {string} firstShown The conversation that stays open while the place names none.
 * @property {Polled} [polled]
 * @property {Kept<Preview>} preview
 * @property {Kept<ConversationTurns>} conversation
 * @property {Kept<RequestChanges>} changes
 * @property {string} outage Why the page is not live, or empty.
 * @property {string} token
 * @property {boolean} isLocked
 * @property {number} refusals Of tokens, in a row.
 * @property {string} tokenFault Why the token that was typed last was not sent, or empty.
 */

/**
 * The answer to a question. The last value of a path stays while a later one is awaited or fails.
 * @template T
 * @typedef {{question?: string, path?: string, value?: T, problem?: Diagnostic, isLate?: boolean}} Kept
 */
