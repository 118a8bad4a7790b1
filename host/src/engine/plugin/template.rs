//! A Markdown plugin's parts, hints and notes as templates: what they may use, and what they give a call.

use std::collections::BTreeMap;

use super::{Manifest, Part};
use crate::base::diagnostic::{Code, Error, Result};
use crate::base::suggest::did_you_mean;
use crate::base::text::{byte_size, printable};
use crate::engine::request::{Facts, Phase, Turn};
use crate::engine::sandbox::wit;
use crate::engine::template::{Fact, Query, StableValues, Template, TurnValues};

/// Without `template = true`, each is literal.
#[derive(Clone)]
pub(crate) struct Templates {
    parts: Vec<(Part, Template)>,
    /// Of each hint's values, the first that is not left out counts.
    hints: Vec<(String, Vec<Template>)>,
    is_turn_aware: bool,
}

impl Templates {
    pub(super) fn new(parts: Vec<(Part, Template)>, hints: Vec<(String, Vec<Template>)>) -> Self {
        let is_turn_aware = parts.iter().any(|(_, part)| part.facts().any(Fact::is_dynamic));
        Self { parts, hints, is_turn_aware }
    }

    pub fn is_turn_aware(&self) -> bool {
        self.is_turn_aware
    }

    pub fn all(&self) -> impl Iterator<Item = &Template> {
        let hints = self.hints.iter().flat_map(|(_, values)| values);
        self.parts.iter().map(|(_, part)| part).chain(hints)
    }

    /// The stable call, or a turn's. A suffix that shows the turn is written whole in the second.
    pub(super) fn call(
        &self,
        context: &wit::Context,
        turn: Option<&wit::Turn>,
        max_bytes: usize,
    ) -> Result<wit::Contribution> {
        let (values, turn) = (values_of(context), turn.map(turn_of));
        let turn = turn.as_ref().map(|turn| TurnValues::new(turn, &values, false));
        let mut room = Room { max_bytes, used: 0 };
        let mut write = |template: &Template| room.write(template, &values, turn.as_ref());
        let mut contribution = wit::Contribution::empty();
        for (part, template) in &self.parts {
            let is_for_turn = *part == Part::DynamicSuffix && self.is_turn_aware;
            match part {
                _ if is_for_turn != turn.is_some() => {}
                Part::StablePrefix => contribution.stable_prefix = Some(write(template)?),
                Part::DynamicSuffix => contribution.dynamic_suffix = Some(write(template)?),
                _ => contribution.section_overrides.push(wit::SectionOverride {
                    section: part.to_string(),
                    text: write(template)?,
                }),
            }
        }
        for (key, choices) in self.hints.iter().filter(|_| turn.is_none()) {
            if let Some(choice) = choices.iter().find(|it| it.text_bytes(&values, None) > 0) {
                contribution
                    .request_hints
                    .push(wit::Entry { key: key.clone(), value: write(choice)? });
            }
        }
        Ok(contribution)
    }
}

/// The text that one call may give.
struct Room {
    max_bytes: usize,
    used: usize,
}

impl Room {
    /// A long setting may be shown many times, so the text is measured before it is written.
    fn write(
        &mut self,
        template: &Template,
        values: &StableValues,
        turn: Option<&TurnValues<'_>>,
    ) -> Result<String> {
        self.used += template.text_bytes(values, turn);
        if self.used > self.max_bytes {
            let message =
                format!("its text is longer than the limit of {}", byte_size(self.max_bytes));
            return Err(Error::new(Code::TEXT_LIMIT, message));
        }
        let mut text = String::new();
        template.write(&mut text, values, turn);
        Ok(text)
    }
}

fn values_of(context: &wit::Context) -> StableValues {
    let mut values = StableValues::new(&Facts::default(), &BTreeMap::new());
    values.set_context(context.clone());
    values.settings =
        context.settings.iter().map(|it| (it.key.clone(), it.value.clone())).collect();
    values
}

fn turn_of(turn: &wit::Turn) -> Turn {
    Turn {
        channel: turn.channel.clone(),
        capabilities: turn.capabilities.clone(),
        phase: turn.phase.as_ref().and_then(|phase| phase.parse().ok()),
        date: turn.date.clone(),
        ..Turn::default()
    }
}

/// One line of `part`, or one value of a hint.
pub(super) fn parse_line(line: &str, part: Part, manifest: &Manifest) -> Result<Template> {
    let invalid = |problem: String| Error::new(Code::INVALID_TEMPLATE, printable(&problem, 600));
    let template = Template::parse(line, false).map_err(|error| invalid(error.to_string()))?;
    if let Some(fact) = template.facts().find(|fact| fact.is_kept_from_plugins()) {
        return Err(invalid(format!(
            "`{{{{{fact}}}}}` comes from the workspace or the conversation, which a plugin is not shown"
        )));
    }
    if let Some(fact) = template.facts().find(|it| it.is_dynamic() && part != Part::DynamicSuffix) {
        let problem = format!(
            "`{{{{{fact}}}}}` changes from turn to turn, so it cannot be in `{part}`, which is stable"
        );
        return Err(invalid(problem).with_hint("use it only under `# dynamic_suffix`"));
    }
    let problem = template.queries().find_map(|query| never_holds(query, manifest));
    problem.map_or(Ok(template), |problem| Err(invalid(problem)))
}

/// Why no request could give `query` a value.
fn never_holds(query: &Query, manifest: &Manifest) -> Option<String> {
    let none_of = |what: &str, value: &str, known: Vec<&str>| {
        (!known.contains(&value))
            .then(|| format!("{what} cannot be {value:?}; {}", did_you_mean(value, known)))
    };
    match query {
        Query::Setting(key, wanted) => {
            let Some(setting) = manifest.settings.get(key) else {
                let advice = did_you_mean(key, manifest.settings.keys().map(String::as_str));
                return Some(format!("`[settings]` has no `{key}`; {advice}"));
            };
            let known = setting.values.as_ref()?.iter().map(String::as_str).collect();
            none_of(&format!("setting `{key}`"), wanted.as_ref()?, known)
        }
        Query::Equals(Fact::Mode, mode) => none_of("`mode`", mode, vec!["full", "minimal"]),
        Query::Equals(Fact::Phase, phase) => {
            Phase::from_word(phase).err().map(|why| format!("`phase`: {why}"))
        }
        _ => None,
    }
}

/// Notes on tools, each of which starts at a heading such as `# tool:read|view`.
#[derive(Clone, Default)]
pub(super) struct ToolNotes {
    /// By the name in lower case: the name as it is written, and the index of its note.
    names: BTreeMap<String, (String, usize)>,
    notes: Vec<Template>,
    /// Each note's tools and its text, for those who review it.
    written: Vec<(String, String)>,
}

impl ToolNotes {
    pub fn add(&mut self, names: &[String], text: &str, note: Template) -> Result<()> {
        let index = self.notes.len();
        for name in names {
            if self.names.entry(name.to_lowercase()).or_insert((name.clone(), index)).1 != index {
                let message = format!("the tool `{name}` has a note already");
                let hint = "give each tool one note; letter case does not tell names apart";
                return Err(Error::new(Code::GIVEN_TWICE, message).with_hint(hint));
            }
        }
        self.written.push((names.join(", "), text.into()));
        self.notes.push(note);
        Ok(())
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.names.values().map(|(name, _)| name.as_str())
    }

    pub fn as_written(&self) -> impl Iterator<Item = (&str, &str)> {
        self.written.iter().map(|(tools, text)| (tools.as_str(), text.as_str()))
    }

    pub fn templates(&self) -> impl Iterator<Item = &Template> {
        self.notes.iter()
    }

    /// Which note the tool of this name gets, if any.
    pub fn index_of(&self, tool: &str) -> Option<usize> {
        self.names.get(&tool.to_lowercase()).map(|(_, index)| *index)
    }

    pub fn call(
        &self,
        context: &wit::Context,
        tool: &str,
        max_bytes: usize,
    ) -> Result<wit::ToolContribution> {
        let mut room = Room { max_bytes, used: 0 };
        let note =
            self.index_of(tool).map(|at| room.write(&self.notes[at], &values_of(context), None));
        Ok(wit::ToolContribution { note: note.transpose()?, schema: None })
    }
}

/// The tools whose note a heading starts. Any heading but exactly `# tool:NAME|NAME` is the text's own.
pub(crate) fn tools_in_heading(title: &str, level: usize) -> Option<Vec<String>> {
    // Formatters escape these.
    let list = title.strip_prefix("tool:")?.replace("\\_", "_").replace("\\|", "|");
    let names = Vec::from_iter(list.split('|').map(String::from));
    let is_name = |name: &String| {
        !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "_-.:/".contains(c))
    };
    (level == 1 && names.iter().all(is_name)).then_some(names)
}
