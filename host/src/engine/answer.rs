//! A render as JSON: what `render --format json` prints and `POST /api/render` returns.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;

use crate::base::diagnostic::{Diagnostic, Result};
use crate::engine::prompt::{PluginReport, Prompt, Section, Status};
use crate::engine::request::{Request, Tool};
use crate::engine::workspace::{FileReport, SkillReport};

/// A merged prompt, and the account of how it was made.
#[derive(Serialize, JsonSchema)]
pub(crate) struct Answer<'a> {
    /// As the request gave it.
    model: &'a str,
    /// The text above the cache boundary.
    stable: &'a str,
    /// The text below it.
    dynamic: &'a str,
    fingerprint: Fingerprints<'a>,
    sections: Vec<Section<'a>>,
    plugins: Vec<PluginOutcome<'a>>,
    hints: &'a BTreeMap<String, String>,
    diagnostics: Vec<&'a Diagnostic>,
    /// Send this back as `turn.notice`, and the model is told of cut files only once.
    #[serde(skip_serializing_if = "Option::is_none")]
    notice: Option<&'a str>,
    files: &'a [FileReport],
    skills: &'a [SkillReport],
    /// The request's tools, sorted, so that a saved render can be costed.
    tools: Vec<&'a Tool>,
}

/// `sha256:` and the hex digest of each half's UTF-8.
#[derive(Serialize, JsonSchema)]
struct Fingerprints<'a> {
    stable: &'a str,
    dynamic: String,
}

/// One plugin file, and what became of it.
#[derive(Serialize, JsonSchema)]
struct PluginOutcome<'a> {
    name: &'a str,
    version: Option<String>,
    sha256: Option<&'a str>,
    status: Status,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<&'a str>,
}

impl<'a> Answer<'a> {
    pub fn new(request: &'a Request, prompt: &'a Prompt) -> Result<Self> {
        let outcome = |report: &'a PluginReport| PluginOutcome {
            name: report.name(),
            version: report.version(),
            sha256: report.sha256(),
            status: report.status(),
            reason: report.reason(),
        };
        Ok(Self {
            model: &request.stable.model,
            stable: prompt.stable(),
            dynamic: prompt.dynamic(),
            fingerprint: Fingerprints {
                stable: prompt.stable_fingerprint(),
                dynamic: prompt.dynamic_fingerprint(),
            },
            sections: prompt.sections().collect(),
            plugins: prompt.plugins().iter().map(outcome).collect(),
            hints: prompt.hints(),
            diagnostics: prompt.diagnostics().collect(),
            notice: prompt.notice(),
            files: prompt.files(),
            skills: prompt.skills(),
            tools: Tool::sorted(&request.wire.tools)?,
        })
    }
}

/// Indented, with a final line end.
pub(crate) fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string_pretty(value)
        .expect("our types have string keys and no failing serialisers")
        + "\n"
}
