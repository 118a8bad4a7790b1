//! Finds `SKILL.md` files, and settles which one stands for each name.

mod front_matter;
mod listing;

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsStr;
use std::path::PathBuf;

use super::hidden::hidden_text_warning;
use super::{find_ignoring_case, read_text};
use crate::base::diagnostic::{Code, Diagnostic, Error, Result};
use crate::base::files::{Folder, Location, ReadLog};
use crate::base::text::printable;
use crate::engine::config::openclaw::SkillRules;
use front_matter::FrontMatter;
pub(crate) use listing::SkillBudget;
pub use listing::{SkillReport, SkillStatus};

/// Deep enough for any grouping, and a bound on open folders.
const MAX_DEPTH: usize = 32;
const SKILLS: &str = "skills";

struct Skill {
    front: FrontMatter,
    /// Inside the workspace, or under an extra folder as that was written.
    location: String,
    /// Of its folder of skills, from 0. The highest is dropped first.
    rank: usize,
    /// Why the agent may not use it.
    objection: Option<&'static str>,
}

/// A place to look in.
pub(super) enum Source<'a> {
    /// Its skills are in `skills`, and in the folder `more`.
    Workspace { folder: Folder, more: Option<&'static str> },
    /// With `has_free_links`, a link to a folder is followed wherever it leads.
    Extra { folder: Folder, written: &'a str, has_free_links: bool },
}

#[derive(Default)]
pub(crate) struct Skills {
    by_name: BTreeMap<String, Skill>,
    /// Those that are invalid or shadowed, whatever the request.
    rejected: Vec<SkillReport>,
    diagnostics: Vec<Diagnostic>,
}

struct Search<'a> {
    found: Skills,
    /// Canonical paths, so that a loop of links is walked once.
    seen: HashSet<PathBuf>,
    file_bytes: usize,
    rules: Option<&'a SkillRules>,
    /// Folders that any link may lead into.
    links: &'a [Location],
    log: &'a ReadLog,
    /// These two are of the folder of skills that is being walked.
    rank: usize,
    has_free_links: bool,
    enters_hidden: bool,
}

impl Skills {
    /// For one name the earlier source wins, then the first path.
    pub(super) fn discover(
        sources: &[Source<'_>],
        rules: Option<&SkillRules>,
        links: &[Location],
        file_bytes: usize,
        log: &ReadLog,
    ) -> Result<Self> {
        let mut search = Search {
            found: Self::default(),
            seen: HashSet::new(),
            file_bytes,
            rules,
            links,
            log,
            rank: 0,
            has_free_links: false,
            enters_hidden: false,
        };
        for source in sources {
            match source {
                Source::Workspace { folder, more } => {
                    let names = folder.names(|name, _| name.eq_ignore_ascii_case(SKILLS))?;
                    let own =
                        find_ignoring_case(folder, &names, SKILLS, &mut search.found.diagnostics);
                    for name in own.into_iter().chain(*more) {
                        let walked =
                            folder.subfolder(name).and_then(|it| search.walk_top(&it, name));
                        if let Err(error) = walked {
                            search.found.reject(name, error);
                        }
                        search.rank += 1;
                    }
                }
                Source::Extra { folder, written, has_free_links } => {
                    search.has_free_links = *has_free_links;
                    // An installer's folder is looked in without being named.
                    if search.walk_top(folder, written)? && !has_free_links {
                        folder.pass_over("skill", "a skill is a directory with a SKILL.md");
                    }
                    search.rank += 1;
                }
            }
        }
        Ok(search.found)
    }

    fn count(&self) -> usize {
        self.by_name.len() + self.rejected.len()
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

impl Search<'_> {
    /// Walks a folder of skills, and says whether it is new and has none, not even a hidden one.
    fn walk_top(&mut self, folder: &Folder, location: &str) -> Result<bool> {
        let is_new = folder.real_path().is_none_or(|it| !self.seen.contains(&it));
        let before = self.found.count();
        self.walk(folder, location, 0)?;
        if !is_new || self.found.count() > before {
            return Ok(false);
        }
        let (found, seen) = (Skills::default(), HashSet::new());
        let mut again = Search { found, seen, enters_hidden: true, ..*self };
        again.walk(folder, location, 0)?;
        let mut places = again.found.by_name.into_values().map(|skill| skill.location);
        let Some(hidden) = places.find(|place| place.trim_start_matches(location).contains("/."))
        else {
            return Ok(true);
        };
        let message = format!(
            "{location}: its skills are all in hidden directories, which are passed over, such as {hidden}"
        );
        let note = Diagnostic::info(Code::PASSED_OVER, printable(&message, 600));
        self.found
            .diagnostics
            .push(note.with_hint("to use them, name the hidden directory in `skills.dirs`"));
        Ok(false)
    }

    fn walk(&mut self, folder: &Folder, location: &str, depth: usize) -> Result<()> {
        if depth > MAX_DEPTH {
            let message = format!("{location}: is more than {MAX_DEPTH} directories deep");
            return Err(
                Error::new(Code::SKILL_INVALID, message).with_hint("move its skills higher up")
            );
        }
        // Even a folder that is passed by, so that a reload sees its link lead elsewhere.
        let entries = folder.entries(if self.enters_hidden {
            may_be_or_hold_a_skill
        } else {
            is_searched
        })?;
        if folder.real_path().is_some_and(|path| !self.seen.insert(path)) {
            return Ok(());
        }
        let names: Vec<String> =
            entries.iter().map(|(name, _)| name.to_string_lossy().into_owned()).collect();
        let file = find_ignoring_case(folder, &names, "SKILL.md", &mut self.found.diagnostics);
        if let Some(file) = file {
            self.read_skill(folder, file, location);
        }
        // All that a skill's folder holds is its assets. But a stray SKILL.md in `skills` itself
        // hides nothing, nor does one at the top of a repository that has such a folder.
        let own_name = location.rsplit('/').next().unwrap_or(location);
        let is_asset = |name: &str| {
            let is_of_skills = [own_name, name].iter().any(|it| it.eq_ignore_ascii_case(SKILLS));
            file.is_some_and(|file| file == name || depth > 0 || !is_of_skills)
        };
        for ((entry, kind), name) in entries.iter().zip(&names).filter(|(_, name)| !is_asset(name))
        {
            // A broken link may have been a skill.
            if kind.is_dir() || (kind.is_symlink() && !folder.has_file(entry)) {
                let path = folder.path().join(entry);
                let inner = if self.has_free_links && kind.is_symlink() && self.log.is_dir(&path) {
                    Folder::open(&path, self.links, self.log)
                } else {
                    folder.subfolder(entry)
                };
                let location = format!("{location}/{name}");
                if let Err(error) = inner.and_then(|it| self.walk(&it, &location, depth + 1)) {
                    self.found.reject(&location, error);
                }
            }
        }
        Ok(())
    }

    fn read_skill(&mut self, folder: &Folder, file: &str, location: &str) {
        let folder_name = location.rsplit('/').next().unwrap_or(location);
        let location = printable(&format!("{location}/{file}"), 4096);
        let text = read_text(folder, file, self.file_bytes, &mut self.found.diagnostics);
        let front = text.and_then(|text| {
            let front = FrontMatter::parse(&text, folder_name);
            // An escape in quotes, or the folder's name, can hide what the file does not.
            let as_listed = || {
                let FrontMatter { name, description, .. } = front.as_ref().ok()?;
                hidden_text_warning(&location, &format!("{name} {description}"))
            };
            self.found.diagnostics.extend(hidden_text_warning(&location, &text).or_else(as_listed));
            front.map_err(|error| error.at(&location))
        });
        match front {
            Ok(front) => {
                let key = front.key.as_deref();
                let objection = self.rules.and_then(|rules| rules.objection(&front.name, key));
                self.found.add(Skill { front, location, rank: self.rank, objection });
            }
            Err(error) => self.found.reject(&location, error),
        }
    }
}

fn may_be_or_hold_a_skill(name: &OsStr, is_file: bool) -> bool {
    let is_passed_by = name == ".git" || name == "node_modules";
    name.eq_ignore_ascii_case("SKILL.md") || !(is_file || is_passed_by)
}

fn is_searched(name: &OsStr, is_file: bool) -> bool {
    may_be_or_hold_a_skill(name, is_file) && !name.as_encoded_bytes().starts_with(b".")
}

/// The fuzzer's way in: whatever a skill says, its listing fits the budget and keeps its shape.
#[cfg(any(test, fuzzing))]
pub(crate) fn fuzz_skill(text: &str) {
    let Ok(front) = FrontMatter::parse(text, "folder") else {
        return;
    };
    let mut skills = Skills::default();
    skills.add(Skill { front, location: "SKILL.md".into(), rank: 0, objection: None });
    let listed = skills.list(&Default::default(), SkillBudget { chars: 200, count: 1 }).text;
    assert!(listed.chars().count() <= 200 && [0, 8, 10].contains(&listed.matches('<').count()));
}
