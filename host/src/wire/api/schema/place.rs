//! A JSON Schema as what it says of each place, with its references and branches flattened.

use std::collections::{BTreeSet, HashSet};

use indexmap::{IndexMap, IndexSet};
use serde_json::Value;

use crate::base::text::percent_decoded;

/// Real schemas take a few hundred. References can make a small one take any number.
const MAX_STEPS: usize = 200_000;
pub(super) const BYTES_PER_STEP: usize = 64;
/// Of references and branches within one place.
pub(super) const MAX_NESTING: usize = 48;

/// Keywords that constrain nothing, so that their loss is not worth the model's attention.
pub(super) const LABELS: [&str; 6] =
    ["$schema", "$id", "$anchor", "$comment", "title", "propertyOrdering"];
const TYPES: [&str; 7] = ["string", "number", "integer", "boolean", "object", "array", "null"];
const DEFINITIONS: [&str; 2] = ["$defs", "definitions"];

/// A value's address, which tells two equal parts of a schema apart.
pub(super) type Id = *const Value;

/// The schemas that govern one place.
#[derive(Clone)]
pub(super) enum Nodes<'a> {
    One(&'a Value),
    All(Vec<Nodes<'a>>),
    Any(Vec<Nodes<'a>>),
}

impl Nodes<'_> {
    pub const NONE: Self = Self::All(Vec::new());

    pub fn ids(&self) -> BTreeSet<Id> {
        match self {
            Self::One(value) => [*value as Id].into(),
            Self::All(all) | Self::Any(all) => all.iter().flat_map(Self::ids).collect(),
        }
    }
}

/// From a place to one within it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Step<'a> {
    Property(&'a str),
    /// The properties that have no name in the schema.
    Others,
    Items,
    /// One position of a tuple.
    Item(usize),
}

/// A keyword, and its value as JSON. `enum` and `required` give one for each of their items.
type Fact<'a> = (&'a str, String);

/// What a schema says of one place.
#[derive(Default)]
pub(super) struct Place<'a> {
    /// `None` for any type. Null is not among them, and neither is it among the `values`.
    pub types: Option<BTreeSet<&'static str>>,
    /// `None` unless every branch lists its values.
    pub values: Option<IndexSet<String>>,
    pub is_nullable: bool,
    /// Each with whether it holds in every branch.
    pub facts: IndexMap<Fact<'a>, bool>,
    pub descriptions: IndexSet<&'a str>,
    pub inner: IndexMap<Step<'a>, Vec<Nodes<'a>>>,
    /// What its references lead to.
    pub targets: Vec<Id>,
    /// Whether it has several branches, beside any for null.
    pub has_branches: bool,
}

impl<'a> Place<'a> {
    pub fn is_only_null(&self) -> bool {
        let is_empty = self.types.as_ref().is_some_and(BTreeSet::is_empty)
            || self.values.as_ref().is_some_and(IndexSet::is_empty);
        is_empty && self.is_nullable
    }

    fn add_fact(&mut self, keyword: &'a str, value: &Value) {
        self.facts.insert((keyword, canonical(value, keyword == "enum")), true);
    }

    fn limit_types(&mut self, other: BTreeSet<&'static str>) {
        self.types = Some(match &self.types {
            Some(own) => {
                let both = own.union(&other).filter(|it| admits(own, it) && admits(&other, it));
                both.copied().collect()
            }
            None => other,
        });
    }

    fn limit_values(&mut self, mut other: IndexSet<String>) {
        other.retain(|value| self.values.as_ref().is_none_or(|own| own.contains(value)));
        self.values = Some(other);
    }

    fn add_values(&mut self, values: &[Value]) {
        self.is_nullable |= values.contains(&Value::Null);
        let values = values.iter().filter(|value| !value.is_null());
        values.clone().for_each(|value| self.add_fact("enum", value));
        self.limit_values(values.map(|value| canonical(value, true)).collect());
    }

    /// Adds what holds as well.
    fn and(&mut self, other: Self) {
        other.types.into_iter().for_each(|types| self.limit_types(types));
        other.values.into_iter().for_each(|values| self.limit_values(values));
        self.is_nullable |= other.is_nullable;
        for (fact, always) in other.facts {
            *self.facts.entry(fact).or_default() |= always;
        }
        self.descriptions.extend(other.descriptions);
        for (step, nodes) in other.inner {
            self.inner.entry(step).or_default().extend(nodes);
        }
        self.targets.extend(other.targets);
        self.has_branches |= other.has_branches;
    }

    /// What holds if any of `branches` does.
    fn any_of(branches: Vec<Self>) -> Self {
        let mut place = Self::default();
        if !branches.is_empty() {
            (place.types, place.values) = (Some(BTreeSet::new()), Some(IndexSet::new()));
        }
        let mut counts = IndexMap::<Fact<'a>, usize>::new();
        let mut inner = IndexMap::<Step<'a>, Vec<Nodes<'a>>>::new();
        let total = branches.iter().filter(|branch| !branch.is_only_null()).count();
        for branch in branches {
            let counts_in = !branch.is_only_null();
            if counts_in {
                place.types = united(place.types, branch.likely_types());
                place.values = united(place.values, branch.values);
            }
            place.is_nullable |= branch.is_nullable;
            for (fact, always) in branch.facts {
                *counts.entry(fact).or_default() += usize::from(always && counts_in);
            }
            place.descriptions.extend(branch.descriptions);
            for (step, nodes) in branch.inner {
                inner.entry(step).or_default().push(Nodes::All(nodes));
            }
            place.targets.extend(branch.targets);
            place.has_branches |= branch.has_branches || total > 1;
        }
        place.facts = counts.into_iter().map(|(fact, count)| (fact, count == total)).collect();
        place.inner = inner.into_iter().map(|(step, any)| (step, vec![Nodes::Any(any)])).collect();
        place
    }

    /// Its types, or else those that its values or its inner places show.
    pub fn likely_types(&self) -> Option<BTreeSet<&'static str>> {
        let of_values = self.values.iter().flatten().map(|json| type_of(json));
        let of_steps = self.inner.keys().map(|step| match step {
            Step::Property(_) | Step::Others => "object",
            Step::Items | Step::Item(_) => "array",
        });
        let shown = || Some(BTreeSet::from_iter(of_values.chain(of_steps)));
        self.types.clone().or_else(|| shown().filter(|types| !types.is_empty()))
    }

    pub fn has(&self, keyword: &'a str, json: &str) -> Option<bool> {
        self.facts.get(&(keyword, json.to_owned())).copied()
    }

    /// As [`Self::has`], or else whether it says something of which that is a weaker form.
    pub fn implies(&self, keyword: &'a str, json: &str) -> Option<bool> {
        self.has(keyword, json).or_else(|| match keyword {
            "minimum" => self.has("exclusiveMinimum", json),
            "maximum" => self.has("exclusiveMaximum", json),
            "format" => (json == r#""enum""# && self.values.is_some()).then_some(true),
            "propertyOrdering" => self.has_property(&json.parse().ok()?).then_some(true),
            _ => None,
        })
    }

    /// The schemas of a place within it.
    pub fn nodes_at(&self, step: Step<'a>) -> Option<Nodes<'a>> {
        self.inner.get(&step).cloned().map(Nodes::All)
    }

    pub fn has_properties(&self) -> bool {
        self.inner.keys().any(|step| matches!(step, Step::Property(_)))
    }

    pub fn has_property(&self, name: &Value) -> bool {
        name.as_str().is_some_and(|name| self.inner.contains_key(&Step::Property(name)))
    }
}

/// `None` stands for everything.
fn united<S: Extend<S::Item> + IntoIterator>(a: Option<S>, b: Option<S>) -> Option<S> {
    let mut all = a?;
    all.extend(b?);
    Some(all)
}

pub(super) fn admits(types: &BTreeSet<&str>, name: &str) -> bool {
    types.contains(name) || (name == "integer" && types.contains("number"))
}

pub(super) fn type_of(canonical: &str) -> &'static str {
    match canonical.as_bytes()[0] {
        b'"' => "string",
        b'{' => "object",
        b'[' => "array",
        b't' | b'f' => "boolean",
        _ if canonical.contains('.') => "number",
        _ => "integer",
    }
}

/// The same text for `1` and `1.0`, and for any order of keys. JavaScript rounds a large integer,
/// which harms a value that must be `exact`, and not a bound.
fn canonical(value: &Value, exact: bool) -> String {
    match value {
        Value::Number(number) if number.is_f64() || !exact => match number.as_f64() {
            Some(float) if float.abs() > 1e21 => format!("{float:e}"),
            float => float.unwrap_or_default().to_string(),
        },
        Value::Array(items) => {
            format!("[{}]", Vec::from_iter(items.iter().map(|it| canonical(it, exact))).join(","))
        }
        Value::Object(fields) => {
            let field = |(key, it): (&String, _)| {
                format!("{}:{}", Value::from(key.as_str()), canonical(it, exact))
            };
            let mut fields = Vec::from_iter(fields.iter().map(field));
            fields.sort_unstable();
            format!("{{{}}}", fields.join(","))
        }
        _ => value.to_string(),
    }
}

/// One schema, as it is being read.
pub(super) struct Schema<'a> {
    pub root: &'a Value,
    pub steps: usize,
    /// The nodes that are being flattened, from the outermost.
    open: Vec<Id>,
    pub read: HashSet<Id>,
    /// Those of the nodes that have been read, by name.
    pub definitions: Vec<(&'a str, &'a Value)>,
    /// While one alternative is being read, the branch that it takes wherever there is a choice.
    route: Option<Route>,
}

#[derive(Default)]
struct Route {
    /// For each choice in the order met, the branch to take, and how many there are.
    choices: Vec<(usize, usize)>,
    met: usize,
}

impl<'a> Schema<'a> {
    pub fn new(root: &'a Value) -> Self {
        Self {
            root,
            steps: 0,
            open: Vec::new(),
            read: HashSet::new(),
            definitions: Vec::new(),
            route: None,
        }
    }

    pub fn charge(&mut self, steps: usize) -> Result<(), String> {
        self.steps += steps;
        match self.steps > MAX_STEPS || self.open.len() > MAX_NESTING {
            true => Err("is too large or too deeply nested to compare with the tool's own".into()),
            false => Ok(()),
        }
    }

    pub fn place(&mut self, nodes: &Nodes<'a>) -> Result<Place<'a>, String> {
        let mut place = Place::default();
        match nodes {
            // A reference that leads straight back to itself says nothing more.
            Nodes::One(node) if self.open.contains(&(*node as Id)) => {}
            Nodes::One(node) => {
                self.open.push(*node);
                self.charge(1)?;
                self.read_node(node, &mut place)?;
                self.open.pop();
            }
            Nodes::All(all) => {
                for nodes in all {
                    place.and(self.place(nodes)?);
                }
            }
            Nodes::Any(any) if let Some(taken) = self.choose(any) => place = self.place(taken)?,
            Nodes::Any(any) => {
                let branches = any.iter().map(|nodes| self.place(nodes));
                place = Place::any_of(branches.collect::<Result<_, _>>()?);
            }
        }
        let texts = place.facts.keys().map(|(keyword, json)| keyword.len() + json.len());
        let texts = texts.chain(place.descriptions.iter().map(|text| text.len()));
        let size: usize = texts.map(|bytes| 1 + bytes / BYTES_PER_STEP).sum();
        self.charge(1 + size + place.inner.len() + place.targets.len())?;
        Ok(place)
    }

    /// The place once for each way to take one branch of each choice.
    pub fn alternatives(&mut self, nodes: &Nodes<'a>) -> Result<Vec<Place<'a>>, String> {
        let (mut all, mut choices) = (Vec::new(), Vec::new());
        loop {
            self.route = Some(Route { choices, met: 0 });
            let place = self.place(nodes);
            choices = self.route.take().unwrap_or_default().choices;
            all.push(place?);
            while choices.pop_if(|(taken, count)| *taken + 1 == *count).is_some() {}
            let Some((taken, _)) = choices.last_mut() else { return Ok(all) };
            *taken += 1;
        }
    }

    /// The branch to take, if one alternative is being read.
    fn choose<'b, T>(&mut self, branches: &'b [T]) -> Option<&'b T> {
        let Route { choices, met } = self.route.as_mut().filter(|_| !branches.is_empty())?;
        if *met == choices.len() {
            choices.push((0, branches.len()));
        }
        *met += 1;
        branches.get(choices[*met - 1].0)
    }

    fn read_node(&mut self, node: &'a Value, place: &mut Place<'a>) -> Result<(), String> {
        let is_first_time = self.read.insert(node);
        let Some(keywords) = node.as_object() else {
            if *node != true {
                place.add_fact("allowed", node);
            }
            return Ok(());
        };
        for (keyword, value) in keywords {
            let keyword = keyword.as_str();
            // An alternative does not pay for the branches that it leaves out.
            if let ("anyOf" | "oneOf", Value::Array(branches)) = (keyword, value)
                && let Some(taken) = self.choose(branches)
            {
                place.and(self.place(&Nodes::One(taken))?);
                continue;
            }
            self.charge(1 + size_of_top(value))?;
            let mut enter =
                |step, node| place.inner.entry(step).or_default().push(Nodes::One(node));
            match (keyword, value) {
                ("$ref", Value::String(reference)) if let Some(target) = self.find(reference) => {
                    place.targets.push(target);
                    place.and(self.place(&Nodes::One(target))?);
                }
                ("allOf" | "anyOf" | "oneOf", Value::Array(branches)) => {
                    let join = if keyword == "allOf" { Nodes::All } else { Nodes::Any };
                    place.and(self.place(&join(branches.iter().map(Nodes::One).collect()))?);
                }
                (_, Value::Object(named)) if DEFINITIONS.contains(&keyword) => {
                    let named = named.iter().filter(|_| is_first_time);
                    self.definitions.extend(named.map(|(name, it)| (name.as_str(), it)));
                }
                ("properties", Value::Object(named)) => {
                    named.iter().for_each(|(name, it)| enter(Step::Property(name), it));
                }
                ("additionalProperties" | "items", Value::Bool(true)) => {}
                ("additionalProperties", Value::Object(_)) => enter(Step::Others, value),
                ("items", Value::Object(_)) => enter(Step::Items, value),
                ("items" | "prefixItems", Value::Array(items)) => {
                    items.iter().enumerate().for_each(|(at, it)| enter(Step::Item(at), it));
                }
                ("type", _) if let Some(mut types) = types_in(value) => {
                    place.is_nullable |= types.remove("null");
                    place.limit_types(types);
                }
                ("nullable", Value::Bool(is_nullable)) => place.is_nullable |= is_nullable,
                ("enum", Value::Array(values)) => place.add_values(values),
                ("const", _) => place.add_values(std::slice::from_ref(value)),
                ("required" | "propertyOrdering", Value::Array(names)) => {
                    names.iter().for_each(|name| place.add_fact(keyword, name));
                }
                ("description", Value::String(text)) => {
                    place.descriptions.extend(Some(text.trim()).filter(|it| !it.is_empty()));
                }
                // Apart from the facts that a well-formed list gives.
                ("enum" | "required" | "propertyOrdering", _) => {
                    place.facts.insert(("malformed", format!("{keyword}: {value}")), true);
                }
                _ => place.add_fact(keyword, value),
            }
        }
        Ok(())
    }

    /// What a reference within this schema leads to.
    pub fn find(&self, reference: &str) -> Option<&'a Value> {
        let pointer = reference.strip_prefix('#')?;
        self.root.pointer(pointer).or_else(|| self.root.pointer(&percent_decoded(pointer)))
    }
}

/// The steps that it takes to look at `value`, without what is nested in it.
fn size_of_top(value: &Value) -> usize {
    match value {
        Value::String(text) => text.len() / BYTES_PER_STEP,
        Value::Array(items) => items.len(),
        Value::Object(fields) => fields.keys().map(|key| key.len() / BYTES_PER_STEP).sum(),
        _ => 0,
    }
}

/// `None` unless `value` names one type or several, in any letter case.
pub(super) fn types_in(value: &Value) -> Option<BTreeSet<&'static str>> {
    let names = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    let known = |name: &str| TYPES.into_iter().find(|it| it.eq_ignore_ascii_case(name));
    names.iter().map(|name| known(name.as_str()?)).collect()
}
