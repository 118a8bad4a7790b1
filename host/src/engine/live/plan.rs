//! Decides what a reload does, from the files as read, what is serving, and the verdicts so far.
//!
//! Nothing here reads a file, compiles a plugin or looks at a clock. A bad file must not harm a host
//! that was doing well without it, so the last good version takes the place of one that fails.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use crate::base::diagnostic::{Code, Diagnostic, Error, Result};
use crate::engine::config::Config;
use crate::engine::config::variants::DEFAULT_VARIANT;
use crate::engine::host::plugin_failure;
use crate::engine::plugin::{
    ActivePlugin, Candidate, Exclusion, Origin, Plugin, PluginId, PluginSet,
};
use crate::engine::sandbox::Verdict;
use crate::engine::trust::Trust;

/// The configuration, the lock and the plugin files, as one load read them.
pub(super) struct Files {
    pub config: Config,
    pub trust: Trust,
    pub plugin_dirs: Vec<PathBuf>,
    /// Every plugin file, with those that `trust` refuses barred.
    pub plugins: Vec<Candidate>,
    /// Paths of serving plugins where there is still a file, but one that is no plugin.
    pub no_longer_plugins: Vec<PathBuf>,
}

/// The plugins of the generation that is serving. The default is for the first load.
#[derive(Default)]
pub(super) struct Serving {
    /// Each file in use once, with those of the default variant first.
    pub files: Vec<Candidate>,
    /// The names of all directory plugins, in use or not.
    pub names: HashSet<String>,
    pub is_strict: bool,
}

/// A plugin that has been compiled, and whether that and its cases succeeded.
pub(super) type Vetted = (Arc<Plugin>, Verdict<()>);
pub(super) type Verdicts = HashMap<PluginId, Vetted>;

/// The plugin files of the next generation.
pub(super) struct Plan {
    /// The files to build a host from. Each that will be in use has passed its cases.
    pub candidates: Vec<Candidate>,
    /// Plugins that need a verdict, each before any file that is wanted only in its place.
    pub to_compile: Vec<Arc<Plugin>>,
    /// Why files were held back, and what serves in their place.
    pub problems: Vec<Diagnostic>,
}

/// Plans the next generation. A plugin with no verdict is held back as compiling, so the plan can be
/// served as it is, or be made again once there are more verdicts.
pub(super) fn plan(files: &Files, serving: &Serving, verdicts: &Verdicts) -> Plan {
    let inputs = Inputs { files, serving, verdicts };
    let mut plan =
        Plan { candidates: files.plugins.clone(), to_compile: Vec::new(), problems: Vec::new() };
    let mut last_good: Vec<Candidate> =
        serving.files.iter().filter_map(|file| inputs.still_allowed(file, &files.trust)).collect();
    for file in &last_good {
        plan.hold_back_twins_of(file);
    }
    // When a winner is barred, the next file of its name wins, and needs a verdict too.
    loop {
        last_good.retain(|file| !plan.fall_back_on(file, files));
        if plan.apply_verdicts(&inputs, &last_good) {
            break;
        }
    }
    files.trust.account_for_pins(&mut plan.candidates);
    if serving.is_strict {
        plan.hold_back_failures(serving);
    }
    plan
}

struct Inputs<'a> {
    files: &'a Files,
    serving: &'a Serving,
    verdicts: &'a Verdicts,
}

impl Inputs<'_> {
    /// A serving directory plugin as a candidate, if today's directories and `trust` allow it.
    fn still_allowed(&self, old: &Candidate, trust: &Trust) -> Option<Candidate> {
        let (Origin::File(path), Ok(plugin)) = (&old.origin, &old.plugin) else {
            return None;
        };
        let plugin = match self.verdicts.get(&plugin.id()) {
            Some((compiled, _)) => Arc::clone(compiled),
            None => Arc::new(plugin.uncompiled()),
        };
        let mut file = Candidate { plugin: Ok(plugin), ..old.clone() };
        trust.judge(&mut file);
        let is_in_a_dir = self.files.plugin_dirs.iter().any(|dir| path.parent() == Some(dir));
        (is_in_a_dir && file.failure().is_none()).then_some(file)
    }

    /// The serving file that can go on while `plugin` compiles. The lock has no say, since an upgrade
    /// has moved its pin already. A rollback gets no stand-in, so the later version goes at once.
    fn stand_in_for(&self, plugin: &Plugin) -> Option<Candidate> {
        let old = self.serving.files.iter().find(|file| file.name == plugin.name())?;
        let file =
            self.still_allowed(old, &Trust::without_lock(self.files.config.trust.clone()))?;
        let is_rollback = file.usable()?.manifest.version > plugin.manifest.version;
        (old.pinned_for.is_empty() && !is_rollback).then_some(file)
    }

    /// The serving copy of `plugin`. It has no verdict only when the limits have changed, and then
    /// goes on under the old limits until it is ready for the new.
    fn serving_copy(&self, plugin: &Plugin) -> Option<Vetted> {
        let same = self.serving.files.iter().find(|file| file.holds(plugin))?;
        Some((same.plugin.clone().ok()?, Ok(())))
    }
}

impl Plan {
    /// Gives each winner of its name its compiled code, and bars those that failed or have no
    /// verdict. Says whether all of them passed.
    fn apply_verdicts(&mut self, inputs: &Inputs<'_>, last_good: &[Candidate]) -> bool {
        let mut barred_names = HashSet::new();
        for (variant, set) in PluginSet::of_each_variant(&self.candidates, &inputs.files.config) {
            for winner in set.active() {
                let plugin = &winner.plugin;
                // This name's winners are out of date, and are chosen again in the next pass.
                if barred_names.contains(plugin.name()) {
                    continue;
                }
                let known = inputs.verdicts.get(&plugin.id()).cloned();
                if known.is_none() && self.to_compile.iter().all(|it| it.id() != plugin.id()) {
                    self.to_compile.push(Arc::clone(plugin));
                }
                let Some((compiled, mut verdict)) = known.or_else(|| inputs.serving_copy(plugin))
                else {
                    self.hold_back_compiling(winner, inputs.stand_in_for(plugin));
                    barred_names.insert(plugin.name().to_owned());
                    continue;
                };
                if variant == DEFAULT_VARIANT {
                    verdict = verdict.and_then(|()| check_upgrade(winner, last_good));
                }
                for file in self.candidates.iter_mut().filter(|file| file.holds(plugin)) {
                    file.plugin = Ok(Arc::clone(&compiled));
                    if let Err(error) = &verdict {
                        file.barred = Some(Exclusion::Failed(error.clone().at(&file.origin)));
                        barred_names.insert(plugin.name().to_owned());
                    }
                }
            }
        }
        barred_names.is_empty()
    }

    /// Puts `last_good` in the place of a successor that failed, and says whether it did.
    fn fall_back_on(&mut self, last_good: &Candidate, files: &Files) -> bool {
        let (Origin::File(path), Ok(plugin)) = (&last_good.origin, &last_good.plugin) else {
            return false;
        };
        let rivals = || self.candidates.iter().filter(|it| it.is_file_of(&last_good.name));
        let in_its_place = self.candidates.iter().find(|it| it.origin == last_good.origin);
        let failure = match in_its_place {
            Some(successor) => successor.failure().cloned(),
            // A Markdown plugin that is cut before its front matter ends looks like a README.
            None if files.no_longer_plugins.contains(path) => {
                Some(Error::new(Code::NOT_A_PLUGIN, "has lost its front matter").at(path.display()))
            }
            None if rivals().any(|file| file.usable().is_some()) => None,
            None => rivals().find_map(Candidate::failure).cloned(),
        };
        let Some(failure) = failure else {
            return false;
        };
        self.candidates.retain(|it| it.failure() != Some(&failure));
        self.candidates.push(last_good.clone());
        self.report_kept(plugin, failure);
        true
    }

    /// Two files of one version fail their name, which must not cost the one that is serving.
    fn hold_back_twins_of(&mut self, last_good: &Candidate) {
        let Ok(serving) = &last_good.plugin else {
            return;
        };
        let has_same_bytes = |file: &Candidate| {
            let plugin = file.usable().filter(|_| file.is_file_of(serving.name()))?;
            let order = plugin.manifest.version.cmp_precedence(&serving.manifest.version);
            order.is_eq().then(|| plugin.sha256() == serving.sha256())
        };
        if !self.candidates.iter().any(|file| has_same_bytes(file) == Some(true)) {
            return;
        }
        let twins = self.candidates.extract_if(.., |file| has_same_bytes(file) == Some(false));
        for twin in twins.collect::<Vec<_>>() {
            let message = format!("has the version of {}, with different bytes", last_good.origin);
            self.report_kept(serving, Error::new(Code::DUPLICATE_PLUGIN, message).at(twin.origin));
        }
    }

    /// Bars `winner` until it has a verdict, and lets `stand_in` serve meanwhile.
    fn hold_back_compiling(&mut self, winner: &ActivePlugin, stand_in: Option<Candidate>) {
        let (plugin, name) = (&winner.plugin, winner.plugin.name());
        let message = format!("{name} {} is being compiled", plugin.manifest.version);
        let exclusion = match winner.config.required && stand_in.is_none() {
            true => Exclusion::Failed(Error::new(Code::PLUGIN_COMPILING, &message)),
            false => Exclusion::Skipped(message.clone()),
        };
        for file in self.candidates.iter_mut().filter(|file| file.holds(plugin)) {
            (file.barred, file.pinned_for) = (Some(exclusion.clone()), Vec::new());
        }
        let mut report = message;
        if let Some(file) = stand_in
            && let Ok(kept) = &file.plugin
        {
            report += &format!("; {}, the last good version, keeps serving", kept.manifest.version);
            self.candidates.retain(|it| !it.plugin.as_ref().is_ok_and(|it| it.id() == kept.id()));
            self.candidates.push(file);
        }
        self.problems.push(Diagnostic::info(Code::PLUGIN_COMPILING, report).about(name));
    }

    /// Leaves out failed files, since on a strict host one of them fails every render. That is right
    /// only for a file whose failure takes away a directory plugin that `serving` has.
    fn hold_back_failures(&mut self, serving: &Serving) {
        let usable = self.candidates.iter().filter(|it| it.usable().is_some());
        let supplied: HashSet<String> =
            usable.filter(|it| it.origin.is_file()).map(|it| it.name.clone()).collect();
        self.candidates.retain(|file| {
            let is_a_loss = serving.names.contains(&file.name) && !supplied.contains(&file.name);
            let held = file.failure().filter(|_| !is_a_loss);
            self.problems.extend(held.map(|error| plugin_failure(&file.name, error.clone())));
            held.is_none()
        });
    }

    fn report_kept(&mut self, plugin: &Plugin, cause: Error) {
        let (name, version) = (plugin.name(), &plugin.manifest.version);
        let message = format!("{name} {version}, the last good version, keeps serving");
        let kept = Diagnostic::warning(Code::LAST_GOOD_KEPT, message);
        self.problems.extend([cause.into(), kept].map(|found| found.about(name)));
    }
}

/// An upgrade must not lose a plugin by dropping a setting that the operator uses.
fn check_upgrade(winner: &ActivePlugin, last_good: &[Candidate]) -> Result<()> {
    let mut earlier = last_good.iter().flat_map(|file| &file.plugin);
    let took_them = earlier.any(|old| {
        old.name() == winner.plugin.name()
            && old.manifest.settings_with(&winner.config.settings).is_ok()
    });
    match winner.settings() {
        Err(error) if took_them => Err(error.clone()),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A Markdown plugin from a label such as `a@2`, in the file `a@2.md`.
    fn file(label: &str) -> Candidate {
        let (name, major) = label.trim_end_matches('+').split_once('@').unwrap();
        Candidate::markdown(name, &format!("{major}.0.0"), label)
    }

    fn label(plugin: &Plugin) -> String {
        String::from_utf8_lossy(plugin.bytes()).lines().last().unwrap().into()
    }

    fn files(labels: &[&str], config: &str) -> Files {
        Files {
            config: Config::parse(config, "".as_ref(), &Default::default()).unwrap(),
            trust: Trust::without_lock(Default::default()),
            plugin_dirs: vec![PathBuf::new()],
            plugins: labels.iter().map(|label| file(label)).collect(),
            no_longer_plugins: Vec::new(),
        }
    }

    fn serving(labels: &[&str]) -> Serving {
        let files: Vec<_> = labels.iter().map(|label| file(label)).collect();
        let names = files.iter().map(|file| file.name.clone()).collect();
        Serving { files, names, is_strict: false }
    }

    fn verdicts(passed: &[&str], failed: &[&str]) -> Verdicts {
        let vetted = passed.iter().chain(failed).map(|label| {
            let plugin = file(label).plugin.unwrap();
            let failure = Error::new(Code::CASE_FAILED, "a case failed");
            (plugin.id(), (plugin, if passed.contains(label) { Ok(()) } else { Err(failure) }))
        });
        vetted.collect()
    }

    /// The plan's plugins in use, those to compile, and the codes of its problems.
    fn outline(files: &Files, serving: &Serving, verdicts: &Verdicts) -> [String; 3] {
        let plan = plan(files, serving, verdicts);
        let set = PluginSet::select(plan.candidates, &files.config.plugins);
        let lists: [Vec<String>; 3] = [
            set.active().map(|active| label(&active.plugin)).collect(),
            plan.to_compile.iter().map(|plugin| label(plugin)).collect(),
            plan.problems.iter().map(|found| found.code.to_string()).collect(),
        ];
        lists.map(|list| list.join(" "))
    }

    #[test]
    fn an_upgrade_waits_for_its_verdict_and_holds_up_no_other_change() {
        let (files, serving) = (files(&["a@2", "c@1"], ""), serving(&["a@1", "b@1"]));
        let with = |passed, failed| outline(&files, &serving, &verdicts(passed, failed));
        assert_eq!(with(&["a@1", "c@1"], &[]), ["a@1 c@1", "a@2", "plugin-compiling"]);
        assert_eq!(with(&["a@1", "c@1", "a@2"], &[]), ["a@2 c@1", "", ""]);
        assert_eq!(with(&["a@1", "c@1"], &["a@2"]), ["a@1 c@1", "", "case-failed last-good-kept"]);
    }

    #[test]
    fn a_shadowed_file_is_wanted_only_while_the_winner_cannot_serve() {
        let files = files(&["a@1", "a@2"], "");
        let with = |passed, failed| outline(&files, &Serving::default(), &verdicts(passed, failed));
        assert_eq!(with(&[], &[])[..2], ["", "a@2 a@1"]);
        assert_eq!(with(&["a@2"], &[]), ["a@2", "", ""]);
        assert_eq!(with(&["a@1"], &["a@2"]), ["a@1", "", ""]);
    }

    #[test]
    fn a_rollback_withdraws_the_serving_version_before_the_earlier_one_is_ready() {
        let planned = outline(&files(&["a@1"], ""), &serving(&["a@2"]), &verdicts(&["a@2"], &[]));
        assert_eq!(planned, ["", "a@1", "plugin-compiling"]);
    }

    #[test]
    fn a_required_plugin_that_is_compiling_counts_as_failed() {
        let files = files(&["a@1", "b@1"], "plugins.a.required = true");
        let planned = plan(&files, &Serving::default(), &Verdicts::new());
        let failures = planned.candidates.iter().map(|file| file.failure().map(Error::code));
        assert_eq!(Vec::from_iter(failures), [Some(Code::PLUGIN_COMPILING), None]);
    }

    #[test]
    fn under_new_limits_a_plugin_goes_on_with_its_old_code_while_it_is_compiled_again() {
        let (files, serving) = (files(&["a@1"], ""), serving(&["a@1"]));
        let planned = plan(&files, &serving, &Verdicts::new());
        let code = |file: &Candidate| Arc::as_ptr(file.usable().unwrap());
        assert_eq!(code(&planned.candidates[0]), code(&serving.files[0]));
        assert_eq!(
            Vec::from_iter(planned.to_compile.iter().map(Arc::as_ptr)),
            [code(&files.plugins[0])]
        );
    }

    #[test]
    fn a_twin_or_a_file_that_is_cut_short_does_not_cost_the_serving_version() {
        let (serving, known) = (serving(&["a@1"]), verdicts(&["a@1"], &[]));
        let twins = files(&["a@1", "a@1+"], "");
        assert_eq!(
            outline(&twins, &serving, &known),
            ["a@1", "", "duplicate-plugin last-good-kept"]
        );
        let cut = Files { no_longer_plugins: vec!["a@1.md".into()], ..files(&[], "") };
        assert_eq!(outline(&cut, &serving, &known), ["a@1", "", "not-a-plugin last-good-kept"]);
    }

    #[test]
    fn no_version_is_kept_from_a_directory_that_is_no_longer_configured() {
        let files = Files { plugin_dirs: vec!["other".into()], ..files(&["a@2"], "") };
        let planned = outline(&files, &serving(&["a@1"]), &verdicts(&["a@1"], &["a@2"]));
        assert_eq!(planned, ["", "", ""]);
    }

    #[test]
    fn a_strict_host_never_sees_a_new_file_that_failed() {
        let (files, known) = (files(&["a@1"], ""), verdicts(&[], &["a@1"]));
        let planned = |is_strict| {
            let plan = plan(&files, &Serving { is_strict, ..Serving::default() }, &known);
            (plan.candidates.len(), plan.problems.len())
        };
        assert_eq!([planned(false), planned(true)], [(1, 0), (0, 1)]);
    }

    #[test]
    fn each_variant_has_its_version_compiled() {
        let files = files(&["a@1", "a@2"], "variants.old.versions.a = \"1.0.0\"");
        let planned = outline(&files, &Serving::default(), &verdicts(&["a@2"], &[]));
        assert_eq!(planned, ["a@2", "a@1", "plugin-compiling"]);
    }
}
