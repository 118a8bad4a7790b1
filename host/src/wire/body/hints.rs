//! Plugins' request hints, as the fields of an API.

use super::Body;
use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::text::printable;
use crate::wire::document::{Fragment, Splices};
use crate::wire::hint::{GivenHint, Hint};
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
                        "the nearest that this model takes",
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
        let field = api.layout().hints.iter().find(|(hint, _)| *hint == key);
        let Some(((_, path), hint)) = field.zip(facts.nearest_hint(api, asked)) else {
            return Err(format!("{} is not known to take it on {api}", self.model()));
        };
        if let Some(rival) = api.requests().hint_rival(key, self.root) {
            return Err(format!("the caller set `{rival}`, which rules it out"));
        }
        if self.tools().next().is_some() && !facts.takes_beside_tools(api, hint) {
            return Err("with tools, this model takes an effort only on openai-responses".into());
        }

        // The deepest object on the path that the caller gave. A null field is its choice too.
        let depth =
            (1..path.len()).take_while(|depth| self.root.at(&path[..*depth]).is_set()).count();
        let holder = self.root.at(&path[..depth]);
        if !holder.is_object() || self.root.at(path).is_present() {
            return Err("the caller set that field".into());
        }
        let nest = |inner, key: &&'static str| Fragment::object([(*key, inner)]);
        splices.set(holder, path[depth], path[depth + 1..].iter().rfold(hint.value().into(), nest));
        Ok(hint)
    }
}
