//! What the fuzzer feeds, and what must hold for any input. `tests/fuzz/run.sh` drives it.

use std::path::Path;
use std::sync::LazyLock;

use crate::apply::{ApplyOptions, Call, Found, tests};
use crate::base::model_id::ModelId;
use crate::engine::host::Host;
use crate::engine::plugin::Plugin;
use crate::engine::request::Request;
use crate::engine::sandbox::{Sandbox, Seed, wit};
use crate::wire::api::Api;
use crate::wire::api::schema::dropped_by;
use crate::wire::body::{Body, Placement};
use crate::wire::cache::{compare_bodies, compare_captures};
use crate::wire::document::Document;

/// Takes any bytes, and panics if something that must hold does not.
pub type Target = fn(&[u8]);

/// Each is named as its folder of inputs in `tests/fuzz/`.
pub const TARGETS: &[(&str, Target)] = &[
    ("manifest-section", manifest_section),
    ("front-matter", front_matter),
    ("caller-prompt", caller_prompt),
    ("event-stream", crate::gateway::fuzz_event_stream),
    ("captured-body", captured_body),
    ("document", crate::wire::document::fuzz::fuzz_document),
    ("tool-schema", tool_schema),
    ("tool-edits", tests::tool_edits::fuzz_tool_edits),
    ("system-blocks", tests::properties::fuzz_system_blocks),
    ("layout", tests::append_only::fuzz_layout),
    ("rules", tests::rules::fuzz_rules),
    ("repairs", tests::repairs::fuzz_repairs),
    ("add-merge", crate::engine::merge::fuzz::fuzz_add_merge),
    ("template", crate::engine::template::fuzz::fuzz_template),
    #[cfg(any(feature = "sqlite", feature = "redis"))]
    ("stored-entry", crate::gateway::fuzz_stored_entry),
    #[cfg(unix)]
    ("plan", crate::runner::fuzz::fuzz_plan),
];

const OVERLAY: &str = "+++\n+++\n\u{2460}\n# interaction_style\n\u{2461}\n# tool_call_style\n\u{2462}\n\
    # execution_bias\n\u{2463}\n# dynamic_suffix\n\u{2464}";
const OVERLAY_BLOCK: &str = "<provider_overlay>\n\u{2460}\n\n## Interaction Style\n\n\u{2461}\n\n\
    ## Tool Call Style\n\n\u{2462}\n\n## Execution Bias\n\n\u{2463}\n</provider_overlay>";
const OVERLAY_MARKS: [char; 5] = ['\u{2460}', '\u{2461}', '\u{2462}', '\u{2463}', '\u{2464}'];

/// One Markdown plugin that gives every part, for every model.
static HOST: LazyLock<Host> = LazyLock::new(|| tests::host_with(&[("all", OVERLAY)], ""));

fn manifest_section(bytes: &[u8]) {
    let Ok(Some(plugin)) = Plugin::from_file(Path::new("a.wasm"), bytes.into()) else {
        return;
    };
    plugin.manifest.settings_with(&Default::default()).expect("the defaults are valid");
    plugin.manifest.mismatch(
        plugin.manifest.models.as_ref(),
        "acme",
        &ModelId::new("router/acme-1:free"),
    );
}

fn front_matter(bytes: &[u8]) {
    crate::engine::workspace::fuzz_skill(&String::from_utf8_lossy(bytes));
    let Ok(Some(plugin)) = Plugin::from_file(Path::new("a.md"), bytes.into()) else {
        return;
    };
    let sandbox = Sandbox::new(Default::default(), None, Default::default());
    for contribution in
        plugin.call(&sandbox, &wit::Context::blank(), None, Seed::Fixed).result.iter()
    {
        for (_, text) in contribution.texts() {
            assert_eq!(crate::base::text::normalize(text), text);
        }
    }
}

fn caller_prompt(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes).replace(OVERLAY_MARKS, "");
    let untouched = HOST
        .render(&Request::new("x").mode(crate::engine::request::Mode::None).core(&text))
        .unwrap();
    assert_eq!(untouched.text(), text);

    let prompt = HOST.render(&Request::new("x").core(&text)).unwrap();
    let [stable_marks @ .., suffix] = OVERLAY_MARKS;
    assert!(stable_marks.iter().all(|mark| prompt.stable().matches(*mark).count() == 1));
    assert!(
        prompt.dynamic().starts_with(untouched.dynamic()) && prompt.dynamic().ends_with(suffix)
    );
    assert!(prompt.sections().all(|section| !section.text.trim().is_empty()));
    if prompt.diagnostics().all(|it| it.code != crate::base::diagnostic::Code::SECTION_REPLACED) {
        let mut merged = prompt.stable().chars();
        assert!(
            untouched.stable().chars().all(|kept| merged.any(|c| c == kept)),
            "text was lost in silence"
        );
    }

    let added = HOST.render(&Request::new("x").client("claude-code").core(&text)).unwrap();
    assert_eq!(added.dynamic(), suffix.to_string());
    let (before, after) = added.stable().split_once(OVERLAY_BLOCK).expect("the block is whole");
    let own = match after.strip_prefix("\n\n") {
        Some(after) => [before, after].concat(),
        None => [before.strip_suffix("\n\n").unwrap_or(before), after].concat(),
    };
    assert_eq!(own, text, "adding changed the caller's text");
}

/// Two schemas, with a NUL between them.
fn tool_schema(bytes: &[u8]) {
    let mut schemas = bytes.splitn(2, |byte| *byte == 0).map(serde_json::from_slice);
    let (Some(Ok(old)), Some(Ok(new))) = (schemas.next(), schemas.next()) else {
        return;
    };
    let unchanged = dropped_by(&old, &old, &mut 0);
    assert!(unchanged.map_or_else(|it| it.contains("too large"), |dropped| dropped.is_empty()));
    let [had, has] = [&old, &new].map(|schema| schema.to_string().contains("canary"));
    assert!(dropped_by(&old, &new, &mut 0).is_err() || had || !has, "a new word got through");
}

/// Two bodies, with a NUL between them.
fn captured_body(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes).replace(OVERLAY_MARKS, "");
    let (first, second) = text.split_once('\0').unwrap_or((&text, &text));
    compare_captures([("a", first), ("b", second)]).ok();
    let Ok(document) = Document::parse(first) else {
        return;
    };
    for body in Api::ALL.into_iter().filter_map(|api| Body::new(api, document.root()).ok()) {
        assert!(compare_bodies(&body, &body).holds);
        if body.api.dialect().only_loads(first.as_bytes()) {
            continue;
        }
        for placement in [Placement::System, Placement::Tail] {
            let options = ApplyOptions::new(body.api).client("openclaw").placement(placement);
            let options = options.model("m");
            let call = Call::read(&HOST, &document, &options).ok();
            let Some(call) = call.filter(|call| call.why_closed().is_none()) else { continue };
            let Ok(spliced) = HOST.apply_call(&call, &Found::default()) else { continue };
            let sent = spliced.body.unwrap_or_else(|| first.into());
            assert!(OVERLAY_MARKS.iter().all(|mark| sent.contains(*mark)), "the overlay was lost");
            // A BOM is the client's own, and goes on as all its other bytes do.
            let bom = &first[..first.len() - first.trim_start_matches('\u{feff}').len()];
            let json = sent.strip_prefix(bom).expect("it starts as it came");
            serde_json::from_str::<serde::de::IgnoredAny>(json).expect("it is still JSON");
        }
    }
}

#[test]
fn every_seed_and_past_finding_passes() {
    let mut failed = Vec::new();
    for (name, target) in TARGETS {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/fuzz").join(name);
        let files: Vec<_> =
            std::fs::read_dir(folder).unwrap().map(|it| it.unwrap().path()).collect();
        assert!(!files.is_empty(), "{name} has no seed");
        failed.extend(files.into_iter().filter(|file| {
            let input = std::fs::read(file).unwrap();
            std::panic::catch_unwind(|| target(&input)).is_err()
        }));
    }
    assert!(failed.is_empty(), "{failed:#?}");
}
