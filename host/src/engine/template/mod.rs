//! Markdown with placeholders. A line whose placeholder has no value is left out, which is how a
//! section never mentions a tool or a path that the run lacks.
//!
//! `{{docs}}` is a fact. `{{tool:a|b}}` is the first of those tools that exists. `{{?...}}` tests
//! the same things, or `fact=value` or `capability:name`, and writes nothing. `\{{` is literal.
//! `{{setting:key}}` is a plugin's setting, and `{{?model:glob}}` tests the model.

#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod values;

use crate::base::diagnostic::{Code, Error, Result};
use crate::base::glob::Patterns;
use crate::base::model_id::ModelId;
use crate::base::suggest::did_you_mean;
use crate::base::text::printable;
pub(crate) use values::{Fact, StableValues, TurnValues};

#[derive(Clone)]
pub(crate) enum Query {
    Fact(Fact),
    Equals(Fact, String),
    Tool(Vec<String>),
    Capability(String),
    /// Its key, and the value that it must have.
    Setting(String, Option<String>),
    Model(Patterns),
}

#[derive(Clone)]
enum Piece {
    Text(String),
    Show(Query),
    Test(Query),
}

#[derive(Clone)]
pub(crate) struct Template {
    /// If this is left out, or every line below it is, the whole section is.
    heading: Option<Vec<Piece>>,
    /// A blank line has no pieces.
    lines: Vec<Vec<Piece>>,
}

impl Template {
    pub fn parse(text: &str, has_heading: bool) -> Result<Self> {
        let mut lines = text.lines().map(parse_line);
        let heading = if has_heading { lines.next().transpose()? } else { None };
        Ok(Self { heading, lines: lines.collect::<Result<_>>()? })
    }

    /// Writes `text` as it is.
    pub fn literal(text: &str) -> Self {
        Self { heading: None, lines: vec![vec![Piece::Text(text.into())]] }
    }

    pub fn is_empty(&self) -> bool {
        self.lines.iter().all(Vec::is_empty)
    }

    /// Whether a line writes `fact` and needs nothing else, so that its text is never lost.
    pub fn always_shows(&self, fact: Fact) -> bool {
        let is_it =
            |piece: &Piece| matches!(piece, Piece::Show(Query::Fact(shown)) if *shown == fact);
        let needs_more = |piece: &Piece| !is_it(piece) && !matches!(piece, Piece::Text(_));
        self.lines.iter().any(|line| line.iter().any(is_it) && !line.iter().any(needs_more))
    }

    /// The placeholders that cost the stable half a line which its author did not mark as optional.
    pub fn unanswered(&self, values: &StableValues) -> impl Iterator<Item = String> {
        let lines = self.heading.iter().chain(&self.lines);
        let unmarked =
            lines.filter(|line| !line.iter().any(|piece| matches!(piece, Piece::Test(_))));
        unmarked.flatten().filter_map(move |piece| match piece {
            Piece::Show(query) if query.answer(values, None).is_some() => None,
            Piece::Show(Query::Fact(fact)) if !fact.is_dynamic() && !fact.is_content() => {
                Some(fact.to_string())
            }
            Piece::Show(Query::Tool(names)) => Some(format!("tool:{}", names.join("|"))),
            _ => None,
        })
    }

    /// The placeholders of each line.
    pub fn queries_by_line(&self) -> impl Iterator<Item = impl Iterator<Item = &Query>> {
        self.heading.iter().chain(&self.lines).map(|line| {
            line.iter().filter_map(|piece| match piece {
                Piece::Show(query) | Piece::Test(query) => Some(query),
                Piece::Text(_) => None,
            })
        })
    }

    pub fn queries(&self) -> impl Iterator<Item = &Query> {
        self.queries_by_line().flatten()
    }

    pub fn facts(&self) -> impl Iterator<Item = Fact> {
        self.queries().filter_map(|query| match query {
            Query::Fact(fact) | Query::Equals(fact, _) => Some(*fact),
            Query::Capability(_) => Some(Fact::Capabilities),
            Query::Tool(_) | Query::Setting(..) | Query::Model(_) => None,
        })
    }

    /// What it writes when every test holds. `None` if that depends on a value.
    pub fn fixed_text(&self) -> Option<String> {
        let pieces = self.heading.iter().chain(&self.lines).flatten();
        pieces
            .map(|piece| match piece {
                Piece::Text(text) => Some(text.as_str()),
                Piece::Test(_) => Some(""),
                Piece::Show(_) => None,
            })
            .collect()
    }

    /// The bytes that it would write, but for line ends.
    pub fn text_bytes(&self, values: &StableValues, turn: Option<&TurnValues<'_>>) -> usize {
        let of_line = |line: &Vec<Piece>| -> Option<usize> {
            line.iter().map(|piece| piece.text(values, turn).map(str::len)).sum()
        };
        self.heading.iter().chain(&self.lines).filter_map(of_line).sum()
    }

    /// Appends the section to `out`, or nothing if it has nothing to say.
    pub fn write(&self, out: &mut String, values: &StableValues, turn: Option<&TurnValues<'_>>) {
        let start = out.len();
        if self.heading.as_ref().is_some_and(|heading| !write_line(out, "", heading, values, turn))
        {
            return;
        }
        let body = out.len();
        let mut gap = "\n";
        for line in &self.lines {
            if line.is_empty() {
                gap = "\n\n";
            } else if write_line(out, if out.len() == start { "" } else { gap }, line, values, turn)
            {
                gap = "\n";
            }
        }
        if out.len() == body {
            out.truncate(start);
        }
    }
}

/// Writes all of the line, or none of it.
fn write_line(
    out: &mut String,
    gap: &str,
    line: &[Piece],
    values: &StableValues,
    turn: Option<&TurnValues<'_>>,
) -> bool {
    let is_whole = line.iter().all(|piece| piece.text(values, turn).is_some());
    if is_whole {
        let shown = line.iter().filter(|piece| !matches!(piece, Piece::Test(_)));
        out.push_str(gap);
        out.extend(shown.filter_map(|piece| piece.text(values, turn)));
    }
    is_whole
}

fn parse_line(line: &str) -> Result<Vec<Piece>> {
    let mut pieces = Vec::new();
    let mut rest = line;
    while let Some((before, after)) = rest.split_once("{{") {
        if let Some(before) = before.strip_suffix('\\') {
            pieces.push(Piece::Text([before, "{{"].concat()));
            rest = after;
            continue;
        }
        let mut end = after.find("}}").ok_or_else(|| invalid("`{{` is never closed"))?;
        // A glob may end with a brace of its own.
        if after[..end].contains('{') && after[end..].starts_with("}}}") {
            end += 1;
        }
        let (inside, after) = (&after[..end], &after[end + 2..]);
        pieces.push(Piece::Text(before.into()));
        pieces.push(match inside.trim().strip_prefix('?') {
            Some(test) => Piece::Test(Query::parse(test.trim())?),
            None => Piece::Show(Query::parse(inside.trim())?),
        });
        rest = after;
    }
    pieces.push(Piece::Text(rest.into()));
    pieces.retain(|piece| !matches!(piece, Piece::Text(text) if text.is_empty()));
    Ok(pieces)
}

impl Piece {
    fn text<'a>(
        &'a self,
        values: &'a StableValues,
        turn: Option<&'a TurnValues<'_>>,
    ) -> Option<&'a str> {
        match self {
            Self::Text(text) => Some(text),
            Self::Show(query) => query.answer(values, turn),
            Self::Test(query) => query.answer(values, turn).map(|_| ""),
        }
    }
}

impl Query {
    fn parse(text: &str) -> Result<Self> {
        let unknown = |why: String| invalid(&printable(&format!("placeholder: {why}"), 600));
        let fact = |name: &str| Fact::from_word(name).map_err(unknown);
        if text.starts_with(['#', '/', '^']) || text == "else" {
            return Err(invalid(
                "there are no blocks; start each line with a test, as `{{?tools}}`",
            ));
        }
        let list =
            |names: &str| names.split('|').map(|name| name.trim().into()).collect::<Vec<String>>();
        let Some((kind, rest)) = text.split_once(':').filter(|(kind, _)| !kind.contains('='))
        else {
            let Some((name, value)) = text.split_once('=') else {
                return fact(text).map(Self::Fact);
            };
            return Ok(match fact(name)? {
                word @ (Fact::Mode | Fact::Client | Fact::Phase) => {
                    Self::Equals(word, value.trim().to_lowercase())
                }
                other => Self::Equals(other, value.trim().into()),
            });
        };
        Ok(match kind.trim().to_lowercase().as_str() {
            "tool" => Self::Tool(list(rest)),
            "capability" => Self::Capability(rest.trim().to_lowercase()),
            "model" => Self::Model(list(rest).try_into().map_err(unknown)?),
            "setting" => match rest.split_once('=') {
                Some((key, value)) => Self::Setting(key.trim().into(), Some(value.trim().into())),
                None => Self::Setting(rest.trim().into(), None),
            },
            _ => {
                let advice = did_you_mean(kind, ["tool", "capability", "model", "setting"]);
                return Err(unknown(format!("unknown kind {kind:?}; {advice}")));
            }
        })
    }

    fn answer<'a>(
        &'a self,
        values: &'a StableValues,
        turn: Option<&'a TurnValues<'_>>,
    ) -> Option<&'a str> {
        match self {
            Self::Fact(fact) => values.get(*fact, turn),
            Self::Equals(fact, wanted) => values.get(*fact, turn).filter(|value| value == wanted),
            Self::Tool(names) => names.iter().find_map(|name| values.tool(name)),
            Self::Setting(key, wanted) => {
                let value = values.settings.get(key).map(String::as_str);
                value.filter(|value| {
                    wanted.as_ref().map_or(!value.is_empty(), |wanted| wanted == value)
                })
            }
            Self::Model(globs) => {
                values.get(Fact::Model, turn).filter(|model| globs.matches(&ModelId::new(model)))
            }
            Self::Capability(name) => turn?.has_capability(name).then_some(name),
        }
    }
}

fn invalid(problem: &str) -> Error {
    Error::new(Code::INVALID_CONFIG, problem)
        .with_hint("write `\\{{` for braces that are not a placeholder")
}
