//! Plugins' request rules, applied to the draft of a request's fields.

use std::collections::HashMap;
use std::mem::discriminant;

use indexmap::IndexSet;
use serde_json::Value;

use crate::base::diagnostic::{Code, Diagnostic};
use crate::wire::api::{FieldName, Fields, Purpose};
use crate::wire::document::{Draft, is_same_value};
use crate::wire::rule::{Action, GivenRules, Rule};

type Path = Vec<String>;

const OTHER_TYPE: &str = "the request has a value of another type there";

pub(super) struct Rules<'a, 'd> {
    fields: Fields<'d>,
    purpose: Purpose,
    draft: &'a mut Draft<'d>,
    /// The fields whose value is only a hint or a default, with how many conditions that had.
    defaults: HashMap<Path, usize>,
    /// The fields that plugins of a higher priority have named.
    owned: Vec<(Path, &'a str)>,
    diagnostics: &'a mut Vec<Diagnostic>,
}

impl<'a, 'd> Rules<'a, 'd> {
    pub fn new(
        fields: Fields<'d>,
        purpose: Purpose,
        draft: &'a mut Draft<'d>,
        diagnostics: &'a mut Vec<Diagnostic>,
    ) -> Self {
        Self { fields, purpose, draft, defaults: HashMap::new(), owned: Vec::new(), diagnostics }
    }

    /// `given` starts with the plugin that wins. `hinted` has each field that a hint filled, with its
    /// plugin. Gives the caller's fields that were changed.
    pub fn apply(
        mut self,
        given: &[GivenRules<'a>],
        hinted: &[(Path, &str)],
        thinking: Option<bool>,
    ) -> Vec<String> {
        self.defaults.extend(hinted.iter().map(|(path, _)| (path.clone(), 0)));
        let mut changed = Vec::new();
        for given in given {
            let (plugin, mut named) = (given.plugin, IndexSet::new());
            for rule in given.rules.iter().filter(|rule| rule.when.is_in(thinking.into())) {
                self.apply_rule(rule, given, &mut named);
            }
            for path in named.iter().filter(|path| self.draft.has_changed(path)) {
                let field = path.join(".");
                let message = format!("{plugin}: a rule changes the caller's `{field}`");
                self.diagnostics.push(Diagnostic::info(Code::FIELD_CHANGED, message).about(plugin));
                changed.push(field);
            }
            self.owned.extend(named.into_iter().map(|path| (path, plugin)));
            // A hint gives way to a default of its own plugin or a higher one, but not of a lower.
            for (path, _) in hinted.iter().filter(|(_, own)| *own == plugin) {
                self.defaults.remove(path);
            }
        }
        changed
    }

    fn apply_rule(&mut self, rule: &Rule, given: &GivenRules<'_>, named: &mut IndexSet<Path>) {
        let GivenRules { plugin, granted, .. } = *given;
        for (field, action) in rule.actions() {
            let names = Vec::from_iter([field].into_iter().chain(action.new_name()));
            let paths = names.iter().map(|name| self.fields.path_of(name, self.purpose));
            let Some(paths) = paths.collect::<Option<Vec<Path>>>() else { continue };
            let skipped = |why: &str| {
                format!(
                    "{plugin}: line {}: `{}` leaves `{field}` alone: {why}",
                    rule.line,
                    action.key()
                )
            };
            let overlaps =
                |own: &Path| paths.iter().any(|it| it.iter().zip(own).all(|(a, b)| a == b));
            let problem = if let Some(name) =
                names.iter().find(|name| !name.is_built_in() && !granted.contains(name))
            {
                let hint = format!("add `allow-fields = [\"{name}\"]` under `[plugins.{plugin}]`");
                let why = format!("`{name}` is not built in, and the operator has not allowed it");
                Diagnostic::warning(Code::FIELD_NOT_GRANTED, skipped(&why)).with_hint(hint)
            } else if let Some((_, owner)) = self.owned.iter().find(|(own, _)| overlaps(own)) {
                Diagnostic::info(
                    Code::RULE_CONFLICT,
                    skipped(&format!("{owner} names it too, and wins")),
                )
            } else {
                named.extend(paths.iter().cloned());
                match self.act(field, action, &paths, rule.when.conditions()) {
                    Ok(()) => continue,
                    Err(why) => Diagnostic::info(Code::FIELD_LEFT_ALONE, skipped(why)),
                }
            };
            self.diagnostics.push(problem.about(plugin));
        }
    }

    /// `paths` has the field's, and then its new name's. The error says why it is left alone.
    fn act(
        &mut self,
        field: &FieldName,
        action: Action<'_>,
        paths: &[Path],
        conditions: usize,
    ) -> Result<(), &'static str> {
        let path = &paths[0];
        match (action, self.draft.get(path).cloned()) {
            (Action::Default(value), old) => {
                let is_open =
                    old.is_none() || self.defaults.get(path).is_some_and(|it| *it <= conditions);
                // The caller may have had its say in another spelling.
                let modes = field.turns_thinking_on(value).zip(self.fields.thinking_mode());
                let is_said = modes.is_some_and(|(ours, theirs)| ours != theirs)
                    || field.is_output_limit() && self.has_other_limit(path);
                if is_open && !is_said {
                    self.put(field, path, value.clone())?;
                    self.defaults.insert(path.clone(), conditions);
                }
                Ok(())
            }
            (Action::Set(value), old) => {
                match old.filter(|old| !old.is_null()) {
                    Some(old) if discriminant(&old) != discriminant(value) => {
                        return Err(OTHER_TYPE);
                    }
                    Some(old) if is_same_value(&old, value) => {}
                    Some(old) if field.is_output_limit() && self.is_lower(path, &old, value) => {}
                    None if field.is_output_limit() && self.has_other_limit(path) => {
                        return Err("the caller gives the output limit in another field");
                    }
                    _ => self.put(field, path, value.clone())?,
                }
                self.defaults.remove(path);
                Ok(())
            }
            (Action::Remove, _) => {
                self.draft.remove(path);
                Ok(())
            }
            (Action::Rename(new), Some(old)) if paths[1] != *path => self.rename(paths, new, old),
            (Action::Rename(_), _) | (_, None | Some(Value::Null)) => Ok(()),
            (Action::Clamp(range), Some(old)) => {
                let number = old.as_f64().ok_or(OTHER_TYPE)?;
                let is_limit = field.is_output_limit();
                match range {
                    // A negative limit is none at all.
                    [_, most] if Some(number) > most.as_f64() || is_limit && number < 0.0 => {
                        self.put(field, path, most.clone().into())
                    }
                    [least, _] if Some(number) < least.as_f64() && !is_limit => {
                        self.put(field, path, least.clone().into())
                    }
                    _ => Ok(()),
                }
            }
            (Action::Map(_), Some(old)) if !field.takes_type_of(&old) => Err(OTHER_TYPE),
            (Action::Map(values), Some(old)) => {
                let word = old.as_str().map_or_else(|| old.to_string(), String::from);
                let new = values.get(&word).or_else(|| values.get(&word.to_lowercase()));
                new.map_or(Ok(()), |new| self.put(field, path, new.clone()))
            }
        }
    }

    /// Where the caller gives both names, the new one stays, or else the lower limit.
    fn rename(
        &mut self,
        paths: &[Path],
        new: &FieldName,
        value: Value,
    ) -> Result<(), &'static str> {
        let (from, to) = (&paths[0], &paths[1]);
        if !value.is_null() && !new.takes_type_of(&value) {
            return Err(OTHER_TYPE);
        }
        let standing = self.draft.get(to).filter(|it| !it.is_null()).cloned();
        let standing = standing.filter(|_| !self.defaults.contains_key(to));
        let replaces = |old: Value| new.is_output_limit() && self.is_lower(from, &value, &old);
        if !value.is_null() && standing.is_none_or(replaces) {
            self.check_budget(new, &value)?;
            self.draft.set(to, value).then_some(()).ok_or(OTHER_TYPE)?;
            match self.defaults.remove(from) {
                Some(conditions) => self.defaults.insert(to.clone(), conditions),
                None => self.defaults.remove(to),
            };
        }
        self.draft.remove(from);
        Ok(())
    }

    /// Whether `limit`, at `path`, is no mere default, and allows no more than `other`.
    fn is_lower(&self, path: &Path, limit: &Value, other: &Value) -> bool {
        let tokens = |it: &Value| it.as_f64().filter(|it| *it >= 0.0).unwrap_or(f64::INFINITY);
        !self.defaults.contains_key(path) && tokens(limit) <= tokens(other)
    }

    fn has_other_limit(&mut self, path: &Path) -> bool {
        let mut others = self.fields.output_limit_paths().filter(|other| other != path);
        others.any(|other| self.draft.get(&other).is_some_and(|it| !it.is_null()))
    }

    fn check_budget(&mut self, field: &FieldName, value: &Value) -> Result<(), &'static str> {
        let mut limits = self.fields.output_limit_paths();
        let is_reached = |limit: u64| value.as_u64() >= Some(limit);
        if field.is_thinking_budget()
            && limits.any(|it| self.draft.get(&it).and_then(Value::as_u64).is_some_and(is_reached))
        {
            return Err("the budget for thinking would not be below the output limit");
        }
        Ok(())
    }

    fn put(&mut self, field: &FieldName, path: &Path, value: Value) -> Result<(), &'static str> {
        if field.is_output_limit() && value.as_u64() <= Some(self.fields.thinking_budget()) {
            return Err("the limit would not be above the caller's budget for thinking");
        }
        self.check_budget(field, &value)?;
        let dialect = self.fields.api.dialect();
        let rival = dialect.rival_field(path).map(|rival| self.fields.spelt(rival));
        if rival.is_some_and(|rival| self.draft.get(&rival).is_some_and(|it| !it.is_null())) {
            return Err("the request has another field that rules it out");
        }
        let value = dialect.field_value(path, value).ok_or("this API has no such value")?;
        self.draft.set(path, value).then_some(()).ok_or(OTHER_TYPE)
    }
}
