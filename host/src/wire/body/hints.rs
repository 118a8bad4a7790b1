//! Plugins' request hints, as the fields of an API.

use super::Body;
use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::text::printable;
use crate::wire::document::{Fragment, Splices};
use crate::wire::hint::{EFFORT, Effort, GivenHint, Hint};
use crate::wire::models::ModelFacts;

impl<'d> Body<'d> {
    /// Sends each hint that the model takes and the caller left open, and reports the others.
    pub fn fill_hints(
        &self,
        splices: &mut Splices<'d>,
        hints: &[GivenHint<'_>],
        facts: &ModelFacts,
    ) -> Vec<Diagnostic> {
        let fill = |&GivenHint { plugin, key, value }: &GivenHint<'_>| {
            let say = |outcome: &str, why: &str| {
                printable(&format!("{plugin}: hint `{key}` = {value:?} {outcome}: {why}"), 400)
            };
            let filled = Hint::parse(key, value)
                .map(|hint| (hint, self.fill_hint(splices, key, hint, facts)));
            let diagnostic = match filled {
                Ok((asked, Ok(sent))) if sent == asked => return None,
                Ok((_, Ok(sent))) => Diagnostic::info(
                    Code::HINT_ADJUSTED,
                    say(
                        &format!("is sent as {:?}", sent.value()),
                        "the nearest that this model takes in this request",
                    ),
                ),
                Ok((_, Err(why))) => {
                    Diagnostic::info(Code::HINT_NOT_SENT, say("is not sent", &why))
                }
                Err(why) => {
                    Diagnostic::warning(Code::UNKNOWN_HINT, say("is unknown, and not sent", &why))
                }
            };
            Some(diagnostic.about(plugin))
        };
        hints.iter().filter_map(fill).collect()
    }

    /// Gives what was sent, or why nothing was.
    fn fill_hint(
        &self,
        splices: &mut Splices<'d>,
        key: &str,
        asked: Hint,
        facts: &ModelFacts,
    ) -> Result<Hint, String> {
        let api = self.api;
        let fits = |effort| {
            (facts.takes_without_thinking(effort)
                || !api.requests().switches_thinking_off(self.root))
                && !api.requests().refuses_effort(effort, self.root)
        };
        let Some((path, hint)) = self.hint_field(key).zip(facts.nearest_hint(api, asked, fits))
        else {
            return Err(format!("{} is not known to take it on {api}", self.model()));
        };
        if let Some(rival) = api.requests().hint_rival(key, self.root) {
            return Err(format!("the caller set `{rival}`, which rules it out"));
        }
        if key == EFFORT && self.tools().next().is_some() && !facts.takes_effort_with_tools(api) {
            return Err("with tools, this model takes an effort only on openai-responses".into());
        }
        self.fill_field(splices, path, hint)
            .then_some(hint)
            .ok_or_else(|| "the caller set that field".into())
    }

    /// For a body of ours: switches reasoning off where the model takes tools only without it, or
    /// warns that the provider will refuse them.
    pub fn fit_effort_to_tools(
        &self,
        splices: &mut Splices<'d>,
        facts: &ModelFacts,
    ) -> Option<Diagnostic> {
        // A router that takes `reasoning` chooses the provider's API itself.
        if facts.takes_effort_with_tools(self.api) || self.root.get("reasoning").is_set() {
            return None;
        }
        let path = self.tools().next().and(self.hint_field(EFFORT))?;
        let (given, needs_none) = (self.root.at(path), facts.tools_need_effort_none(self.api));
        if given.is(Effort::None.as_str()) || !(given.is_set() || needs_none) {
            return None;
        }
        let (model, api) = (printable(&self.model(), 100), self.api);
        let is_off = facts.takes_effort(Effort::None)
            && self.fill_field(splices, path, Hint::Effort(Effort::None));
        Some(if is_off {
            let message = format!(
                "the effort is sent as \"none\": {model} reasons with tools only on openai-responses"
            );
            Diagnostic::info(Code::TOOLS_NEED_RESPONSES, message)
        } else {
            let message = format!(
                "{model} refuses tools on {api} while it reasons; it takes them on openai-responses"
            );
            Diagnostic::warning(Code::TOOLS_NEED_RESPONSES, message)
        })
    }

    fn hint_field(&self, key: &str) -> Option<&'static [&'static str]> {
        self.api.layout().hints.iter().find(|(hint, _)| *hint == key).map(|(_, path)| *path)
    }

    /// `false` if the caller set that field.
    fn fill_field(&self, splices: &mut Splices<'d>, path: &[&'static str], hint: Hint) -> bool {
        // The deepest object on the path that the caller gave. A null field is its choice too.
        let depth =
            (1..path.len()).take_while(|depth| self.root.at(&path[..*depth]).is_set()).count();
        let holder = self.root.at(&path[..depth]);
        if !holder.is_object() || self.root.at(path).is_present() {
            return false;
        }
        let nest = |inner, key: &&'static str| Fragment::object([(*key, inner)]);
        splices.set(holder, path[depth], path[depth + 1..].iter().rfold(hint.value().into(), nest));
        true
    }
}
