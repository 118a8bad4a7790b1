//! A render in a form that can cross to another process, and the first way in which two differ.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::digest::fingerprint;
use crate::base::text::{Difference, printable};
use crate::engine::host::Host;
use crate::engine::plugin::Part;
use crate::engine::prompt::{Prompt, Zone};
use crate::engine::request::Request;
use crate::tools::vendor::sampled_edits;
use crate::wire::api::Api;

/// All of a render that reaches a provider.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Snapshot {
    fields: Vec<Field>,
    /// The rules and tool edits. No turn can change them, so the snapshot of a turn has none.
    edits: Vec<Field>,
}

#[derive(Debug, Serialize, Deserialize)]
struct Field {
    zone: Zone,
    /// Such as "plugin:acme, `execution_bias`".
    place: String,
    text: String,
}

impl Snapshot {
    pub(super) fn of(prompt: &Prompt) -> Self {
        let field = |zone, place, text: &str| Field { zone, place, text: text.into() };
        let sections =
            prompt.sections().map(|s| field(s.zone, format!("{}, `{}`", s.source, s.id), s.text));
        let hints = hints(prompt).map(|(plugin, key, value)| {
            field(Zone::Dynamic, format!("plugin:{plugin}, {key}"), value)
        });
        // Last, since a section names a cause better. These also cover the text between sections.
        let halves = [(Zone::Stable, prompt.stable()), (Zone::Dynamic, prompt.dynamic())];
        let halves = halves.map(|(zone, text)| field(zone, format!("the {zone} half"), text));
        Self { fields: sections.chain(hints).chain(halves).collect(), edits: Vec::new() }
    }

    /// With the rules in force, and the edits of the request's tools or else of samples.
    pub(super) fn with_edits(
        host: &Host,
        request: &Request,
        prompt: &Prompt,
        diagnostics: &mut Vec<Diagnostic>,
    ) -> Result<Self> {
        let mut edits = Vec::new();
        for api in Api::ALL {
            for given in prompt.given_rules(api).iter().filter(|it| !it.rules.is_empty()) {
                let granted = given.granted.iter().map(|field| format!("allow {field}"));
                let lines =
                    Vec::from_iter(given.rules.iter().map(ToString::to_string).chain(granted));
                let place = format!("plugin:{}, `{}` on {api}", given.plugin, Part::RequestRules);
                edits.push((place, lines.join("\n")));
            }
        }
        for (name, text) in host.tool_edits_for(request, prompt, diagnostics)? {
            edits.push((format!("the edit of the tool `{}`", printable(&name, 80)), text));
        }
        if request.wire.tools.is_empty() {
            for (plugin, lines, failure) in sampled_edits(host, prompt) {
                let name = plugin.name();
                edits.push((format!("plugin:{name}, `{}`", Part::ToolEdits), lines.join("\n")));
                // Only a warning, since the operator's agents may have no such tool.
                diagnostics.extend(failure.map(|error| {
                    let message = format!("{name} fails on a sample: {error}");
                    Diagnostic::warning(error.code(), message).about(name)
                }));
            }
        }
        let field = |(place, text)| Field { zone: Zone::Dynamic, place, text };
        Ok(Self { edits: edits.into_iter().map(field).collect(), ..Self::of(prompt) })
    }

    /// `None` if it has no rules and no tool edits.
    pub(super) fn edits_fingerprint(&self) -> Option<String> {
        let texts = self.edits.iter().flat_map(|field| [&*field.place, "\0", &field.text, "\0"]);
        (!self.edits.is_empty()).then(|| fingerprint(String::from_iter(texts)))
    }

    /// The source, the field and the first byte that differ, in `zone` or in either.
    pub(super) fn difference(&self, other: &Self, zone: Option<Zone>) -> Option<String> {
        let in_zone = |field: &&Field| zone.is_none_or(|zone| zone == field.zone);
        // The halves come last in both, so an edit that one of them lacks is found too.
        let [ours, theirs] =
            [self, other].map(|it| it.edits.iter().chain(&it.fields).filter(in_zone));
        let mut pairs = ours.zip(theirs);
        pairs.find_map(|(a, b)| {
            if a.place != b.place {
                return Some(format!(
                    "{} is in the place of {}, from its byte 0",
                    b.place, a.place
                ));
            }
            Difference::between(&a.text, &b.text)
                .map(|difference| format!("{} differs at {difference}", a.place))
        })
    }
}

/// What plugins put below the boundary, as plugin, part and text.
pub(super) fn turn_parts(prompt: &Prompt) -> BTreeSet<(String, String, String)> {
    let suffixes = prompt.sections().filter(|section| section.id == Part::DynamicSuffix.as_str());
    let suffixes =
        suffixes.map(|s| (s.source.trim_start_matches("plugin:"), format!("`{}`", s.id), s.text));
    suffixes
        .chain(hints(prompt))
        .map(|(plugin, part, text)| (plugin.into(), part, text.into()))
        .collect()
}

fn hints(prompt: &Prompt) -> impl Iterator<Item = (&str, String, &str)> {
    prompt.given_hints().into_iter().map(|it| (it.plugin, format!("hint `{}`", it.key), it.value))
}
