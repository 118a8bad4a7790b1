//! `<available_skills>` within its budget. Descriptions shrink before a name is dropped.

use quick_xml::escape::escape;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use unicode_segmentation::UnicodeSegmentation;

use super::{Skill, Skills};
use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::keyword::keywords;
use crate::base::text::{counted, printable};
use crate::engine::request::Facts;

const OPEN: &str = "<available_skills>\n";
const CLOSE: &str = "</available_skills>";

/// Fewer characters than this say nothing, so the description is left out instead.
const MIN_DESCRIPTION_CHARS: usize = 8;

keywords! {
    /// What became of a skill.
    pub enum SkillStatus {
        /// It is listed whole.
        Listed = "listed",
        /// It is listed with less of its description.
        Shortened = "shortened",
        /// It does not fit the budget.
        Dropped = "dropped",
        /// It sets `disable-model-invocation`, or the configuration keeps it from this agent.
        Hidden = "hidden",
        /// The given facts rule out something that it needs.
        Ineligible = "ineligible",
        /// Another of its name wins.
        Shadowed = "shadowed",
        /// It cannot be read.
        Invalid = "invalid",
    }
}

/// The account of one skill. Sizes are those of its `<skill>` element, in characters.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub struct SkillReport {
    /// From its front matter, or its folder.
    pub name: String,
    /// Its `SKILL.md`.
    pub location: String,
    /// What became of it.
    pub status: SkillStatus,
    /// With its whole description.
    pub raw_chars: usize,
    /// As it is in the prompt.
    pub injected_chars: usize,
    /// Why it is not whole.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

impl SkillReport {
    pub(super) fn unlisted(
        name: &str,
        location: &str,
        status: SkillStatus,
        reason: String,
    ) -> Self {
        let (name, location) = (name.into(), location.into());
        Self { name, location, status, raw_chars: 0, injected_chars: 0, reason: Some(reason) }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct SkillBudget {
    pub chars: usize,
    pub count: usize,
}

#[derive(Default)]
pub(crate) struct Listing {
    /// Empty if no skill is listed.
    pub text: String,
    pub reports: Vec<SkillReport>,
    pub diagnostics: Vec<Diagnostic>,
}

impl Skills {
    pub(crate) fn list(&self, facts: &Facts, budget: SkillBudget) -> Listing {
        let mut listing = Listing {
            text: String::new(),
            reports: self.rejected.clone(),
            diagnostics: self.diagnostics.clone(),
        };
        let room = budget.chars.saturating_sub(OPEN.len() + CLOSE.len());
        let (mut listed, mut spent) = (Vec::new(), 0);
        let mut by_rank = Vec::from_iter(self.by_name.values());
        by_rank.sort_by_key(|skill| skill.rank);
        for skill in by_rank {
            let bare = chars(&skill.element(0));
            let (status, reason) = if skill.front.hidden_from_model {
                (SkillStatus::Hidden, "it sets `disable-model-invocation`".into())
            } else if let Some(objection) = skill.objection {
                (SkillStatus::Hidden, objection.into())
            } else if let Some(reason) = skill.front.requirements.unmet(facts) {
                (SkillStatus::Ineligible, reason)
            } else if listed.len() == budget.count {
                (SkillStatus::Dropped, format!("`skills.max-count` = {} is reached", budget.count))
            } else if spent + bare > room {
                (
                    SkillStatus::Dropped,
                    format!("its name does not fit in `skills.max-chars` = {}", budget.chars),
                )
            } else {
                spent += bare;
                listed.push(skill);
                continue;
            };
            listing.leave_out(skill, status, reason);
        }
        listed.sort_by_key(|skill| &skill.front.name);
        listing.write(&listed, longest_description(&listed, room), budget);
        listing.reports.sort_by(|a, b| (&a.name, a.status).cmp(&(&b.name, b.status)));
        listing
    }
}

/// The highest cap on every description with which `skills` fit in `room`.
fn longest_description(skills: &[&Skill], room: usize) -> usize {
    let fits =
        |cap: usize| skills.iter().map(|skill| chars(&skill.element(cap))).sum::<usize>() <= room;
    if fits(usize::MAX) {
        return usize::MAX;
    }
    let lengths = skills.iter().map(|skill| chars(&skill.front.description));
    let (mut fitting, mut too_long) = (0, lengths.fold(MIN_DESCRIPTION_CHARS, usize::max));
    while too_long - fitting > 1 {
        let middle = fitting.midpoint(too_long);
        *(if fits(middle) { &mut fitting } else { &mut too_long }) = middle;
    }
    fitting
}

impl Listing {
    fn leave_out(&mut self, skill: &Skill, status: SkillStatus, reason: String) {
        let message =
            printable(&format!("skill `{}` is not listed: {reason}", skill.front.name), 400);
        self.diagnostics.push(match status {
            SkillStatus::Dropped => Diagnostic::warning(Code::SKILL_DROPPED, message),
            _ => Diagnostic::info(Code::SKILL_NOT_LISTED, message),
        });
        self.reports.push(skill.report(status, 0, Some(reason)));
    }

    fn write(&mut self, skills: &[&Skill], cap: usize, budget: SkillBudget) {
        let mut shortened = 0;
        let to = match cap {
            ..MIN_DESCRIPTION_CHARS => "nothing".into(),
            _ => format!("{cap} characters"),
        };
        for skill in skills {
            let element = skill.element(cap);
            let mut report = skill.report(SkillStatus::Listed, chars(&element), None);
            if cap < MIN_DESCRIPTION_CHARS || chars(&skill.front.description) > cap {
                shortened += 1;
                (report.status, report.reason) =
                    (SkillStatus::Shortened, Some(format!("its description is truncated to {to}")));
            }
            self.reports.push(report);
            self.text += &element;
        }
        if !skills.is_empty() {
            self.text = [OPEN, &self.text, CLOSE].concat();
        }
        if shortened > 0 {
            let (which, limit) = (counted(shortened, "skill description"), budget.chars);
            let message =
                format!("{which} truncated to {to}, to fit in `skills.max-chars` = {limit}");
            self.diagnostics.push(Diagnostic::warning(Code::SKILLS_SHORTENED, message));
        }
    }
}

impl Skill {
    fn element(&self, cap: usize) -> String {
        let description = match cap {
            ..MIN_DESCRIPTION_CHARS => String::new(),
            _ => format!(
                "    <description>{}</description>\n",
                escape(shorten(&self.front.description, cap))
            ),
        };
        let (name, location) = (escape(&self.front.name), escape(&self.location));
        format!(
            "  <skill>\n    <name>{name}</name>\n{description}    <location>{location}</location>\n  </skill>\n"
        )
    }

    fn report(
        &self,
        status: SkillStatus,
        injected_chars: usize,
        reason: Option<String>,
    ) -> SkillReport {
        let (name, location) = (self.front.name.clone(), self.location.clone());
        let raw_chars = chars(&self.element(usize::MAX));
        SkillReport { name, location, status, raw_chars, injected_chars, reason }
    }
}

fn shorten(text: &str, cap: usize) -> String {
    if text.chars().nth(cap).is_none() {
        return text.into();
    }
    let mut used = 0;
    let kept = text.graphemes(true).take_while(|grapheme| {
        used += chars(grapheme);
        used < cap
    });
    kept.chain(["\u{2026}"]).collect()
}

fn chars(text: &str) -> usize {
    text.chars().count()
}
