//! The flow of one render: find or build its stable half, then add the turn.

use std::borrow::Cow;
use std::sync::{Arc, LazyLock};

use quick_cache::Equivalent;

use super::Host;
use crate::base::diagnostic::{Code, Diagnostic, Error, Result, Severity};
use crate::base::text::counted;
use crate::engine::config::clients::{ClientProfile, Merge};
use crate::engine::core_prompt::TurnValues;
use crate::engine::merge::{CallerPrompt, Ending, Half, Hints, StableText, caller_half, suffixes};
use crate::engine::plugin::Part;
use crate::engine::prompt::{CallerLayout, Prompt, StableHalf, Status};
use crate::engine::request::{Mode, Request, StableInputs, Turn};
use crate::wire::system_text::SystemText;

static NO_TEXT: LazyLock<SystemText> = LazyLock::new(SystemText::default);

/// The key of a stable half: the selection's id, the request, and the caller's stable text.
pub(super) type Key = (u64, StableInputs, Option<StableText<'static>>);

/// A borrowed [`Key`], so that a hit copies no text.
#[derive(Hash)]
struct Lookup<'a>(u64, &'a StableInputs, Option<&'a StableText<'a>>);

impl Equivalent<Key> for Lookup<'_> {
    fn equivalent(&self, (plugins_id, inputs, core): &Key) -> bool {
        self.0 == *plugins_id && self.1 == inputs && self.2 == core.as_ref()
    }
}

impl Host {
    /// Merges the plugins that apply into the prompt for `request`.
    ///
    /// A plugin that fails contributes nothing, and is reported in [`Prompt::diagnostics`].
    ///
    /// # Errors
    ///
    /// If the request is invalid, a required plugin fails, the host is strict and has a warning,
    /// or the machine cannot run the sandbox.
    pub fn render(&self, request: &Request) -> Result<Prompt> {
        self.render_turn(request, &request.turn)
    }

    /// The same with `turn` in the place of the request's own.
    pub(crate) fn render_turn(&self, request: &Request, turn: &Turn) -> Result<Prompt> {
        if let Some(host) = self.in_variant_of(request)? {
            return host.render_turn(request, turn);
        }
        turn.check()?;
        let caller = self.caller_prompt(request)?;
        let stable = self.stable_half(&request.stable, caller.as_ref().map(|it| &it.stable))?;
        let prompt = self.add_turn(stable, caller.as_ref(), turn)?;
        self.enforce_required(&prompt)?;
        self.enforce_strict(prompt.diagnostics())?;
        Ok(prompt)
    }

    /// Whether the render runs no plugin's code and takes microseconds: either its stable half is
    /// memoised, or each contribution is, and the caller's own text to merge them into is short.
    pub(crate) fn renders_without_code(&self, request: &Request) -> bool {
        /// Text that takes about a millisecond to merge into.
        const LONG_TEXT_BYTES: usize = 256 << 10;

        if let Ok(Some(host)) = self.in_variant_of(request) {
            return host.renders_without_code(request);
        }
        let Ok(caller) = self.caller_prompt(request) else {
            return false;
        };
        let core = caller.as_ref().map(|it| &it.stable);
        match self.memoised(&request.stable, core) {
            Some(stable) => !stable.applied.iter().any(|it| it.active.plugin.runs_code_each_turn()),
            None => {
                core.is_some_and(|core| core.text.len() <= LONG_TEXT_BYTES)
                    && self.target(&request.stable).is_ok_and(|it| self.has_each_contribution(&it))
            }
        }
    }

    /// The profile that the request names, if it names one.
    pub(super) fn client_of(&self, inputs: &StableInputs) -> Result<Option<&ClientProfile>> {
        inputs.client.as_deref().map(|name| self.clients().named(name)).transpose()
    }

    /// The caller's own prompt, cut into its parts. It is `None` if the overlay goes into ours.
    fn caller_prompt<'r>(&self, request: &'r Request) -> Result<Option<CallerPrompt<'r>>> {
        let client = self.client_of(&request.stable)?;
        // With no client, the caller wrote the prompt itself and asked for the merge.
        let merge = client.map_or(Merge::Sections, |it| it.merge);
        // Such a client never gets our own prompt, so without its text only the overlay is shown.
        let stand_in = (merge == Merge::Add && request.stable.brief.is_none()).then(|| &*NO_TEXT);
        Ok(request.core.as_ref().or(stand_in).map(|system| {
            let fixed = self.clients().fixed_blocks(client, system.as_str());
            CallerPrompt::cut(system, merge, &fixed)
        }))
    }

    /// The part of a client's system text that decides the stable half.
    pub(crate) fn stable_text<'a>(
        &self,
        client: &ClientProfile,
        system: &'a SystemText,
    ) -> Cow<'a, str> {
        let fixed = self.clients().fixed_blocks(Some(client), system.as_str());
        CallerPrompt::cut(system, client.merge, &fixed).stable.text
    }

    /// How many bytes at the start of a client's system text pass untouched.
    pub(crate) fn fixed_length(&self, client: &ClientProfile, system: &SystemText) -> usize {
        let fixed = self.clients().fixed_blocks(Some(client), system.as_str());
        CallerPrompt::cut(system, client.merge, &fixed).fixed.len()
    }

    fn memoised(
        &self,
        inputs: &StableInputs,
        core: Option<&StableText<'_>>,
    ) -> Option<Arc<StableHalf>> {
        self.shared.stable_halves.get(&Lookup(self.plugins.id, inputs, core))
    }

    /// Finds or builds the stable half. The arguments are its key, so it can depend on nothing else.
    fn stable_half(
        &self,
        inputs: &StableInputs,
        core: Option<&StableText<'_>>,
    ) -> Result<Arc<StableHalf>> {
        if let Some(stable) = self.memoised(inputs, core) {
            for applied in &stable.applied {
                self.report_memo_hit(&applied.active.plugin);
            }
            return Ok(stable);
        }
        let stable = StableHalf::build(self, inputs, core)?;
        let key = (self.plugins.id, inputs.clone(), core.cloned().map(StableText::into_owned));
        Ok(self.shared.stable_halves.insert(key, stable))
    }

    fn add_turn(
        &self,
        stable: Arc<StableHalf>,
        caller: Option<&CallerPrompt<'_>>,
        turn: &Turn,
    ) -> Result<Prompt> {
        let mut turn_diagnostics = Vec::new();
        if turn.context.is_some() && !stable.takes_context && stable.mode != Mode::None {
            let message = "`turn.context` is not used: this prompt has no section for it";
            turn_diagnostics.push(Diagnostic::warning(Code::CORE_FACTS_UNUSED, message));
        }
        let mut added = Vec::new();
        if stable.is_turn_aware() {
            let thinking = stable.hints.winning_thinking();
            for applied in &stable.applied {
                added.push(self.call_turn(applied, turn, thinking, &mut turn_diagnostics)?);
            }
        }
        let contributors = || {
            let applied = stable.applied.iter().enumerate();
            applied.map(|(index, it)| (&it.contributor, added.get(index).and_then(Option::as_ref)))
        };

        let mut suffixes = suffixes(contributors());
        let mut dynamic = match caller {
            Some(caller) => {
                ending(&stable, caller).drop_standing(&mut suffixes);
                turn_diagnostics.extend(caller.quoted_marker.map(|line| {
                    let message = format!("the cache-boundary marker on line {line} of the caller's prompt is treated as ordinary text");
                    Diagnostic::info(Code::MARKER_QUOTED, message)
                }));
                caller_half(caller.dynamic)
            }
            None => {
                // Enough for most turns, and small enough for the allocator's quickest path.
                let mut half = Half::with_capacity(1000);
                let values = TurnValues::new(turn, &stable.values, stable.shows_notice(turn));
                self.shared.core.write_dynamic(&mut half, stable.mode, &stable.values, &values);
                turn_diagnostics.extend(half.make_markers_inert());
                half
            }
        };
        for suffix in suffixes {
            dynamic.push(Part::DynamicSuffix.as_str(), suffix.source(), suffix.text);
        }
        let has_hints = added.iter().flatten().any(|turn| !turn.hints().is_empty());
        let turn_hints = has_hints.then(|| Hints::of(contributors()));
        let layout = caller.map(|it| CallerLayout::new(it, &stable.merged)).unwrap_or_default();
        Ok(Prompt { stable, dynamic, layout, turn_hints, turn_diagnostics })
    }

    /// Fails unless each required plugin is in use, and has not failed for this prompt.
    fn enforce_required(&self, prompt: &Prompt) -> Result<()> {
        for name in self.required_plugins() {
            let about_it = |found: &&Diagnostic| {
                found.severity == Severity::Error && found.plugin.as_ref() == Some(name)
            };
            // The first report is of the file in use. Another file of that name may be broken.
            let outcome = match prompt.plugins().iter().find(|report| report.name() == name) {
                None => "is not loaded".into(),
                Some(report) if report.status() == Status::Failed => "failed".into(),
                Some(_) if prompt.turn_diagnostics.iter().any(|it| about_it(&it)) => {
                    "failed".into()
                }
                Some(_) if self.active_plugins().any(|it| it.plugin.name() == name) => continue,
                Some(report) => format!("is not in use: {}", report.reason().unwrap_or_default()),
            };
            let message = format!("the required plugin {name} {outcome}");
            let causes = prompt.diagnostics().filter(about_it).cloned().collect();
            return Err(Error::new(Code::REQUIRED_PLUGIN_FAILED, message).with_causes(causes));
        }
        Ok(())
    }

    /// Why a request must not go on without being rendered, if it must not.
    pub(crate) fn why_overlay_is_needed(&self) -> Option<String> {
        let required = self.required_plugins().first().map(|name| format!("{name} is required"));
        required.or_else(|| self.shared.strict.then(|| "the server is strict".into()))
    }

    /// Fails if the host is strict, and any of `diagnostics` is a warning or an error.
    pub(crate) fn enforce_strict<'a>(
        &self,
        diagnostics: impl Iterator<Item = &'a Diagnostic>,
    ) -> Result<()> {
        if !self.shared.strict {
            return Ok(());
        }
        let problems: Vec<Diagnostic> =
            diagnostics.filter(|found| found.is_problem()).cloned().collect();
        if problems.is_empty() {
            return Ok(());
        }
        let message =
            format!("strict mode fails because of {}", counted(problems.len(), "problem"));
        Err(Error::new(Code::STRICT_FAILURE, message).with_causes(problems))
    }

    /// The id and text of each section that a plugin can replace, as `prompt` would have it with no
    /// plugin. A caller's own prompt has none.
    pub(crate) fn overridable_sections(&self, prompt: &Prompt) -> Vec<(&'static str, String)> {
        let stable = &prompt.stable;
        if stable.caller.is_some() {
            return Vec::new();
        }
        let slots = self.shared.core.stable_slots(stable.mode, &stable.values, &[]).into_iter();
        slots
            .filter(|slot| Part::SECTIONS.iter().any(|(part, _)| part.as_str() == slot.id))
            .map(|slot| (slot.id, slot.text.into_owned()))
            .collect()
    }
}

fn ending<'a>(stable: &'a StableHalf, caller: &CallerPrompt<'a>) -> Ending<'a> {
    let has_dynamic = !caller.dynamic.trim().is_empty();
    Ending {
        system: if has_dynamic { caller.dynamic } else { stable.merged.text() },
        tail: caller.tail,
        was_merged: stable.caller.as_ref().is_some_and(|it| it.was_merged),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::request::Tool;
    use crate::engine::sandbox::fail_next_start;

    fn host_in(dir: &tempfile::TempDir) -> Host {
        Host::builder().plugin_dir(dir.path()).cache_dir(dir.path().join("cache")).build().unwrap()
    }

    #[test]
    fn a_render_parses_only_the_plugins_of_its_model() {
        let builder = Host::builder().isolated(true);
        for (builder, model, expected) in [
            (builder.clone(), "qwen3.5-4b", None),
            (builder.clone().enable("*-overlay"), "llama-3", None),
            (builder.enable("*-overlay"), "qwen3.5-4b", Some("qwen-overlay")),
        ] {
            let host = builder.build().unwrap();
            host.render(&Request::new(model)).unwrap();
            let plugins = host.plugin_set().entries.iter().filter_map(|entry| entry.plugin());
            let parsed = plugins.filter(|it| it.is_parsed()).map(|it| it.name());
            assert_eq!(Vec::from_iter(parsed), Vec::from_iter(expected), "{model}");
        }
    }

    #[test]
    fn only_what_decides_the_stable_half_makes_the_memo_miss() {
        let dir = tempfile::tempdir().unwrap();
        let host = host_in(&dir);
        let core = |above: &str, below: &str| {
            Request::new("x").core(format!("{above}\n<!-- OPENCLAW_CACHE_BOUNDARY -->\n{below}"))
        };
        let tools = |names: [&str; 2]| names.map(Tool::new);
        let first = host.render(&core("Help.", "09:00").tools(tools(["a", "b"]))).unwrap();
        let is_hit = |request: Request| {
            let prompt = host.render(&request).unwrap();
            assert!(prompt.text().ends_with("-->\nNoon"));
            Arc::ptr_eq(&prompt.stable, &first.stable)
        };
        assert!(is_hit(
            core("Help.", "Noon").tools(tools(["b", "a"])).cache_key("k").channel("cli")
        ));
        assert!(!is_hit(core("Help!", "Noon").tools(tools(["a", "b"]))));
        assert!(!is_hit(core("Help.", "Noon").tools(tools(["a", "c"]))));
    }

    #[test]
    fn a_fixed_block_does_not_make_the_memo_miss_but_the_client_does() {
        let dir = tempfile::tempdir().unwrap();
        let host = host_in(&dir);
        let core = |nonce: &str| format!("x-anthropic-billing-header: {nonce}\n\nHelp.");
        let render = |nonce, client| {
            host.render(&Request::new("x").core(core(nonce)).client(client)).unwrap()
        };
        for client in ["claude-code", "other"] {
            let (first, second) = (render("1", client), render("longer", client));
            assert!(Arc::ptr_eq(&first.stable, &second.stable));
            assert_eq!(second.stable(), core("longer"));
            assert_ne!(first.stable_fingerprint(), second.stable_fingerprint());
            assert!(!Arc::ptr_eq(&first.stable, &render("1", "pi").stable));
        }
    }

    #[test]
    fn a_new_system_text_runs_no_code_once_the_contributions_are_memoised() {
        let dir = tempfile::tempdir().unwrap();
        let host = host_in(&dir);
        let request = |text: &str| Request::new("gpt-5.4").core(text);
        assert!(!host.renders_without_code(&request("One.")));
        host.render(&request("One.")).unwrap();
        assert!(host.renders_without_code(&request("Two.")));
        assert!(!host.renders_without_code(&request("Two.").tools([Tool::new("a")])));
        assert!(!host.renders_without_code(&request(&"Two. ".repeat(60_000))));

        let turn_aware = |text: &str| Request::new("mimo-v2-pro").core(text);
        host.render(&turn_aware("One.")).unwrap();
        assert!(["One.", "Two."].iter().all(|text| !host.renders_without_code(&turn_aware(text))));
    }

    #[test]
    fn a_first_compile_that_meets_a_fault_of_the_machine_is_tried_again() {
        let dir = tempfile::tempdir().unwrap();
        let (host, request) = (host_in(&dir), Request::new("mimo-v2-pro"));
        fail_next_start();
        assert_eq!(host.render(&request).unwrap_err().code(), Code::HOST_FAULT);
        let prompt = host.render(&request).unwrap();
        assert!(prompt.applied_plugins().any(|plugin| plugin.name() == "mimo-overlay"));
        assert!(!prompt.diagnostics().any(Diagnostic::is_problem));
    }
}
