//! A digest of the metadata of every file that a host is built from, links followed.

use std::collections::{BTreeSet, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use crate::base::files::Folder;
use crate::engine::config::Config;
use crate::engine::host::{HostBuilder, plugin_dirs};
use crate::engine::plugin::has_extension;

/// No less than the search for skills goes.
const DEEPEST: usize = 33;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Stamp(u64);

#[derive(Default)]
struct Survey {
    hasher: DefaultHasher,
    /// Canonical paths, so that a loop of links is walked once.
    seen: HashSet<PathBuf>,
}

impl Stamp {
    pub fn take(builder: &HostBuilder) -> Self {
        let mut survey = Survey::default();
        builder.config_file.iter().chain(&builder.openclaw_file).for_each(|file| survey.file(file));
        survey.file(&builder.lock_file());
        if let Ok(config) = builder.load_config() {
            survey.named_by(&config);
        }
        Self(survey.hasher.finish())
    }
}

impl Survey {
    fn named_by(&mut self, config: &Config) {
        let open = |path: &Path| Folder::open(path, &config.allow_links).ok();
        config.sections.replace.values().for_each(|file| self.file(&file.path));
        for path in plugin_dirs(config) {
            self.files_in(open(&path).as_ref(), &["wasm", "md", "minisig"]);
            // Its links are made only after a swap, and the files are read without them.
            self.files_in(open(&path.join("..data")).as_ref(), &["wasm", "md", "minisig"]);
        }

        let agents = || config.agents.values();
        let workspaces = agents().flat_map(|agent| &agent.workspace).chain(&config.workspace);
        for path in workspaces.map(|location| &location.path).collect::<BTreeSet<_>>() {
            let workspace = open(path);
            let names = self.files_in(workspace.as_ref(), &["md"]);
            for name in names.iter().filter(|name| name.eq_ignore_ascii_case("skills")) {
                self.skills(workspace.as_ref().and_then(|it| it.subfolder(name).ok()), 0);
            }
        }
        for skills in agents().map(|agent| &agent.skills).chain([&config.skills]) {
            skills.dirs.iter().flatten().for_each(|dir| self.skills(open(&dir.path), 0));
        }
    }

    /// Returns the names of all of the folder's entries.
    fn files_in(&mut self, folder: Option<&Folder>, extensions: &[&str]) -> Vec<String> {
        let entries = folder.and_then(|folder| Some((folder.path(), folder.entries().ok()?)));
        entries.is_some().hash(&mut self.hasher);
        let Some((path, entries)) = entries else {
            return Vec::new();
        };
        for (name, _) in &entries {
            let file = path.join(name);
            let hidden = name.as_encoded_bytes().starts_with(b".");
            if !hidden && extensions.iter().any(|extension| has_extension(&file, extension)) {
                self.file(&file);
            }
        }
        entries.into_iter().filter_map(|(name, _)| name.into_string().ok()).collect()
    }

    fn skills(&mut self, folder: Option<Folder>, depth: usize) {
        let entries = folder.as_ref().and_then(|folder| folder.entries().ok());
        entries.is_some().hash(&mut self.hasher);
        let Some((folder, entries)) = folder.zip(entries) else {
            return;
        };
        if depth > DEEPEST || folder.path().canonicalize().is_ok_and(|it| !self.seen.insert(it)) {
            return;
        }
        for (name, kind) in entries {
            let passed_by = name.as_encoded_bytes().starts_with(b".") || name == "node_modules";
            if name.eq_ignore_ascii_case("SKILL.md") {
                self.file(&folder.path().join(name));
            } else if !passed_by && !kind.is_file() {
                self.skills(folder.subfolder(name).ok(), depth + 1);
            }
        }
    }

    fn file(&mut self, path: &Path) {
        let hasher = &mut self.hasher;
        path.hash(hasher);
        // A dangling link is not a missing file.
        let Ok(found) = path.metadata().or_else(|_| path.symlink_metadata()) else {
            return;
        };
        (found.len(), found.modified().ok()).hash(hasher);
        // These move even when a copy keeps the size and the time, or only permissions change.
        #[cfg(unix)]
        {
            use std::os::unix::fs::MetadataExt;
            (found.dev(), found.ino(), found.ctime(), found.ctime_nsec()).hash(hasher);
        }
    }
}
