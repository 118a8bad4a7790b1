//! Which workspace files one prompt gets, how much of each, and an account of every loss.

use std::borrow::Cow;
use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::cut::{Cut, cut_to_fit};
use super::hidden::hidden_text_warning;
use super::{FILE_NAMES, File, HEARTBEAT, Text, USER, Workspace};
use crate::base::diagnostic::{Code, Diagnostic, Error, Result};
use crate::base::keyword::keywords;
use crate::base::text::markdown::hashed_headings;
use crate::base::text::printable;
use crate::engine::request::Mode;

const SUBAGENT_FILES: [&str; 2] = ["AGENTS.md", "TOOLS.md"];
const MAX_HEADINGS_LISTED: usize = 40;

keywords! {
    /// What became of a workspace file.
    pub enum FileStatus {
        /// All of it is in the prompt.
        Loaded = "loaded",
        /// Part of it is over a budget.
        Cut = "cut",
        /// There is no such file.
        Missing = "missing",
        /// It cannot be read, or is not a regular file.
        Unreadable = "unreadable",
        /// It is past `limits.file-bytes`.
        TooLarge = "too-large",
        /// It is a link to nothing.
        Dangling = "dangling",
        /// It is a link out of the workspace.
        Blocked = "blocked",
        /// This mode or configuration has no place for it.
        LeftOut = "left-out",
    }
}

/// The account of one workspace file. Sizes are in characters, after line ends are normalised.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub struct FileReport {
    /// Such as `AGENTS.md`.
    pub name: String,
    /// What became of it.
    pub status: FileStatus,
    /// Its whole size.
    pub raw_chars: usize,
    /// What is in the prompt, with the marker of a cut.
    pub injected_chars: usize,
    /// The room that it had: `max-chars`, or what was left of `total-max-chars` if that was less.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limit: Option<usize>,
    /// Why it is not whole.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The first and the last line that a cut took text from, counted from 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cut_lines: Option<[usize; 2]>,
}

/// In characters.
#[derive(Clone, Copy)]
pub(crate) struct Budget {
    pub per_file: usize,
    /// A further limit for USER.md.
    pub user_file: usize,
    pub total: usize,
}

pub(crate) struct InjectedFile<'a> {
    pub name: String,
    pub text: Cow<'a, str>,
}

#[derive(Default)]
pub(crate) struct ProjectContext<'a> {
    /// Those for the stable half.
    pub files: Vec<InjectedFile<'a>>,
    pub heartbeat: Option<String>,
    pub reports: Vec<FileReport>,
    pub diagnostics: Vec<Diagnostic>,
    spent: usize,
}

impl<'a> ProjectContext<'a> {
    /// `given` are the request's own files. `has_place` says whether the operator left a file's
    /// section in the prompt.
    pub fn assemble(
        workspace: &'a Workspace,
        given: &BTreeMap<String, String>,
        mode: Mode,
        budget: Budget,
        has_place: impl Fn(&str) -> bool,
    ) -> Result<Self> {
        let mut context = Self::default();
        for file in with_given_files(workspace, given)? {
            let left_out = match mode {
                Mode::None => Some("mode `none` has no files"),
                Mode::Minimal if !is_for_subagents(&file.name) => Some("sub-agents do not get it"),
                _ if !has_place(&file.name) => Some("its section is switched off"),
                _ => None,
            };
            match (left_out, file) {
                (None, Cow::Borrowed(file)) => context.add(file, budget, Cow::Borrowed),
                (None, Cow::Owned(file)) => {
                    context.add(&file, budget, |text| text.to_owned().into())
                }
                (Some(reason), file) => {
                    context.leave_out(&file, reason, matches!(file, Cow::Owned(_)))
                }
            }
        }
        Ok(context)
    }

    fn leave_out(&mut self, file: &File, reason: &str, from_request: bool) {
        let mut report = report_of(file);
        if file.text.is_ok() {
            (report.status, report.reason) = (FileStatus::LeftOut, Some(reason.into()));
        }
        if from_request && report.raw_chars > 0 {
            let message = format!("the request's {} is left out: {reason}", file.name);
            self.diagnostics.push(Diagnostic::warning(Code::FILE_LEFT_OUT, message));
        }
        self.reports.push(report);
    }

    fn add<'f>(&mut self, file: &'f File, budget: Budget, keep: impl Fn(&'f str) -> Cow<'a, str>) {
        let mut report = report_of(file);
        self.diagnostics.extend(file.warnings.iter().cloned());
        match &file.text {
            Ok(Text { normalized, chars, lines_above }) => {
                let own = if file.name == USER { budget.user_file } else { usize::MAX };
                let limit = budget.per_file.min(own).min(budget.total - self.spent);
                let mut text = keep(normalized);
                (report.limit, report.injected_chars) = (Some(limit), *chars);
                if *chars > limit {
                    let cut = cut_to_fit(normalized, &file.path, limit);
                    (report.status, report.injected_chars) =
                        (FileStatus::Cut, cut.text.chars().count());
                    report.cut_lines = Some(cut.lines(normalized).map(|line| line + lines_above));
                    self.report_cut(&mut report, normalized, &cut, budget);
                    text = cut.text.into();
                }
                self.spent += report.injected_chars;
                if file.name == HEARTBEAT {
                    self.heartbeat = Some(text.into_owned());
                } else if !text.is_empty() {
                    self.files.push(InjectedFile { name: file.name.clone(), text });
                }
            }
            Err(error) if error.code() == Code::FILE_MISSING => {}
            Err(error) => self.diagnostics.push(error.clone().into_warning()),
        }
        self.reports.push(report);
    }

    fn report_cut(&mut self, report: &mut FileReport, text: &str, cut: &Cut, budget: Budget) {
        let reason = match report.limit {
            Some(limit) if report.name == USER && limit == budget.user_file => {
                format!("OpenClaw allows it {limit}")
            }
            Some(left) if left < budget.per_file => {
                format!("{left} were left of `total-max-chars` = {}", budget.total)
            }
            _ => format!("`max-chars` = {}", budget.per_file),
        };
        let (name, raw, kept) = (&report.name, report.raw_chars, report.injected_chars);
        let lines = match report.cut_lines.unwrap_or_default() {
            [first, last] if first == last => format!("line {first}"),
            [first, last] => format!("lines {first} to {last}"),
        };
        let message = format!(
            "{name} is truncated from {raw} to {kept} characters ({reason}), in {lines}; {}",
            describe_loss(text, cut)
        );
        self.diagnostics.push(Diagnostic::warning(Code::FILE_CUT, message));
        report.reason = Some(reason);
    }

    pub fn cuts(&self) -> impl Iterator<Item = &FileReport> {
        self.reports.iter().filter(|report| report.status == FileStatus::Cut)
    }
}

fn describe_loss(text: &str, cut: &Cut) -> String {
    if cut.lost == (0..text.len()) {
        return "all of it is left out".into();
    }
    let (mut lost, mut partly) = (Vec::new(), None);
    for heading in hashed_headings(text).take_while(|heading| heading.span.start < cut.lost.end) {
        let title = format!("\"{}\"", printable(heading.title, 80));
        if text[..heading.span.end].trim_end().len() > cut.lost.start {
            lost.push(title);
        } else {
            partly = Some(title);
        }
    }
    let more = lost.len().saturating_sub(MAX_HEADINGS_LISTED);
    lost.truncate(MAX_HEADINGS_LISTED);
    let mut loss = match (lost.join(", "), more) {
        (titles, _) if titles.is_empty() => "no heading was lost".into(),
        (titles, 0) => format!("lost headings: {titles}"),
        (titles, more) => format!("lost headings: {titles} and {more} more"),
    };
    if let Some(title) = partly {
        loss += &format!("; the removed text starts under {title}");
    }
    loss
}

fn report_of(file: &File) -> FileReport {
    let error = file.text.as_ref().err();
    let status = match error.map(Error::code) {
        None => FileStatus::Loaded,
        Some(Code::FILE_MISSING) => FileStatus::Missing,
        Some(Code::FILE_TOO_LARGE) => FileStatus::TooLarge,
        Some(Code::LINK_DANGLING) => FileStatus::Dangling,
        Some(Code::LINK_BLOCKED) => FileStatus::Blocked,
        Some(_) => FileStatus::Unreadable,
    };
    FileReport {
        name: file.name.clone(),
        status,
        raw_chars: file.text.as_ref().map_or(0, |text| text.chars),
        injected_chars: 0,
        limit: None,
        cut_lines: None,
        reason: error.filter(|_| status != FileStatus::Missing).map(Error::to_string),
    }
}

fn is_for_subagents(name: &str) -> bool {
    let added = !FILE_NAMES.contains(&name);
    SUBAGENT_FILES.contains(&name)
        || (added && !name.to_lowercase().split(['/', '\\']).any(|part| part.starts_with("memory")))
}

/// The workspace's files with the request's swapped in, and its others after MEMORY.md.
fn with_given_files<'a>(
    workspace: &'a Workspace,
    given: &BTreeMap<String, String>,
) -> Result<Vec<Cow<'a, File>>> {
    let mut files: Vec<Cow<'a, File>> = workspace.files.iter().map(Cow::Borrowed).collect();
    for (name, text) in given {
        let standard = FILE_NAMES.into_iter().find(|known| known.eq_ignore_ascii_case(name.trim()));
        let name = standard.unwrap_or(name.trim());
        let clashes =
            |file: &Cow<'_, File>| matches!(file, Cow::Owned(other) if other.name == name);
        if name.is_empty() || (standard.is_some() && files.iter().any(clashes)) {
            let message = format!("`files`: the name \"{name}\" is empty or is given twice");
            return Err(Error::new(Code::INVALID_REQUEST, message));
        }
        if standard.is_some() {
            files.retain(|file| file.name != name);
        }
        let warnings = Vec::from_iter(hidden_text_warning(name, text));
        let text = Ok(Text::new(text));
        files.push(Cow::Owned(File { name: name.into(), path: name.into(), text, warnings }));
    }
    let last = FILE_NAMES.len() - 1;
    files.sort_by_key(|file| match FILE_NAMES.iter().position(|name| *name == file.name) {
        Some(index) if index == last => last + 1,
        Some(index) => index,
        None => last,
    });
    Ok(files)
}
