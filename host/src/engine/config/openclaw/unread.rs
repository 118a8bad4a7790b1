//! Keys that can change OpenClaw's prompt, and that the import does not read.

use serde_json::Value;

use super::keys::{Keys, dotted};

/// The keys of an agent's table that the import reads, or reads all that matters of.
const READ_OF_AGENT: &str = "agentDir bootstrapMaxChars bootstrapPromptTruncationWarning \
    bootstrapTotalMaxChars default id model models promptOverlays skills skillsLimits systemAgent \
    timeFormat userTimezone workspace";

/// Those that leave the system prompt alone. Any other key is reported, so a new one is too.
const INERT_OF_AGENT: &str = "authInheritance blockStreamingBreak blockStreamingChunk \
    blockStreamingCoalesce blockStreamingDefault compaction contextLimits contextPruning \
    decisionModel description fastModeDefault groupChat humanDelay imageMaxDimensionPx imageModel \
    imageQuality maxConcurrent mediaMaxMb mediaModels modelPolicy modelSelectionScope params \
    pdfMaxMb pdfMaxPages pdfModel sessionStore skipBootstrap skipOptionalBootstrapFiles \
    startupContext timeoutSeconds toolProgressDetail typingIntervalSeconds typingMode utilityModel \
    verboseDefault voiceModel";

/// Tables of an agent in which only one key matters.
const PARTS_OF_AGENT: [(&str, &str); 3] =
    [("heartbeat", "prompt"), ("sandbox", "mode"), ("subagents", "delegationMode")];

/// Values that say what holds without the key.
const DEFAULT_VALUES: [(&str, &str); 2] =
    [("/contextInjection", "always"), ("/sandbox/mode", "off")];

const AT_THE_TOP: [&str; 16] = [
    "/agent",
    "/commands/ownerAllowFrom",
    "/commands/ownerDisplay",
    "/hooks/internal/entries/bootstrap-extra-files",
    "/memory/citations",
    "/messages/tts",
    "/plugins/load/paths",
    "/plugins/slots/contextEngine",
    "/plugins/slots/memory",
    "/skills/allowBundled",
    "/skills/limits/maxCandidatesPerRoot",
    "/skills/limits/maxSkillFileBytes",
    "/skills/limits/maxSkillsLoadedPerSource",
    "/skills/workshop",
    "/tools",
    "/tts",
];

/// Those outside any agent's table.
pub(super) fn at_the_top(keys: &Keys<'_>) -> Vec<String> {
    let passed_over = (!keys.peek("/agents/entries").is_null()).then_some("/agents/list");
    let pointers = AT_THE_TOP.into_iter().chain(passed_over);
    pointers.filter(|pointer| is_set(keys, pointer)).map(dotted).collect()
}

/// Those of an agent's table, or of the defaults.
pub(super) fn of_agent(table: &str, keys: &Keys<'_>) -> Vec<String> {
    let is_known = |name: &str| {
        READ_OF_AGENT.split(' ').chain(INERT_OF_AGENT.split(' ')).any(|known| known == name)
    };
    let others = keys.children(table).into_iter().filter(|(name, _)| !is_known(name));
    let pointers = others.map(|(name, pointer)| {
        match PARTS_OF_AGENT.into_iter().find(|(table, _)| *table == name) {
            Some((_, part)) => format!("{pointer}/{part}"),
            None => pointer,
        }
    });
    pointers.filter(|pointer| is_set(keys, pointer)).map(|pointer| dotted(&pointer)).collect()
}

fn is_set(keys: &Keys<'_>, pointer: &str) -> bool {
    match keys.peek(pointer) {
        Value::Null => false,
        Value::Object(table) => !table.is_empty() && table.get("enabled") != Some(&false.into()),
        value => {
            !DEFAULT_VALUES.iter().any(|(key, usual)| pointer.ends_with(key) && value == usual)
        }
    }
}
