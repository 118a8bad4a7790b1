//! Finds `SKILL.md` files, and settles which one stands for each name.

mod front_matter;
mod listing;

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::{find_ignoring_case, read_text};
use crate::base::diagnostic::{Code, Diagnostic, Error, Result};
use crate::base::files::Folder;
use crate::base::text::printable;
use front_matter::FrontMatter;
pub(crate) use listing::SkillBudget;
pub use listing::{SkillReport, SkillStatus};

/// Deep enough for any grouping, and a bound on open folders.
const MAX_DEPTH: usize = 32;

struct Skill {
    front: FrontMatter,
    /// Inside the workspace, or under an extra folder as that was written.
    location: String,
}

#[derive(Default)]
pub(crate) struct Skills {
    by_name: BTreeMap<String, Skill>,
    /// Those that are invalid or shadowed, whatever the request.
    rejected: Vec<SkillReport>,
    diagnostics: Vec<Diagnostic>,
}

struct Search {
    found: Skills,
    /// Canonical paths, so that a loop of links is walked once.
    seen: HashSet<PathBuf>,
    file_bytes: usize,
}

impl Skills {
    /// For one name the workspace wins, then the earlier of `extra`, then the first path.
    pub(super) fn discover(
        workspace: Option<&Folder>,
        extra: &[(Folder, &str)],
        file_bytes: usize,
    ) -> Result<Self> {
        let mut search = Search { found: Self::default(), seen: HashSet::new(), file_bytes };
        if let Some(workspace) = workspace
            && let Some(name) = find_ignoring_case(
                workspace,
                &workspace.names(|name, _| name.eq_ignore_ascii_case("skills"))?,
                "skills",
                &mut search.found.diagnostics,
            )
        {
            search.enter(workspace.subfolder(name), name, 0);
        }
        for (folder, written) in extra {
            search.walk(folder, written.trim_end_matches('/'), 0)?;
        }
        Ok(search.found)
    }

    fn reject(&mut self, location: &str, error: Error) {
        let name = location.rsplit('/').find(|part| !part.eq_ignore_ascii_case("SKILL.md"));
        let report = SkillReport::unlisted(
            name.unwrap_or(location),
            location,
            SkillStatus::Invalid,
            error.to_string(),
        );
        self.rejected.push(report);
        self.diagnostics.push(error.into_warning());
    }

    fn add(&mut self, skill: Skill) {
        let (name, location) = (&skill.front.name, &skill.location);
        if let Some(problem) = &skill.front.metadata_problem {
            let message = format!("{location}: `metadata` cannot be read: {problem}");
            self.diagnostics
                .push(Diagnostic::warning(Code::SKILL_METADATA, printable(&message, 400)));
        }
        let Some(winner) = self.by_name.get(name) else {
            self.by_name.insert(name.clone(), skill);
            return;
        };
        let reason = format!("shadowed by {}", winner.location);
        let message = format!("skill `{name}` at {location} is {reason}");
        self.diagnostics.push(Diagnostic::info(Code::SKILL_SHADOWED, printable(&message, 600)));
        self.rejected.push(SkillReport::unlisted(name, location, SkillStatus::Shadowed, reason));
    }
}

impl Search {
    fn enter(&mut self, folder: Result<Folder>, location: &str, depth: usize) {
        if let Err(error) = folder.and_then(|folder| self.walk(&folder, location, depth)) {
            self.found.reject(location, error);
        }
    }

    fn walk(&mut self, folder: &Folder, location: &str, depth: usize) -> Result<()> {
        if depth > MAX_DEPTH {
            let message = format!("{location}: is more than {MAX_DEPTH} folders deep");
            return Err(
                Error::new(Code::SKILL_INVALID, message).with_hint("move its skills higher up")
            );
        }
        // Even a folder that is passed by, so that a reload sees its link lead elsewhere.
        let entries = folder.entries(may_be_or_hold_a_skill)?;
        if folder.path().canonicalize().is_ok_and(|path| !self.seen.insert(path)) {
            return Ok(());
        }
        let names: Vec<String> =
            entries.iter().map(|(name, _)| name.to_string_lossy().into_owned()).collect();
        let file = find_ignoring_case(folder, &names, "SKILL.md", &mut self.found.diagnostics);
        if let Some(file) = file {
            self.read_skill(folder, file, location);
        }
        for ((entry, kind), name) in entries.iter().zip(&names) {
            if file == Some(name) {
                continue;
            }
            // Links inside a skill are its own assets, unless they hold skills. Elsewhere a
            // broken link may have been one.
            let may_hold_skills = || match file {
                Some(_) => folder.has_file(Path::new(entry).join("SKILL.md")),
                None => !folder.has_file(entry),
            };
            if kind.is_dir() || (kind.is_symlink() && may_hold_skills()) {
                self.enter(folder.subfolder(entry), &format!("{location}/{name}"), depth + 1);
            }
        }
        Ok(())
    }

    fn read_skill(&mut self, folder: &Folder, file: &str, location: &str) {
        let folder_name = location.rsplit('/').next().unwrap_or(location);
        let location = printable(&format!("{location}/{file}"), 4096);
        let text = read_text(folder, file, self.file_bytes, &mut self.found.diagnostics);
        match text.and_then(|text| {
            FrontMatter::parse(&text, folder_name).map_err(|error| error.at(&location))
        }) {
            Ok(front) => self.found.add(Skill { front, location }),
            Err(error) => self.found.reject(&location, error),
        }
    }
}

fn may_be_or_hold_a_skill(name: &OsStr, is_file: bool) -> bool {
    let is_passed_by = name.as_encoded_bytes().starts_with(b".") || name == "node_modules";
    name.eq_ignore_ascii_case("SKILL.md") || !(is_file || is_passed_by)
}

/// The fuzzer's way in: whatever a skill says, its listing fits the budget and keeps its shape.
#[cfg(all(any(test, fuzzing), feature = "server"))]
pub(crate) fn fuzz_skill(text: &str) {
    let Ok(front) = FrontMatter::parse(text, "folder") else {
        return;
    };
    let mut skills = Skills::default();
    skills.add(Skill { front, location: "SKILL.md".into() });
    let listed = skills.list(&Default::default(), SkillBudget { chars: 200, count: 1 }).text;
    assert!(listed.chars().count() <= 200 && [0, 8, 10].contains(&listed.matches('<').count()));
}
