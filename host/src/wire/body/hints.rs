//! Plugins' request hints, as the fields of an API.

use super::Body;
use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::keyword::keywords;
use crate::base::suggest::did_you_mean;
use crate::base::text::printable;
use crate::engine::prompt::Prompt;
use crate::wire::api::Api;
use crate::wire::json::Node;
use crate::wire::models::{Effort, ModelFacts};

const VERBOSITY: &str = "verbosity";
const EFFORT: &str = "reasoning-effort";

keywords! {
    enum Verbosity {
        Low = "low",
        Medium = "medium",
        High = "high",
    }
}

/// Why a hint is not sent.
enum Refusal {
    Unknown(String),
    Untaken(String),
}

/// Why no API would ever be sent this hint, or `None` if it is one that we know.
pub(crate) fn unknown_hint(key: &str, value: &str) -> Option<String> {
    match key {
        VERBOSITY => value.parse::<Verbosity>().err().map(|error| error.to_string()),
        EFFORT => value.parse::<Effort>().err().map(|error| error.to_string()),
        _ => Some(did_you_mean(key, [EFFORT, VERBOSITY])),
    }
}

impl Body<'_> {
    pub(crate) fn fill_hints(
        &mut self,
        prompt: &Prompt,
        facts: &ModelFacts,
        diagnostics: &mut Vec<Diagnostic>,
    ) {
        for (key, value) in prompt.hints() {
            let filled = match key.as_str() {
                VERBOSITY => self.fill_verbosity(value, facts),
                EFFORT => self.fill_effort(value, facts),
                _ => Err(Refusal::Unknown(did_you_mean(key, [EFFORT, VERBOSITY]))),
            };
            let plugin = &prompt.hint_claims().plugins[key];
            let say = |outcome: &str, why: &str| {
                printable(&format!("{plugin}: hint `{key}` = {value:?} {outcome}: {why}"), 400)
            };
            let diagnostic = match filled {
                Ok(sent) if sent.eq_ignore_ascii_case(value) => continue,
                Ok(sent) => Diagnostic::info(
                    Code::HINT_ADJUSTED,
                    say(&format!("is sent as {sent:?}"), "the nearest that this model takes"),
                ),
                Err(Refusal::Unknown(why)) => {
                    Diagnostic::warning(Code::UNKNOWN_HINT, say("is unknown, and not sent", &why))
                }
                Err(Refusal::Untaken(why)) => {
                    Diagnostic::info(Code::HINT_NOT_SENT, say("is not sent", &why))
                }
            };
            diagnostics.push(diagnostic.about(plugin));
        }
    }

    fn fill_verbosity(&mut self, value: &str, facts: &ModelFacts) -> Result<&'static str, Refusal> {
        let level = value.parse::<Verbosity>().map_err(|e| Refusal::Unknown(e.to_string()))?;
        match self.api {
            _ if !facts.takes_verbosity(self.api) => Err(self.untaken()),
            Api::Responses => self.fill(Some("text"), "verbosity", level.as_str()),
            _ => self.fill(None, "verbosity", level.as_str()),
        }
    }

    fn fill_effort(&mut self, value: &str, facts: &ModelFacts) -> Result<&'static str, Refusal> {
        let asked = value.parse::<Effort>().map_err(|e| Refusal::Unknown(e.to_string()))?;
        let effort = facts.nearest_effort(self.api, asked).ok_or_else(|| self.untaken())?;
        // OpenAI refuses sampling settings beside an effort. `reasoning` is how routers spell one.
        let rivals: &[&str] = match self.api {
            Api::Anthropic => &[],
            Api::Responses => &["temperature", "top_p"],
            Api::Chat => &["temperature", "top_p", "reasoning"],
        };
        if let Some(rival) = rivals.iter().find(|key| self.get(&[key]).is_some()) {
            return Err(Refusal::Untaken(format!("the caller set `{rival}`, which rules it out")));
        }
        match self.api {
            Api::Anthropic => self.fill(Some("output_config"), "effort", effort.as_str()),
            Api::Responses => self.fill(Some("reasoning"), "effort", effort.as_str()),
            Api::Chat if !self.tools().is_empty() && !facts.takes_chat_effort_with_tools() => {
                let why = "with tools, this model takes an effort only on openai-responses";
                Err(Refusal::Untaken(why.into()))
            }
            Api::Chat => self.fill(None, "reasoning_effort", effort.as_str()),
        }
    }

    fn untaken(&self) -> Refusal {
        Refusal::Untaken(format!("{} is not known to take it on {}", self.model(), self.api))
    }

    /// Sets `key`, in the object `group` if there is one. A null there is the caller's choice too.
    fn fill(
        &mut self,
        group: Option<&str>,
        key: &str,
        value: &'static str,
    ) -> Result<&'static str, Refusal> {
        let fields = match group {
            Some(group) => {
                let group = self.fields.entry(group.into()).or_insert(Node::object([]));
                if group.is_null() {
                    *group = Node::object([]);
                }
                group.object_mut()
            }
            None => Some(&mut self.fields),
        };
        let free = fields.filter(|fields| !fields.contains_key(key));
        let fields = free.ok_or_else(|| Refusal::Untaken("the caller set that field".into()))?;
        fields.insert(key.into(), Node::string(value));
        Ok(value)
    }
}
