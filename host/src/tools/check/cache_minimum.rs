//! Whether the stable half is long enough for a provider to cache.

use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::text::printable;
use crate::engine::host::Host;
use crate::engine::prompt::Prompt;
use crate::engine::request::Request;
use crate::wire::models::table_date;
use crate::wire::tokens::{count_tokens, is_exact_for};

/// Says so if the provider will not cache the stable half, or if that cannot be known.
/// It may load the tokenizer.
pub(super) fn cache_minimum_warning(
    host: &Host,
    request: &Request,
    prompt: &Prompt,
) -> Option<Diagnostic> {
    let model = printable(request.stable.model.trim(), 100);
    let date = table_date();
    let Some(minimum) = host.model_facts(&request.stable.model, prompt, None).cache_minimum()
    else {
        let message =
            format!("the cache minimum of {model} is unknown (the model table is dated {date})");
        return Some(Diagnostic::info(Code::CACHE_MINIMUM_UNKNOWN, message));
    };
    // Each word takes a token or more, so most prompts are spared the tokenizer.
    let words = prompt.stable().split_whitespace().filter(|it| it.contains(char::is_alphabetic));
    if words.count() >= minimum {
        return None;
    }
    let tools = request.wire.tools.iter().filter_map(|tool| serde_json::to_string(tool).ok());
    let tokens =
        tools.map(|tool| count_tokens(&tool)).sum::<usize>() + count_tokens(prompt.stable());
    let is_exact = is_exact_for(prompt.model());
    let about = if is_exact && request.wire.tools.is_empty() { "" } else { "about " };
    (tokens < minimum).then(|| {
        let message = format!(
            "the stable half, with the tools, is {about}{tokens} tokens; {model} caches no prefix below {minimum}"
        );
        Diagnostic::warning(Code::BELOW_CACHE_MINIMUM, message)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::request::{Mode, Tool};

    #[test]
    fn the_minimum_is_known_overridden_or_unknown() {
        let folder = tempfile::tempdir().unwrap();
        let config = folder.path().join("host.toml");
        let tables = "[models.acme]\ncache-minimum = 300\n[models.o3]\ncache-minimum = \"unknown\"";
        std::fs::write(&config, tables).unwrap();
        let builder = Host::builder().config(config).plugin_dir(folder.path());
        let host = builder.cache_dir(folder.path().join("cache")).build().unwrap();
        let said = |request: Request| {
            let request = request.mode(Mode::None);
            let found = cache_minimum_warning(&host, &request, &host.render(&request).unwrap());
            found.map(|found| found.to_string()).unwrap_or_default()
        };
        for (model, expected) in [
            ("claude-opus-5", "below 512"),
            ("anthropic/claude-sonnet-4.5", "below 1024"),
            ("claude-3-5-haiku-latest", "below 2048"),
            ("claude-opus-4-5@20251101", "below 4096"),
            ("gpt-5.4", "below 1024"),
            ("gemini-3.6-flash", "below 4096"),
            ("acme", "warning[below-cache-minimum]"),
            ("claude-opus-5-5", "below 512"),
            ("claude-fable-5-2", "below 512"),
            ("claude-mythos-preview", "below 2048"),
            ("claude-opus-9", "info[cache-minimum-unknown]"),
            ("o3", "info[cache-minimum-unknown]"),
        ] {
            let said = said(Request::new(model));
            assert!(said.contains(expected), "{model}: {said}");
        }
        let tools = (0..100).map(|index| Tool::new(format!("tool_{index}")));
        assert_eq!(said(Request::new("acme").tools(tools)), "", "the tools count too");
    }
}
