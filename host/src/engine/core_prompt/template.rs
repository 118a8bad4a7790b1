//! Markdown with placeholders. A line whose placeholder has no value is left out, which is how a
//! section never mentions a tool or a path that the run lacks.
//!
//! `{{docs}}` is a fact. `{{tool:a|b}}` is the first of those tools that exists. `{{?...}}` tests
//! the same things, or `fact=value` or `capability:name`, and writes nothing. `\{{` is literal.

use super::values::{Fact, StableValues, TurnValues};
use crate::base::diagnostic::{Code, Error, Result};

enum Query {
    Fact(Fact),
    Equals(Fact, String),
    Tool(Vec<String>),
    Capability(String),
}

enum Piece {
    Text(String),
    Show(Query),
    Test(Query),
}

pub(super) struct Template {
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

    /// The placeholders that cost this stable a line which its author did not mark as optional.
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

    pub fn facts(&self) -> impl Iterator<Item = Fact> {
        self.heading.iter().chain(&self.lines).flatten().filter_map(|piece| match piece {
            Piece::Show(query) | Piece::Test(query) => match query {
                Query::Fact(fact) | Query::Equals(fact, _) => Some(*fact),
                Query::Capability(_) => Some(Fact::Capabilities),
                Query::Tool(_) => None,
            },
            Piece::Text(_) => None,
        })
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
    let start = out.len();
    out.push_str(gap);
    let complete = line.iter().all(|piece| {
        let text = match piece {
            Piece::Text(text) => Some(text.as_str()),
            Piece::Show(query) => query.answer(values, turn),
            Piece::Test(query) => query.answer(values, turn).map(|_| ""),
        };
        text.map(|text| out.push_str(text)).is_some()
    });
    if !complete {
        out.truncate(start);
    }
    complete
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
        let (inside, after) =
            after.split_once("}}").ok_or_else(|| invalid("`{{` is never closed"))?;
        pieces.push(Piece::Text(before.into()));
        pieces.push(match inside.trim().strip_prefix('?') {
            Some(test) => Piece::Test(Query::parse(test)?),
            None => Piece::Show(Query::parse(inside.trim())?),
        });
        rest = after;
    }
    pieces.push(Piece::Text(rest.into()));
    pieces.retain(|piece| !matches!(piece, Piece::Text(text) if text.is_empty()));
    Ok(pieces)
}

impl Query {
    fn parse(text: &str) -> Result<Self> {
        let fact =
            |name: &str| name.parse().map_err(|error| invalid(&format!("placeholder: {error}")));
        Ok(if let Some(names) = text.strip_prefix("tool:") {
            Self::Tool(names.split('|').map(String::from).collect())
        } else if let Some(name) = text.strip_prefix("capability:") {
            Self::Capability(name.into())
        } else if let Some((name, value)) = text.split_once('=') {
            Self::Equals(fact(name)?, value.into())
        } else {
            Self::Fact(fact(text)?)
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
            Self::Capability(name) => turn?.has_capability(name).then_some(name),
        }
    }
}

fn invalid(problem: &str) -> Error {
    Error::new(Code::INVALID_CONFIG, problem)
        .with_hint("write `\\{{` for braces that are not a placeholder")
}
