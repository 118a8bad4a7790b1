//! Holds a tool's rewritten JSON Schema to the original, and says what the rewrite left out.
//!
//! Both are read place by place, where a place is a path of properties and items. References and
//! branches are flattened into the place's facts, and a keyword that is not known here is a fact as
//! a whole. So every part of the rewrite is compared with the original, however it is arranged.
//! Flattening forgets which branch said what, so a rewrite's branches are also compared one by one.

mod branches;
mod place;

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};
use std::rc::Rc;

use indexmap::IndexSet;
use serde_json::Value;

use crate::base::text::printable;
use branches::Branches;
use place::{
    BYTES_PER_STEP, Id, LABELS, MAX_NESTING, Nodes, Place, Schema, Step, admits, type_of, types_in,
};

const HEADING: &str = "The input must also follow these rules:";

/// The text that tells a model what `new` dropped, which is empty if that is nothing. An error says
/// what `new` does that no rewrite may. The work done is added to `steps`.
pub(crate) fn dropped_by(old: &Value, new: &Value, steps: &mut usize) -> Result<String, String> {
    let mut walk = Walk { old: Schema::new(old), new: Schema::new(new), report: Report::default() };
    let outcome = walk.run();
    *steps += walk.old.steps + walk.new.steps;
    outcome.map(|()| walk.report.text())
}

/// What becomes of a property, a `required` or a description that the rewrite lacks.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Loss {
    Refused,
    /// Under a keyword that the dialect lacks, such as a tuple's positions.
    Described,
    /// Where a recursive schema is cut off, and the place is described as a whole.
    Ignored,
}

/// A place that is still to be compared.
struct Visit<'a> {
    path: String,
    old: Nodes<'a>,
    new: Nodes<'a>,
    loss: Loss,
    /// The referenced schemas that it lies in, each with the path at which it was entered.
    within: Rc<Vec<(Id, Rc<str>)>>,
}

struct Walk<'a> {
    old: Schema<'a>,
    new: Schema<'a>,
    report: Report<'a>,
}

impl<'a> Walk<'a> {
    fn run(&mut self) -> Result<(), String> {
        let [own, given] = [self.old.root, self.new.root].map(|root| types_in(&root["type"]));
        if given != own && given.is_some_and(|types| !types.contains("object")) {
            return Err("no longer describes an object".into());
        }
        let [old, new] = [self.old.root, self.new.root].map(Nodes::One);
        let within = Rc::new(vec![(self.old.root as Id, "".into())]);
        let root = Visit { path: String::new(), old, new, loss: Loss::Refused, within };
        // Each pair is compared once, so the walk ends on recursive schemas too.
        let (mut queue, mut seen) = (VecDeque::from([root]), HashMap::new());
        while let Some(visit) = queue.pop_front() {
            let pair = (visit.old.ids(), visit.new.ids(), visit.loss);
            self.old.charge(pair.0.len() + pair.1.len() + visit.within.len())?;
            match seen.get(&pair) {
                Some(first) => self.report.repeats.push((visit.path, String::clone(first))),
                None => {
                    seen.insert(pair, visit.path.clone());
                    self.compare(visit, &mut queue)?;
                }
            }
        }
        // No place leads to an unused definition, so it could hold any text.
        let mut own = HashMap::<_, HashSet<_>>::new();
        for (name, value) in &self.old.definitions {
            own.entry(name).or_default().insert(value);
        }
        for (name, value) in &self.new.definitions {
            let is_compared = self.new.read.contains(&(*value as Id));
            if !own.get(name).is_some_and(|own| is_compared || own.contains(value)) {
                return Err(format!("adds the definition `{}`", printable(name, 60)));
            }
        }
        Ok(())
    }

    fn compare(&mut self, visit: Visit<'a>, queue: &mut VecDeque<Visit<'a>>) -> Result<(), String> {
        let Visit { path, mut loss, mut within, .. } = visit;
        let (old, new) = (self.old.place(&visit.old)?, self.new.place(&visit.new)?);
        let at = |problem: String| printable(&format!("{problem}, at {}", named(&path)), 300);

        // Where the original comes round to a schema that it lies in, the rewrite may cut it off.
        let is_cut =
            !new.has_properties() && old.inner.keys().any(|step| !new.inner.contains_key(step));
        let entered = HashSet::<_>::from_iter(&old.targets);
        let repeated = within.iter().find(|(id, _)| is_cut && entered.contains(id));
        let problem =
            addition(&old, &new).or_else(|| narrowing(&old, &new).filter(|_| repeated.is_none()));
        problem.map_or(Ok(()), |problem| Err(at(problem)))?;

        let mut rules = Vec::new();
        if let Some((_, outer)) = repeated.filter(|_| loss != Loss::Ignored) {
            rules.push(format!("has the same form as {}", named(outer)));
            rules.extend(self.report.unsaid(&old, &new));
            loss = Loss::Ignored;
        } else if loss != Loss::Ignored {
            if loss == Loss::Refused {
                removal(&old, &new).map_or(Ok(()), |problem| Err(at(problem)))?;
            }
            if new.has_branches
                && !Branches::new(&mut self.old, &mut self.new).agree(&visit.old, &visit.new)?
            {
                return Err(at("moves a constraint or a property to another branch".into()));
            }
            rules = dropped(&old, &new);
            rules.extend(self.report.unsaid(&old, &new));
        }
        if !rules.is_empty() {
            self.report.rules.push((path.clone(), rules.join("; ")));
        }

        if !old.targets.is_empty() {
            let here: Rc<str> = path.as_str().into();
            Rc::make_mut(&mut within).extend(old.targets.iter().map(|id| (*id, Rc::clone(&here))));
        }
        // A dialect with no tuples gives one schema for all their positions.
        let is_position = |step: &Step<'_>| matches!(step, Step::Item(_));
        let merges_tuple =
            new.inner.contains_key(&Step::Items) && !new.inner.keys().any(is_position);
        for step in IndexSet::<_>::from_iter(old.inner.keys().chain(new.inner.keys()).copied()) {
            let (mut own, given) = (old.nodes_at(step), new.nodes_at(step));
            let mut loss = match step {
                _ if loss == Loss::Ignored && given.is_none() => continue,
                Step::Others | Step::Item(_) if given.is_none() => Loss::Described,
                _ => loss,
            };
            if step == Step::Items && merges_tuple && old.inner.keys().any(is_position) {
                let positions = old.inner.keys().copied().filter(is_position);
                let positions = positions.filter_map(|step| old.nodes_at(step));
                loss = if own.is_some() { loss } else { Loss::Ignored };
                own = Some(Nodes::Any(positions.chain(own).collect()));
            }
            let path = match step {
                Step::Property(name) if path.is_empty() => name.into(),
                Step::Property(name) => format!("{path}.{name}"),
                Step::Others if path.is_empty() => "*".into(),
                Step::Others => format!("{path}.*"),
                Step::Items => format!("{path}[]"),
                Step::Item(at) => format!("{path}[{at}]"),
            };
            self.old.charge(1 + path.len() / BYTES_PER_STEP)?;
            let [old, new] = [own, given].map(|nodes| nodes.unwrap_or(Nodes::NONE));
            queue.push_back(Visit { path, old, new, loss, within: Rc::clone(&within) });
        }
        Ok(())
    }
}

/// What `new` says that `old` does not, or forces where `old` leaves a choice.
fn addition(old: &Place<'_>, new: &Place<'_>) -> Option<String> {
    for step in new.inner.keys().filter(|step| !old.inner.contains_key(*step)) {
        match step {
            Step::Property(name) => return Some(format!("adds the property `{name}`")),
            Step::Others => return Some("adds `additionalProperties`".into()),
            Step::Item(_) => return Some("adds a position of a tuple".into()),
            // Some dialects need it. It is a place of its own, which may be given only a type.
            Step::Items => {}
        }
    }
    for ((keyword, json), always) in &new.facts {
        match old.implies(keyword, json) {
            None => return Some(format!("adds `{keyword}` {json}")),
            Some(false) if *always && *keyword != "enum" && !LABELS.contains(keyword) => {
                return Some(format!("applies one branch's `{keyword}` {json} to all"));
            }
            Some(_) => {}
        }
    }
    if new.descriptions.iter().any(|text| !is_joined_from(text, &old.descriptions)) {
        return Some("adds or changes a description".into());
    }
    if let Some(own) = old.likely_types() {
        let given = new.types.as_ref().unwrap_or(&own);
        let is_wider = |name: &str| name == "number" && own.contains("integer");
        let added = given.iter().copied().find(|name| !admits(&own, name) && !is_wider(name));
        let is_null_added = new.is_nullable && !old.is_nullable;
        if let Some(name) = added.or(is_null_added.then_some("null")) {
            return Some(format!("adds the type `{name}`"));
        }
    }
    if new.values.is_some() && old.values.is_none() {
        return Some("allows only the values that it lists".into());
    }
    // A branch that lists strings must list them all, whatever the branches for other types allow.
    let kinds = BTreeSet::from_iter(listed(new).map(|json| type_of(json)));
    let allowed = IndexSet::<_>::from_iter(listed(new));
    let is_limited = |json: &String| new.values.is_some() || kinds.contains(type_of(json));
    let lost = listed(old).find(|json| is_limited(json) && !allowed.contains(json))?;
    Some(format!("rules out the value {lost}"))
}

fn narrowing(old: &Place<'_>, new: &Place<'_>) -> Option<String> {
    let given = new.types.as_ref()?;
    let lost = old.likely_types()?.into_iter().find(|name| !admits(given, name))?;
    Some(format!("rules out the type `{lost}`"))
}

/// The values that `place` allows by name.
fn listed<'p>(place: &'p Place<'_>) -> impl Iterator<Item = &'p String> {
    let named = place.facts.keys().filter(|(keyword, _)| *keyword == "enum").map(|(_, json)| json);
    named.filter(|json| place.values.as_ref().is_none_or(|values| values.contains(*json)))
}

/// Whether `text` is some of `parts`, with only blanks between them.
fn is_joined_from(mut text: &str, parts: &IndexSet<&str>) -> bool {
    for _ in 0..parts.len().min(MAX_NESTING) {
        let first = parts.iter().filter(|part| text.starts_with(**part)).map(|part| part.len());
        let rest = &text[first.max().unwrap_or(0)..];
        text = rest.trim_start_matches([' ', '\n']);
        if text.len() == rest.len() {
            return rest.is_empty();
        }
    }
    false
}

/// What `new` lacks that it has to keep.
fn removal(old: &Place<'_>, new: &Place<'_>) -> Option<String> {
    for step in old.inner.keys().filter(|step| !new.inner.contains_key(*step)) {
        if let Step::Property(name) = step {
            return Some(format!("loses the property `{name}`"));
        }
    }
    // Some dialects refuse a `required` that names no property.
    let is_declared = |json: &str| json.parse().is_ok_and(|name| old.has_property(&name));
    for ((keyword, json), always) in &old.facts {
        if *keyword == "required"
            && *always
            && new.has(keyword, json) != Some(true)
            && is_declared(json)
        {
            return Some(format!("no longer requires {json}"));
        }
    }
    // Where a reference or a branch gives a second one, the host keeps that in the tool's description.
    (new.descriptions.is_empty() && !old.descriptions.is_empty())
        .then(|| "loses the description".into())
}

/// The constraints that `new` lacks, in words.
fn dropped(old: &Place<'_>, new: &Place<'_>) -> Vec<String> {
    let mut rules = Vec::new();
    if let Some(types) = old.types.as_ref().filter(|own| !own.is_empty())
        && new.likely_types().is_none_or(|given| given.iter().any(|name| !admits(types, name)))
    {
        rules.push(format!("type {}", Vec::from_iter(types.iter().copied()).join(" or ")));
    }
    if old.is_nullable && !new.is_nullable {
        rules.push("may be null".into());
    }
    let kept = HashSet::<_>::from_iter(listed(new));
    if listed(old).any(|json| !kept.contains(json))
        || (old.values.is_some() && new.values.is_none())
    {
        let values = Vec::from_iter(listed(old).map(String::as_str)).join(", ");
        let lead = if old.values.is_some() { "one of" } else { "may be" };
        rules.extend((!values.is_empty()).then(|| format!("{lead} {values}")));
    }
    for ((keyword, json), always) in &old.facts {
        let is_kept = new.has(keyword, json).is_some_and(|there| there || !always);
        if !is_kept && *keyword != "enum" && !LABELS.contains(keyword) {
            let rule = match (*keyword, json.as_str()) {
                ("additionalProperties", "false") => "no other properties".into(),
                _ => format!("{keyword} {json}"),
            };
            rules.push(if *always { rule } else { format!("{rule} in some cases") });
        }
    }
    rules
}

fn named(path: &str) -> String {
    if path.is_empty() { "the top level".into() } else { format!("`{path}`") }
}

/// What the rewrite dropped.
#[derive(Default)]
struct Report<'a> {
    /// By path.
    rules: Vec<(String, String)>,
    /// Paths that were not compared, each with the path that has the same schemas.
    repeats: Vec<(String, String)>,
    said: HashSet<&'a str>,
}

impl<'a> Report<'a> {
    /// The descriptions that `new` lacks, and that the model does not read at an earlier place.
    fn unsaid(&mut self, old: &Place<'a>, new: &Place<'a>) -> Vec<String> {
        let is_kept = |text: &str| {
            let mut joined = new.descriptions.iter().take(MAX_NESTING);
            new.descriptions.contains(text) || joined.any(|it| it.contains(text))
        };
        let lost = old.descriptions.iter().filter(|text| self.said.insert(text) && !is_kept(text));
        lost.map(|text| Value::from(*text).to_string()).collect()
    }

    fn text(&self) -> String {
        let paths = BTreeSet::from_iter(self.rules.iter().map(|(path, _)| path.as_str()));
        let has_rules = |outer: &str| {
            let mut inside = paths.range(outer..).take_while(|path| path.starts_with(outer));
            inside.any(|path| {
                path.len() == outer.len() || path[outer.len()..].starts_with(['.', '['])
            })
        };
        let repeats = self.repeats.iter().filter(|(_, first)| has_rules(first));
        let repeats =
            repeats.map(|(path, first)| (path.clone(), format!("as for {}", named(first))));
        let rules = self.rules.iter().cloned().chain(repeats);
        let lines: String =
            rules.map(|(path, rule)| format!("\n- {}: {rule}", named(&path))).collect();
        if lines.is_empty() { lines } else { format!("{HEADING}{lines}") }
    }
}
