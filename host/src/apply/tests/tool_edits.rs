//! What holds for any request once a plugin has added notes to its tools.

use std::sync::LazyLock;

use super::{Input, host_with};
use crate::apply::ApplyOptions;
use crate::engine::host::Host;
use crate::wire::api::Api;
use crate::wire::body::Body;
use crate::wire::document::Document;

const NOTE: &str = "\u{2460}";

static HOST: LazyLock<Host> =
    LazyLock::new(|| host_with(&[("acme", &format!("+++\n+++\n# tool:read\n{NOTE}"))], ""));

/// Each tool's name, description and schema, in an order that sorting the request's does not change.
fn tools_of(api: Api, json: &str) -> Vec<[String; 3]> {
    let document = Document::parse_wrapped(json).unwrap();
    let body = Body::new(api, document.root()).unwrap();
    let tools = body
        .declarations()
        .map(|it| [it.name().into(), it.description().into(), it.schema().into()]);
    let mut tools = Vec::from_iter(tools);
    tools.sort();
    tools
}

/// The tools of that name get the note once, after their own words, and nothing else of a tool changes.
pub(crate) fn fuzz_tool_edits(bytes: &[u8]) {
    let json = Input(bytes).text().unwrap_or_default();
    for api in Api::ALL {
        let options = ApplyOptions::new(api).model("m");
        let Ok(applied) = HOST.apply(&json, &options) else { continue };
        // A request that is left alone only loads a model, or else says why.
        if applied.body == json && (applied.client.is_empty() || !applied.diagnostics.is_empty()) {
            continue;
        }
        let mut expected = tools_of(api, &json);
        if expected.iter().any(|[_, description, _]| description.contains(NOTE)) {
            return;
        }
        for [_, description, _] in
            expected.iter_mut().filter(|it| it[0].eq_ignore_ascii_case("read"))
        {
            *description += if description.is_empty() { "" } else { "\n\n" };
            *description += NOTE;
        }
        expected.sort();
        assert_eq!(tools_of(api, &applied.body), expected, "{api}");
        assert_eq!(HOST.apply(&applied.body, &options).unwrap().body, applied.body, "{api}");
    }
}
