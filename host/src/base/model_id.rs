//! A model's id, however a client, a router or a cloud spells it.

use std::collections::BTreeMap;
use std::fmt;

/// A local server's id may be a file's path, on Windows too.
const SLASHES: [char; 2] = ['/', '\\'];

/// What the names of each family's models hold. Mistral's are Devstral, Mixtral and so on.
const FAMILIES: [&str; 13] = [
    "claude", "deepseek", "gemini", "gemma", "glm", "gpt-", "granite", "kimi", "llama-", "mimo",
    "minimax", "qwen", "tral",
];

/// The id that plugins are told, and that globs and model facts are matched against. The id that
/// is sent to a provider is never this one.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ModelId {
    /// Trimmed, lower-cased, without a trailing `[...]`, and with aliases resolved.
    id: String,
    /// Where the parts start that may name the model.
    start: usize,
    /// What the model's maker calls it, where a cloud or a router has added to that.
    other_spellings: Vec<String>,
}

impl ModelId {
    pub fn new(model: &str) -> Self {
        Self::with_aliases(model, &BTreeMap::new())
    }

    /// `aliases` are the operator's deployment names, and the models behind them.
    pub fn with_aliases(model: &str, aliases: &BTreeMap<String, String>) -> Self {
        let mut id = untagged(model);
        // Aliases may chain. The bound ends a cycle.
        for _ in 0..aliases.len() {
            match aliases.iter().find(|(alias, _)| untagged(alias) == id) {
                Some((_, target)) => id = untagged(target),
                None => break,
            }
        }
        let start = after_foreign_folders(&id);
        let spellings = [without_cloud_affixes(&id).map(String::from), claude_family(&id[start..])];
        Self { other_spellings: spellings.into_iter().flatten().collect(), id, start }
    }

    /// Every name that the model goes by: each run of parts between slashes and `:`, in each spelling.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        let others = self.other_spellings.iter().map(String::as_str);
        [&self.id[self.start..]].into_iter().chain(others).flat_map(runs)
    }

    /// The runs of parts of a path whose first folders [`Self::names`] leaves out.
    pub fn paths(&self) -> impl Iterator<Item = &str> {
        (self.start > 0).then_some(&*self.id).into_iter().flat_map(runs)
    }

    pub fn is_claude(&self) -> bool {
        claude_name(&self.id[self.start..]).is_some()
    }
}

impl fmt::Display for ModelId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.id)
    }
}

fn untagged(model: &str) -> String {
    let model = model.trim();
    let tagged = model.strip_suffix(']').and_then(|rest| rest.rsplit_once('['));
    tagged.map_or(model, |(id, _)| id.trim_end()).to_lowercase()
}

/// A folder often names the model, as in `/qwen3.5-9b/model.gguf`. It does not if a later part of the
/// path names only other families, as in `/qwen3.5/mistral-7b.gguf`.
fn after_foreign_folders(id: &str) -> usize {
    if !(id.starts_with(['/', '.', '~'])
        || id.contains('\\')
        || id.contains(":/")
        || id.ends_with(".gguf"))
    {
        return 0;
    }
    let (mut own, mut end) = (Vec::new(), id.len());
    for part in id.rsplit(SLASHES) {
        let named = Vec::from_iter(FAMILIES.into_iter().filter(|family| part.contains(family)));
        if own.is_empty() {
            own = named;
        } else if named.iter().any(|family| !own.contains(family)) {
            return end + 1;
        }
        end = end.saturating_sub(part.len() + 1);
    }
    0
}

/// Bedrock writes `REGION.MAKER.NAME-v1:0`, and Vertex AI `NAME@VERSION`. This gives `NAME`.
fn without_cloud_affixes(id: &str) -> Option<&str> {
    let whole = id.rsplit(SLASHES).next()?;
    let mut name = whole;
    // A dot after a digit, or before one, is part of a version.
    while let Some((word, rest)) = name.split_once('.')
        && word.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'-')
        && rest.starts_with(|c: char| c.is_ascii_lowercase())
    {
        name = rest;
    }
    let is_revision = |end: &str| end.bytes().all(|byte| byte.is_ascii_digit() || byte == b':');
    if name.len() < whole.len()
        && let Some((start, end)) = name.rsplit_once("-v")
        && end.contains(':')
        && is_revision(end)
    {
        name = start;
    }
    name.split('@').next().filter(|name| name.len() < whole.len())
}

/// The id from `claude-` on, since a reseller or a deployment may put anything before that. An open
/// model that is named for its teacher, such as `qwen3-27b-claude-opus-4.5`, is not Claude.
fn claude_name(id: &str) -> Option<&str> {
    let (before, name) = id.split_at(id.find("claude-")?);
    let is_size = |word: &str| {
        word.strip_suffix('b').is_some_and(|count| count.ends_with(|c: char| c.is_ascii_digit()))
    };
    let has_size = before.rsplit(SLASHES).next()?.split(['-', '_']).any(is_size);
    (!has_size && !id.contains("distill")).then_some(name)
}

/// `claude-opus-4.5` and `claude-opus-4-5-20251101` are both `claude-opus-4-5`.
fn claude_family(id: &str) -> Option<String> {
    let name = claude_name(id)?.split([':', '@']).next()?;
    let is_release = |word: &str| word == "latest" || word.starts_with('v') || word.len() == 8;
    let words = name.split(['-', '.']).take_while(|word| !is_release(word));
    Some(words.collect::<Vec<_>>().join("-")).filter(|family| family != id)
}

fn runs(model: &str) -> impl Iterator<Item = &str> {
    let is_separator = |c: char| c == ':' || SLASHES.contains(&c);
    let separators = move || model.match_indices(is_separator).map(|(offset, _)| offset);
    let starts = [0].into_iter().chain(separators().map(|offset| offset + 1));
    starts.flat_map(move |start| {
        let ends = separators().chain([model.len()]).filter(move |end| *end > start);
        ends.map(move |end| &model[start..end])
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_model_goes_by_its_makers_name_behind_any_cloud_or_router() {
        for (id, name) in [
            ("us.anthropic.claude-opus-4-5-20251101-v1:0", "claude-opus-4-5"),
            ("us.anthropic.claude-opus-4-5-20251101-v1:0", "claude-opus-4-5-20251101"),
            ("arn:aws:bedrock:us-east-1:1:profile/us-gov.meta.llama4-scout-v1:0", "llama4-scout"),
            ("team-4b/databricks-claude-opus-4-5", "claude-opus-4-5"),
            (r"C:\models\Qwen3.5-9B-Q4_K_M.gguf", "qwen3.5-9b-q4_k_m.gguf"),
            ("bedrock/openai.gpt-5.4", "gpt-5.4"),
            ("publishers/mistralai/models/mistral-large@2411", "mistral-large"),
            (" Anthropic/Claude-Opus-4.5[1m]", "claude-opus-4-5"),
            ("openrouter/openai/gpt-5:free", "gpt-5"),
        ] {
            assert!(ModelId::new(id).names().any(|known| known == name), "{id}");
        }
    }

    #[test]
    fn a_folder_names_the_model_unless_a_later_part_names_another_family() {
        for (id, folder, counts) in [
            ("/models/qwen3.5/Mistral-7B-Q4_K_M.gguf", "qwen3.5", false),
            (r"D:\kimi-k2.5\GLM-4.7-Flash\Q4_K_M.gguf", "kimi-k2.5", false),
            (r"D:\kimi-k2.5\GLM-4.7-Flash\Q4_K_M.gguf", "glm-4.7-flash", true),
            ("/srv/gpt-5/Qwen3-8B", "gpt-5", false),
            ("/home/claude-user/gemma-4.gguf", "claude-user", false),
            ("/models/Qwen3.5-9B/model.gguf", "qwen3.5-9b", true),
            ("/models/mistral-small/Devstral.gguf", "mistral-small", true),
            ("llama.cpp/qwen3-8b", "llama.cpp", true),
        ] {
            let id = ModelId::new(id);
            assert_eq!(id.names().any(|name| name.starts_with(folder)), counts, "{id}");
            assert!(!id.is_claude(), "{id}");
        }
    }

    #[test]
    fn a_version_is_never_taken_for_an_affix() {
        for id in ["gpt-5.4", "qwen2.5-coder", "mimo-v2.5-pro", "deepseek-v3", "llama.3"] {
            assert_eq!(ModelId::new(id).names().collect::<Vec<_>>(), [id]);
        }
    }

    #[test]
    fn an_open_model_that_is_named_for_its_teacher_is_not_claude() {
        for id in ["lab/Qwen3-30B-A3B-Claude-Opus-4.5", "glm-4.7-flash-claude-opus-4.5-distill"] {
            let id = ModelId::new(id);
            assert!(!id.is_claude() && !id.names().any(|name| name.starts_with("claude")), "{id}");
        }
    }

    #[test]
    fn aliases_chain_and_a_cycle_ends() {
        let pairs = [("Team", "main"), ("main", "GPT-5.4"), ("a", "b"), ("b", "a")];
        let aliases = pairs.map(|(alias, model)| (alias.into(), model.into())).into();
        assert_eq!(ModelId::with_aliases("team[1m]", &aliases).id, "gpt-5.4");
        assert!(["a", "b"].contains(&&*ModelId::with_aliases("a", &aliases).id));
    }
}
