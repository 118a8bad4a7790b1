//! The plugins that are part of the program: ours, and those that it gives as bytes.
//! `plugins/build.sh` rebuilds our components, and our Markdown files are links into `plugins/`.

use std::path::Path;
use std::sync::Arc;

use super::{
    Candidate, Head, Origin, Outline, Parsed, Plugin, default_name, file_stem, has_extension,
    no_front_matter,
};
use crate::base::diagnostic::{Code, Error, Result};
use crate::base::files::too_large;
use crate::base::text::printable;
use crate::engine::config::Limits;

macro_rules! embed {
    ($folder:literal, $extension:literal, [$($name:literal),+ $(,)?]) => {
        &[$(($name, include_bytes!(concat!("../../../", $folder, $name, $extension)))),+]
    };
}

const COMPONENTS: &[(&str, &[u8])] = embed!(
    "bundled/",
    ".wasm",
    ["gemini-overlay", "mimo-overlay", "openai-gpt5-overlay", "personality", "reasoning-sandwich"]
);

const MARKDOWN: &[(&str, &[u8])] = embed!(
    "overlays/",
    ".md",
    [
        "deepseek-overlay",
        "glm-overlay",
        "gpt-oss-overlay",
        "kimi-overlay",
        "minimax-overlay",
        "mistral-overlay",
        "qwen-overlay",
    ]
);

const IS_TESTED: &str = "a test reads every bundled plugin";

/// Every process loads these and uses few, so each is parsed only when more than its head is needed.
pub(crate) fn bundled() -> impl Iterator<Item = Candidate> {
    COMPONENTS.iter().chain(MARKDOWN).map(|&(name, bytes)| {
        let manifest = match is_component(bytes) {
            true => &Outline::of(bytes).and_then(|it| it.manifest_text(bytes)).expect(IS_TESTED),
            false => str::from_utf8(bytes).expect(IS_TESTED),
        };
        let plugin = Plugin::unparsed(head(name, manifest).expect(IS_TESTED), bytes.into());
        Candidate::new(name.into(), Origin::Bundled, Ok(Arc::new(plugin)))
    })
}

pub(super) fn parse(name: &str, bytes: &[u8]) -> Parsed {
    let parsed =
        if is_component(bytes) { Parsed::component(bytes) } else { Parsed::markdown(name, bytes) };
    parsed.expect(IS_TESTED)
}

fn is_component(bytes: &[u8]) -> bool {
    bytes.starts_with(b"\0asm")
}

/// This knows only how our own manifests are laid out, and takes a fraction of a TOML parser's time.
fn head(name: &str, manifest: &str) -> Option<Head> {
    let (top, _) = manifest.split_once("\n[")?;
    let (version, _) = top.split_once("\nversion = \"")?.1.split_once('"')?;
    let models = match top.split_once("\nmodels = [") {
        Some((_, list)) => {
            let globs = list.split_once("]\n")?.0.split('"').skip(1).step_by(2);
            Some(Vec::from_iter(globs.map(String::from)).try_into().ok()?)
        }
        None => None,
    };
    let opt_in = top.contains("\nopt-in = true");
    Some(Head { name: name.into(), version: version.parse().ok()?, models, opt_in })
}

/// Bytes that are no plugin are the program's mistake, so they are an error and not a candidate.
pub(crate) fn embedded(file_name: &str, bytes: &[u8], limits: &Limits) -> Result<Candidate> {
    let path = Path::new(file_name);
    let plugin = if bytes.len() > limits.plugin_bytes {
        Err(too_large(limits.plugin_bytes))
    } else if has_extension(path, "wasm") {
        Plugin::from_component(bytes.to_vec().into())
    } else if has_extension(path, "md") {
        Plugin::from_markdown(&default_name(path), bytes.into())
            .and_then(|plugin| plugin.ok_or_else(no_front_matter))
    } else {
        Err(Error::new(Code::INVALID_OPTION, "the name does not say what kind of plugin this is")
            .with_hint("end it in `.wasm` or `.md`"))
    };
    let origin = Origin::Embedded(file_name.into());
    let plugin = plugin.map_err(|error| error.at(printable(&origin.to_string(), 300)))?;
    Ok(Candidate::new(file_stem(path), origin, Ok(Arc::new(plugin))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_head_is_what_its_manifest_says() {
        for plugin in bundled().map(|file| file.plugin.unwrap()) {
            assert_eq!(plugin.head, Head::of(&plugin.manifest));
        }
    }
}
