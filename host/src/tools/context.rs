//! `host context`: what a prompt is made of, and what each part costs.

use std::collections::HashMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::diagnostic::{Code, Result};
use crate::base::keyword::keywords;
use crate::base::model_id::ModelId;
use crate::base::parse::from_json;
use crate::engine::answer::{Answer, to_json};
use crate::engine::prompt::{Prompt, Zone};
use crate::engine::request::Request;
use crate::engine::workspace::{FileReport, SkillReport};
use crate::wire::tokens::{TOKENIZER, count_tokens, is_exact_for};

keywords! {
    /// Where the figures come from.
    pub(crate) enum Basis {
        /// A saved render.
        Run = "run",
        /// A render made now, which the agent's own may differ from.
        Estimate = "estimate",
    }
}

/// The size of some text.
#[derive(Clone, Copy, Debug, Default, Serialize, JsonSchema)]
pub(crate) struct Cost {
    /// Unicode scalar values.
    pub chars: usize,
    /// By the report's tokenizer.
    pub tokens: usize,
}

/// What a prompt is made of, and what each part costs.
#[derive(Debug, Serialize, JsonSchema)]
pub(crate) struct ContextReport {
    /// Where the figures come from.
    pub basis: Basis,
    /// As the request gave it.
    pub model: String,
    /// The tokenizer that counted.
    pub tokenizer: &'static str,
    /// Whether the model has another tokenizer.
    pub approximate: bool,
    /// The whole of each part of a request.
    pub totals: Totals,
    /// In the prompt's order.
    pub sections: Vec<SectionCost>,
    /// Every workspace file, in the prompt or not.
    pub files: Vec<Costed<FileReport>>,
    /// Every skill, listed or not.
    pub skills: Vec<Costed<SkillReport>>,
    /// Each tool's definition as compact JSON. Providers add framing of their own.
    pub tools: Vec<ToolCost>,
}

/// The whole of each part of a request.
#[derive(Debug, Serialize, JsonSchema)]
pub(crate) struct Totals {
    /// The tools' definitions.
    pub tools: Cost,
    /// The stable half.
    pub stable: Cost,
    /// The dynamic half.
    pub dynamic: Cost,
}

/// One section.
#[derive(Debug, Serialize, JsonSchema)]
pub(crate) struct SectionCost {
    /// Its id.
    pub id: String,
    /// Its side of the boundary.
    pub zone: Zone,
    /// Who wrote it.
    pub source: String,
    /// With its heading.
    #[serde(flatten)]
    pub cost: Cost,
}

/// A file or a skill, with the tokens of what is in the prompt.
#[derive(Debug, Serialize, JsonSchema)]
pub(crate) struct Costed<T> {
    /// Its account.
    #[serde(flatten)]
    pub report: T,
    /// Zero if it is not in the prompt.
    pub tokens: usize,
}

/// One tool.
#[derive(Debug, Serialize, JsonSchema)]
pub(crate) struct ToolCost {
    /// Its name.
    pub name: String,
    /// Of its name, description and schema.
    #[serde(flatten)]
    pub cost: Cost,
}

/// The fields of `render --format json` that have a cost.
#[derive(Deserialize)]
struct SavedRender {
    stable: String,
    dynamic: String,
    sections: Vec<SavedSection>,
    #[serde(default)]
    model: String,
    #[serde(default)]
    files: Vec<FileReport>,
    #[serde(default)]
    skills: Vec<SkillReport>,
    #[serde(default)]
    tools: Vec<serde_json::Value>,
}

#[derive(Deserialize)]
struct SavedSection {
    id: String,
    zone: Zone,
    source: String,
    text: String,
}

impl Cost {
    fn of(text: &str) -> Self {
        Self { chars: text.chars().count(), tokens: count_tokens(text) }
    }
}

impl ContextReport {
    /// The figures of a render that was just made.
    pub fn estimate(request: &Request, prompt: &Prompt) -> Result<Self> {
        let report = Self::of_saved(&to_json(&Answer::new(request, prompt)?))?;
        // Unlike the saved render, the prompt knows the model behind an alias.
        let approximate = !is_exact_for(prompt.model());
        Ok(Self { basis: Basis::Estimate, approximate, ..report })
    }

    /// The figures of what `render --format json` printed.
    pub fn of_saved(json: &str) -> Result<Self> {
        let saved: SavedRender = from_json(json, Code::INVALID_REQUEST).map_err(|error| {
            error.with_hint("give a file that `host render --format json` wrote")
        })?;
        let tools = saved.tools.iter().map(|tool| ToolCost {
            name: tool["name"].as_str().unwrap_or_default().into(),
            cost: Cost::of(&tool.to_string()),
        });
        let tools: Vec<ToolCost> = tools.collect();
        let add = |sum: Cost, tool: &ToolCost| Cost {
            chars: sum.chars + tool.cost.chars,
            tokens: sum.tokens + tool.cost.tokens,
        };
        let skills = skill_costs(saved.skills, &saved.sections);
        let sections = saved.sections.into_iter().map(|SavedSection { id, zone, source, text }| {
            SectionCost { id, zone, source, cost: Cost::of(&text) }
        });
        let sections: Vec<SectionCost> = sections.collect();
        let of_files = sections.iter().filter_map(|section| {
            Some((section.source.strip_prefix("file:")?, section.cost.tokens))
        });
        let tokens: HashMap<&str, usize> = of_files.rev().collect();
        let files = saved.files.into_iter().map(|report| Costed {
            tokens: tokens.get(&*report.name).copied().unwrap_or(0),
            report,
        });
        Ok(Self {
            basis: Basis::Run,
            tokenizer: TOKENIZER,
            approximate: !is_exact_for(&ModelId::new(&saved.model)),
            model: saved.model,
            totals: Totals {
                tools: tools.iter().fold(Cost::default(), add),
                stable: Cost::of(&saved.stable),
                dynamic: Cost::of(&saved.dynamic),
            },
            files: files.collect(),
            sections,
            skills,
            tools,
        })
    }
}

/// The elements are in the order of the reports, and their text is escaped, so the tag splits them.
fn skill_costs(reports: Vec<SkillReport>, sections: &[SavedSection]) -> Vec<Costed<SkillReport>> {
    let section = sections.iter().find(|section| section.id == "skills");
    let list = section.and_then(|section| section.text.rsplit_once("<available_skills>\n"));
    let mut elements = list.map_or("", |(_, list)| list).split_inclusive("</skill>\n");
    let costed = reports.into_iter().map(|report| {
        let element = (report.injected_chars > 0).then(|| elements.next()).flatten();
        Costed { tokens: element.map_or(0, count_tokens), report }
    });
    costed.collect()
}
