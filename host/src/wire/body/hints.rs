//! Plugins' request hints, as the fields of an API.

use super::Body;
use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::text::printable;
use crate::wire::api::{Api, Field};
use crate::wire::document::{Fragment, Json, Splices};
use crate::wire::hint::{EFFORT, Effort, GivenHint, Hint, KEYS, TEMPERATURE, TOP_P, ThinkingField};
use crate::wire::models::ModelFacts;

/// Each way in which a caller may have switched thinking.
const THINKING_SWITCHES: [&[&str]; 4] = [
    &["thinking"],
    &["enable_thinking"],
    &["chat_template_kwargs", "enable_thinking"],
    &["chat_template_kwargs", "thinking"],
];

/// Chooses hints one by one, so that each fits the caller's fields and the hints before it.
struct Filler<'a, 'd> {
    body: &'a Body<'d>,
    facts: &'a ModelFacts,
    sent: Vec<Hint>,
    fields: Vec<Field>,
}

impl Filler<'_, '_> {
    /// Gives what was sent, or why nothing was.
    fn fill(&mut self, key: &str, asked: Hint) -> Result<Hint, String> {
        let Body { api, root, .. } = *self.body;
        let thinking = self.thinking();
        let fits = |effort| {
            let fits_thinking = match thinking {
                Some(true) => effort != Effort::None,
                Some(false) => self.facts.takes_without_thinking(effort),
                None => true,
            };
            fits_thinking && !api.requests().refuses_effort(effort, root)
        };
        let path = self.facts.hint_field(api, key, asked);
        let Some((path, hint)) = path.zip(self.facts.nearest_hint(api, asked, fits)) else {
            return Err(format!("{} is not known to accept it on {api}", self.body.model()));
        };
        if !self.body.is_open(path) {
            return Err("the caller set that field".into());
        }
        if let Some(rival) = self.callers_rival(hint) {
            return Err(format!("the caller set `{rival}`, which rules it out"));
        }
        if let Some(why) = self.conflict(hint) {
            return Err(why.into());
        }
        match (hint, self.facts.thinking_field()) {
            (Hint::Thinking(on), Some(ThinkingField::Type)) => {
                self.fields.push((path, if on { "enabled" } else { "disabled" }.into()));
            }
            _ => self.fields.extend(api.requests().hint_fields(path, hint, root)),
        }
        self.sent.push(hint);
        Ok(hint)
    }

    fn callers_rival(&self, hint: Hint) -> Option<String> {
        let Body { api, root, .. } = *self.body;
        let own = match hint {
            Hint::Effort(_) if !self.facts.takes_effort_with_sampling() => {
                api.requests().sampling_field(root).map(String::from)
            }
            Hint::Thinking(on) => {
                let switch = THINKING_SWITCHES.into_iter().find(|path| root.at(path).is_present());
                let effort =
                    self.body.api.hint_field(EFFORT).filter(|_| self.reasons() == Some(!on));
                let sampling = || {
                    let is_refused = on && !self.facts.takes_sampling_with_thinking();
                    ["temperature", "top_p", "top_k"]
                        .into_iter()
                        .find(|key| is_refused && root.get(key).is_set())
                };
                // Providers refuse a forced tool call from a model that thinks.
                let forced =
                    (on && forces_a_tool(root.get("tool_choice"))).then_some("tool_choice");
                switch
                    .or(effort)
                    .map(|path| path.join("."))
                    .or_else(|| forced.or_else(sampling).map(String::from))
            }
            _ => None,
        };
        own.or_else(|| api.requests().hint_rival(hint, root).map(String::from))
    }

    /// Why the model would refuse `hint` beside the caller's fields and the hints before it.
    fn conflict(&self, hint: Hint) -> Option<&'static str> {
        let (api, facts, has_tools) =
            (self.body.api, self.facts, self.body.tools().next().is_some());
        let has = |key| {
            self.body.api.hint_field(key).is_some_and(|path| {
                self.body.root.at(path).is_set()
                    || self.fields.iter().any(|(sent, _)| *sent == path)
            })
        };
        Some(match hint {
            Hint::Effort(_) if has_tools && !facts.takes_effort_with_tools(api) => {
                "with tools, this model accepts an effort only on openai-responses"
            }
            // Anthropic's effort also governs the answer and the tool calls.
            Hint::Effort(_) if api != Api::Anthropic && self.thinking() == Some(false) => {
                "`thinking` is off in this request"
            }
            Hint::ParallelToolCalls(_) if !has_tools => "the request has no tools",
            _ if !hint.is_sampling() => return None,
            _ if !facts.takes_effort_with_sampling() && self.reasons() == Some(true) => {
                "this model does not accept it together with a reasoning effort"
            }
            _ if !facts.takes_sampling_with_thinking() && self.thinking() == Some(true) => {
                "this model does not accept it while thinking is on"
            }
            Hint::Temperature(_) | Hint::TopP(_)
                if !facts.takes_temperature_with_top_p() && (has(TEMPERATURE) || has(TOP_P)) =>
            {
                "this model accepts a temperature or a top-p, but not both"
            }
            _ => return None,
        })
    }

    /// Whether the caller or a hint has switched thinking on. `None` if neither has said.
    fn thinking(&self) -> Option<bool> {
        let callers = THINKING_SWITCHES.into_iter().find_map(|path| {
            let switch = self.body.root.at(path);
            let kind = switch.get("type").if_set();
            let by_kind = kind.map(|kind| !kind.is_any_of(&["disabled", "between_tools"]));
            by_kind.or_else(|| switch.raw().parse().ok())
        });
        let hinted = |hint: &Hint| if let Hint::Thinking(on) = hint { Some(*on) } else { None };
        callers.or_else(|| self.sent.iter().find_map(hinted))
    }

    /// Whether the effort that the caller or a hint has set is more than `none`.
    fn reasons(&self) -> Option<bool> {
        let root = self.body.root;
        let own = self.body.api.hint_field(EFFORT).and_then(|path| root.at(path).if_set());
        let callers = own.or(root.at(&["reasoning", "effort"]).if_set());
        let hinted = |hint: &Hint| {
            if let Hint::Effort(it) = hint { Some(*it != Effort::None) } else { None }
        };
        callers
            .map(|it| !it.is(Effort::None.as_str()))
            .or_else(|| self.sent.iter().find_map(hinted))
    }
}

fn forces_a_tool(choice: Json<'_>) -> bool {
    let kind = choice.get("type").or(choice);
    kind.is_set() && !kind.is_any_of(&["auto", "none", "allowed_tools"])
}

/// Gives `holder` each field, whose path starts at it. Fields under one missing object share it.
fn write_fields<'d>(splices: &mut Splices<'d>, holder: Json<'d>, fields: &[Field]) {
    for (path, _) in fields {
        let (key, inner) = (path[0], fields_under(fields, path[0]));
        match holder.get(key).if_set() {
            Some(object) => write_fields(splices, object, &inner),
            None => splices.set(holder, key, nested(&inner)),
        }
    }
}

fn fields_under(fields: &[Field], key: &str) -> Vec<Field> {
    let under = fields.iter().filter(|(path, _)| path[0] == key);
    under.map(|(path, value)| (&path[1..], value.clone())).collect()
}

fn nested(fields: &[Field]) -> Fragment<'static> {
    match fields {
        [([], value)] => value.clone().into(),
        _ => Fragment::object(
            fields.iter().map(|(path, _)| (path[0], nested(&fields_under(fields, path[0])))),
        ),
    }
}

impl<'d> Body<'d> {
    /// Sends each hint that the model takes and the caller left open, and reports the others.
    pub fn fill_hints(
        &self,
        splices: &mut Splices<'d>,
        hints: &[GivenHint<'_>],
        facts: &ModelFacts,
    ) -> Vec<Diagnostic> {
        let mut filler = Filler { body: self, facts, sent: Vec::new(), fields: Vec::new() };
        let mut hints = hints.to_vec();
        hints.sort_by_key(|hint| KEYS.iter().position(|key| *key == hint.key));
        let fill = |GivenHint { plugin, key, value }: GivenHint<'_>| {
            let say = |outcome: &str, why: &str| {
                printable(&format!("{plugin}: hint `{key}` = {value:?} {outcome}: {why}"), 400)
            };
            let diagnostic = match Hint::parse(key, value)
                .map(|hint| (hint, filler.fill(key, hint)))
            {
                Ok((asked, Ok(sent))) if sent == asked => return None,
                Ok((_, Ok(sent))) => Diagnostic::info(
                    Code::HINT_ADJUSTED,
                    say(
                        &format!("is sent as {}", sent.value()),
                        "the nearest that this model accepts in this request",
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
        let diagnostics = hints.into_iter().filter_map(fill).collect();
        write_fields(splices, self.root, &filler.fields);
        diagnostics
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
        let path = self.tools().next().and(self.api.hint_field(EFFORT))?;
        let (given, needs_none) = (self.root.at(path), facts.tools_need_effort_none(self.api));
        if given.is(Effort::None.as_str()) || !(given.is_set() || needs_none) {
            return None;
        }
        let (model, api) = (printable(&self.model(), 100), self.api);
        let is_off = facts.takes_effort(Effort::None) && self.is_open(path);
        Some(if is_off {
            write_fields(splices, self.root, &[(path, Effort::None.as_str().into())]);
            let message = format!(
                "the effort is sent as \"none\": {model} reasons with tools only on openai-responses"
            );
            Diagnostic::info(Code::TOOLS_NEED_RESPONSES, message)
        } else {
            let message = format!(
                "{model} refuses tools on {api} while it reasons; it accepts them on openai-responses"
            );
            Diagnostic::warning(Code::TOOLS_NEED_RESPONSES, message)
        })
    }

    /// Whether the caller left this field to us. A null field is its choice too.
    fn is_open(&self, path: &[&str]) -> bool {
        let mut holders = (1..path.len()).filter_map(|depth| self.root.at(&path[..depth]).if_set());
        holders.all(Json::is_object) && !self.root.at(path).is_present()
    }
}
