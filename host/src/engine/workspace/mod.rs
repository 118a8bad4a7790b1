//! The agent's workspace: its files and skills as they were when the host was built.

mod cut;
mod hidden;
mod project_context;
mod skills;

use crate::base::diagnostic::{Code, Diagnostic, Result};
use crate::base::files::{Folder, Location, ReadLog, decode_lossy, line_of_damage};
use crate::base::text::normalize;
use crate::engine::config::{Config, SkillsConfig};
pub(crate) use hidden::hidden_text_warning;
pub(crate) use project_context::{Budget, InjectedFile, ProjectContext};
pub use project_context::{FileReport, FileStatus};
use skills::Source;
#[cfg(any(test, fuzzing))]
pub(crate) use skills::fuzz_skill;
pub(crate) use skills::{SkillBudget, Skills};
pub use skills::{SkillReport, SkillStatus};

pub(crate) const HEARTBEAT: &str = "HEARTBEAT.md";
pub(crate) const SOUL: &str = "SOUL.md";
const USER: &str = "USER.md";
/// Where OpenClaw also looks for a workspace's skills.
const PROJECT_SKILLS: &str = ".agents/skills";

/// In the prompt's order, which is also the order in which they spend the budget. The last is
/// below the boundary, so it cannot take room from the stable half.
const FILE_NAMES: [&str; 8] =
    ["AGENTS.md", SOUL, "IDENTITY.md", USER, "TOOLS.md", "BOOTSTRAP.md", "MEMORY.md", HEARTBEAT];

#[derive(Default)]
pub(crate) struct Workspace {
    /// The path as it was written.
    pub label: Option<String>,
    files: Vec<File>,
    pub skills: Skills,
    /// About its folders, and not one file or skill.
    pub diagnostics: Vec<Diagnostic>,
}

/// One of [`FILE_NAMES`], whether or not it could be read.
#[derive(Clone)]
struct File {
    name: String,
    /// The name as it is spelt on disk.
    path: String,
    text: Result<Text>,
    warnings: Vec<Diagnostic>,
}

#[derive(Clone)]
struct Text {
    normalized: std::sync::Arc<str>,
    chars: usize,
    /// Blank lines that the file opens with, and that `normalized` lacks.
    lines_above: usize,
}

impl Text {
    fn new(raw: &str) -> Self {
        let text = normalize(raw);
        let start = text.chars().next().and_then(|first| raw.find(first)).unwrap_or(0);
        let lines_above = raw[..start].replace("\r\n", "\n").matches(['\r', '\n']).count();
        Self { chars: text.chars().count(), normalized: text.into(), lines_above }
    }
}

impl Workspace {
    pub fn load(
        location: Option<&Location>,
        skills: &SkillsConfig,
        config: &Config,
        log: &ReadLog,
    ) -> Result<Self> {
        let mut diagnostics = Vec::new();
        let mut open = |location: &Location, links: &[Location], role: &str| match Folder::open(
            &location.path,
            links,
            log,
        ) {
            Err(error) if location.is_imported => {
                let error = error
                    .at(format_args!("cannot load OpenClaw's {role}"))
                    .with_hint("correct the path there, or override it in host.toml");
                diagnostics.push(error.into_warning());
                Ok(None)
            }
            opened => {
                opened.map(Some).map_err(|error| error.at(format_args!("cannot load the {role}")))
            }
        };
        let rules = skills.rules.as_ref();
        let targets = rules.map_or(&[][..], |rules| &rules.link_targets);
        let skill_links = [&config.allow_links[..], targets].concat();

        let (mut folder, mut sources, mut has_project_skills) = (None, Vec::new(), false);
        if let Some(location) = location {
            folder = open(location, &config.allow_links, "workspace")?;
            // A second time, since the links of skills may lead where those of files may not.
            if folder.is_some()
                && let Some(folder) = open(location, &skill_links, "workspace")?
            {
                has_project_skills =
                    rules.is_some() && log.is_dir(&location.path.join(PROJECT_SKILLS));
                let more = has_project_skills.then_some(PROJECT_SKILLS);
                sources.push(Source::Workspace { folder, more });
            }
        }
        for location in skills.dirs.iter().flatten() {
            let written = location.written.trim_end_matches('/');
            let has_free_links =
                rules.is_some_and(|rules| rules.installer_dirs.contains(&location.path));
            let folder = open(location, &skill_links, "skills")?;
            sources.extend(folder.map(|folder| Source::Extra { folder, written, has_free_links }));
        }
        let (mut files, limit) = (Vec::new(), config.limits.file_bytes);
        if let Some(folder) = &folder {
            let names = folder.names(|name, _| {
                FILE_NAMES.iter().chain(&["skills"]).any(|ours| name.eq_ignore_ascii_case(ours))
            })?;
            files.extend(FILE_NAMES.map(|name| File::read(folder, &names, name, limit)));
            if names.is_empty() && !has_project_skills {
                let message = format!(
                    "{}: has no AGENTS.md, no other workspace file and no skills",
                    folder.path().display()
                );
                diagnostics.push(Diagnostic::warning(Code::WORKSPACE_EMPTY, message));
            }
        }
        Ok(Self {
            label: location
                .filter(|_| folder.is_some())
                .map(|location| crate::base::text::printable(&location.written, 4096)),
            files,
            diagnostics,
            skills: Skills::discover(&sources, rules, &skill_links, limit, log)?,
        })
    }
}

impl File {
    fn read(folder: &Folder, names: &[String], name: &str, limit: usize) -> Self {
        let mut warnings = Vec::new();
        let path = find_ignoring_case(folder, names, name, &mut warnings).unwrap_or(name);
        let text = read_text(folder, path, limit, &mut warnings).map(|text| {
            warnings
                .extend(hidden_text_warning(&folder.path().join(path).to_string_lossy(), &text));
            Text::new(&text)
        });
        Self { name: name.into(), path: path.into(), text, warnings }
    }
}

/// The entry that is `wanted` in any letter case. The exact spelling wins over others.
fn find_ignoring_case<'a>(
    folder: &Folder,
    names: &'a [String],
    wanted: &str,
    warnings: &mut Vec<Diagnostic>,
) -> Option<&'a str> {
    let alike = || names.iter().filter(|name| name.eq_ignore_ascii_case(wanted));
    let chosen = alike().find(|name| *name == wanted).or_else(|| alike().next())?;
    for other in alike().filter(|name| *name != chosen) {
        let message = format!(
            "{}: both {chosen} and {other} exist, and {other} is ignored",
            folder.path().display()
        );
        warnings.push(Diagnostic::warning(Code::FILE_AMBIGUOUS, message));
    }
    Some(chosen)
}

/// A few bad bytes are no reason to lose the instructions around them.
fn read_text(
    folder: &Folder,
    name: &str,
    limit: usize,
    warnings: &mut Vec<Diagnostic>,
) -> Result<String> {
    let bytes = folder.read(name, limit)?;
    let (text, damaged) = decode_lossy(&bytes);
    // UTF-16 without its byte order mark passes for UTF-8 that is full of NULs.
    if damaged || text.contains('\0') {
        let path = folder.path().join(name);
        let message = format!(
            "{}: line {} is not clean UTF-8; the file is loaded, but some characters will be wrong",
            path.display(),
            line_of_damage(&bytes)
        );
        warnings.push(Diagnostic::warning(Code::INVALID_ENCODING, message));
    }
    Ok(text)
}
