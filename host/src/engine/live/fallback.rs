//! Keeps a bad file from harming a host that was doing well without it.

use std::collections::HashSet;

use crate::base::diagnostic::{Code, Diagnostic, Error};
use crate::base::files::ReadLog;
use crate::engine::host::plugin_failure;
use crate::engine::plugin::{Candidate, Exclusion, Origin, Plugin, PluginSet};

/// The plugin files of the next generation.
pub(super) struct Selection {
    /// Those that will be in use are compiled, and have passed their cases.
    pub candidates: Vec<Candidate>,
    /// Of the files that were left out.
    pub problems: Vec<Diagnostic>,
}

impl Selection {
    /// Puts `last_good` in the place of a successor that failed, if it has one.
    pub fn fall_back_on(&mut self, last_good: &Candidate, log: &ReadLog) -> bool {
        let (Origin::File(path), Ok(plugin)) = (&last_good.origin, &last_good.plugin) else {
            return false;
        };
        let files = || self.candidates.iter().filter(|it| it.is_file_of(&last_good.name));
        let in_its_place = self.candidates.iter().find(|it| it.origin == last_good.origin);
        let failure = match in_its_place {
            Some(successor) => successor.failure().cloned(),
            // A Markdown plugin that is cut before its front matter ends looks like a README.
            None if log.is_file(path) => {
                Some(Error::new(Code::NOT_A_PLUGIN, "has lost its front matter").at(path.display()))
            }
            None if files().any(|file| file.usable().is_some()) => None,
            None => files().find_map(Candidate::failure).cloned(),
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
    pub fn hold_back_twins_of(&mut self, last_good: &Candidate) {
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

    /// Leaves out `plugin` while it is compiled. `serving` is the last good version of its name, if
    /// the keys still allow that.
    pub fn stand_in_for(&mut self, plugin: &Plugin, serving: Option<Candidate>, is_required: bool) {
        let (name, version) = (plugin.name(), &plugin.manifest.version);
        let message = format!("{name} {version} is being compiled");
        // A rollback takes the version that serves away at once.
        let stand_in =
            serving.filter(|it| it.usable().is_some_and(|it| it.manifest.version <= *version));
        let exclusion = match is_required && stand_in.is_none() {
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

    /// For a strict host, in which one failed file fails every render. That is right only when it
    /// takes away a directory plugin that `serving` has.
    pub fn hold_back_failures(&mut self, serving: &PluginSet) {
        let files = serving.entries.iter().map(|entry| &entry.file);
        let had: HashSet<&String> =
            files.filter(|it| it.origin.is_file()).map(|it| &it.name).collect();
        let usable = self.candidates.iter().filter(|it| it.usable().is_some());
        let supplied: HashSet<String> =
            usable.filter(|it| it.origin.is_file()).map(|it| it.name.clone()).collect();
        self.candidates.retain(|file| {
            let is_a_loss = had.contains(&file.name) && !supplied.contains(&file.name);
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
