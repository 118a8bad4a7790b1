//! What a parent agent tells a sub-agent, in place of its conversation.

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};

use crate::base::diagnostic::{Code, Error, Result};
use crate::base::parse::OneOrMany;
use crate::base::text::{PARAGRAPH, normalize};

/// A sub-agent's task. It goes below the cache boundary, so all sub-agents share one stable half.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Brief {
    /// What the sub-agent is to achieve.
    goal: String,
    /// What it has to work from.
    #[serde(default, deserialize_with = "one_or_many")]
    #[schemars(with = "Option<OneOrMany>")]
    inputs: Vec<String>,
    /// What it is to hand back.
    output: String,
    /// The rules that it must keep to.
    #[serde(default, deserialize_with = "one_or_many")]
    #[schemars(with = "Option<OneOrMany>")]
    constraints: Vec<String>,
}

impl Brief {
    /// What the sub-agent is to achieve, and what it is to hand back. Neither may be blank.
    pub fn new(goal: impl Into<String>, output: impl Into<String>) -> Self {
        Self { goal: goal.into(), output: output.into(), ..Self::default() }
    }

    /// Adds something to work from.
    #[must_use]
    pub fn input(mut self, input: impl Into<String>) -> Self {
        self.inputs.push(input.into());
        self
    }

    /// Adds a rule to keep to.
    #[must_use]
    pub fn constraint(mut self, constraint: impl Into<String>) -> Self {
        self.constraints.push(constraint.into());
        self
    }

    pub(super) fn check(&self) -> Result<()> {
        for (field, text) in [("goal", &self.goal), ("output", &self.output)] {
            if normalize(text).is_empty() {
                let error = Error::new(Code::INVALID_REQUEST, format!("`brief.{field}` is empty"));
                return Err(
                    error.with_hint("say what the sub-agent is to achieve and to hand back")
                );
            }
        }
        Ok(())
    }

    pub(crate) fn text(&self) -> String {
        let line = |label: &str, text: &str| Some(format!("{label}: {}", indented(text)));
        let list = |label: &str, items: &[String]| {
            let items = items.iter().map(|item| indented(item)).filter(|item| !item.is_empty());
            let items = items.collect::<Vec<_>>().join("\n- ");
            (!items.is_empty()).then(|| format!("{label}:\n- {items}"))
        };
        let parts = [
            line("Goal", &self.goal),
            list("Inputs", &self.inputs),
            line("Output", &self.output),
            list("Constraints", &self.constraints),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join(PARAGRAPH)
    }
}

/// Four spaces keep a heading in the parent's text from opening a section of the prompt.
fn indented(text: &str) -> String {
    normalize(&normalize(text).replace('\n', "\n    "))
}

fn one_or_many<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<String>, D::Error> {
    Ok(Option::<OneOrMany>::deserialize(from)?.map(Vec::from).unwrap_or_default())
}
