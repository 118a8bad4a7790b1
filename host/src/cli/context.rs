//! `host context list` and `host context detail`.

use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::ExitCode;

use anstyle::Style;
use anyhow::{Context, Result};

use crate::base::files::{input_name, read_text};
use crate::base::text::{counted, printable};
use crate::cli::args::{HostArgs, ReportFormat, RequestArgs};
use crate::cli::output::{BAD, DIM, GOOD, WARN, report};
use crate::cli::table::{Cell, table};
use crate::engine::workspace::{FileStatus, SkillStatus};
use crate::tools::context::{Basis, ContextReport};

const BAR_CELLS: usize = 20;

/// Show what the prompt is made of, and what each part costs
#[derive(clap::Args)]
#[command(after_help = "Examples:
  host context list --model gpt-5.4 --workspace workspace
  host context detail --from saved-render.json")]
pub(crate) struct Args {
    #[arg(value_enum, default_value = "list")]
    view: View,
    /// Report on a render saved with `render --format json` instead of a new one
    #[arg(long, value_name = "FILE|-", conflicts_with = "RequestArgs")]
    from: Option<PathBuf>,
    #[arg(long, value_enum, ignore_case = true, default_value = "text")]
    format: ReportFormat,
    #[command(flatten)]
    request: RequestArgs,
    #[command(flatten)]
    setup: HostArgs,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum View {
    /// Sections and files, and each skill that is shortened or not listed
    List,
    /// Also every skill and every tool
    Detail,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let (costs, diagnostics) = if let Some(path) = &self.from {
            let limits = self.setup.builder()?.load_config()?.limits;
            let saved = ContextReport::of_saved(&read_text(path, limits.request_bytes)?);
            (saved.with_context(|| input_name(path))?, Vec::new())
        } else {
            let host = self.setup.builder()?.build()?;
            let request = self.request.request(&self.setup, &host, None)?;
            let prompt = host.render(&request)?;
            (ContextReport::estimate(&request, &prompt)?, prompt.diagnostics().cloned().collect())
        };
        self.format.print(&costs, |costs| describe(costs, self.view))?;
        report(&diagnostics);
        Ok(ExitCode::SUCCESS)
    }
}

fn describe(costs: &ContextReport, view: View) -> String {
    let basis = match costs.basis {
        Basis::Run => "run (from a saved render)",
        _ => "estimate (computed now)",
    };
    let accuracy = if costs.approximate { ", approximate for this model" } else { "" };
    let model = printable(&costs.model, 256);
    let heading =
        format!("Model: {model}\nFigures: {basis}\nTokenizer: {}{accuracy}\n", costs.tokenizer);

    let sections = costs.sections.iter().map(|section| {
        let cells = vec![
            Cell::text(&section.id),
            Cell::text(section.zone),
            Cell::text(&section.source),
            Cell::number(section.cost.chars),
        ];
        (cells, section.cost.tokens, None)
    });
    let files = costs.files.iter().map(|file| {
        let report = &file.report;
        let style = match report.status {
            FileStatus::Loaded => GOOD,
            FileStatus::Cut => WARN,
            FileStatus::Missing | FileStatus::LeftOut => DIM,
            _ => BAD,
        };
        let limit = Cell::number(report.limit.map_or("-".into(), |limit| limit.to_string()));
        let sizes = [Cell::number(report.raw_chars), Cell::number(report.injected_chars), limit];
        let cells =
            [Cell::text(&report.name), Cell::styled(report.status, style)].into_iter().chain(sizes);
        (cells.collect(), file.tokens, report.reason.as_deref())
    });
    let skills = costs
        .skills
        .iter()
        .filter(|skill| view == View::Detail || skill.report.status != SkillStatus::Listed);
    let skills = skills.map(|skill| {
        let report = &skill.report;
        let style = match report.status {
            SkillStatus::Listed => GOOD,
            SkillStatus::Shortened => WARN,
            SkillStatus::Dropped | SkillStatus::Invalid => BAD,
            _ => DIM,
        };
        let names = [
            Cell::text(&report.name),
            Cell::styled(report.status, style),
            Cell::text(&report.location),
        ];
        let cells = names
            .into_iter()
            .chain([Cell::number(report.raw_chars), Cell::number(report.injected_chars)]);
        (cells.collect(), skill.tokens, report.reason.as_deref())
    });
    let tools = costs.tools.iter().filter(|_| view == View::Detail);
    let tools = tools.map(|tool| {
        (vec![Cell::text(&tool.name), Cell::number(tool.cost.chars)], tool.cost.tokens, None)
    });

    let schemas = counted(costs.tools.len(), "tool schema");
    let totals = [
        (&*schemas, costs.totals.tools),
        ("stable half", costs.totals.stable),
        ("dynamic half", costs.totals.dynamic),
    ];
    let totals = totals
        .map(|(name, cost)| (vec![Cell::text(name), Cell::number(cost.chars)], cost.tokens, None));
    let tables = [
        cost_table(&["SECTION", "ZONE", "SOURCE", "CHARS"], sections.collect()),
        cost_table(&["FILE", "STATUS", "RAW", "INJECTED", "LIMIT"], files.collect()),
        cost_table(&["SKILL", "STATUS", "SOURCE", "RAW", "INJECTED"], skills.collect()),
        cost_table(&["TOOL", "CHARS"], tools.collect()),
        cost_table(&["TOTAL", "CHARS"], totals.into()),
    ];
    [heading].into_iter().chain(tables.into_iter().flatten()).collect::<Vec<_>>().join("\n")
}

/// Each row is its cells, its tokens and a note. `None` if there are no rows.
fn cost_table(headings: &[&str], rows: Vec<(Vec<Cell>, usize, Option<&str>)>) -> Option<String> {
    let most = rows.iter().map(|(_, tokens, _)| *tokens).max()?.max(1);
    let bar_cells = if std::io::stdout().is_terminal() { BAR_CELLS } else { 0 };
    let rows = rows.into_iter().map(|(mut cells, tokens, note)| {
        let bar = "\u{2588}".repeat((tokens * bar_cells).div_ceil(most));
        let bar_style: Style = anstyle::AnsiColor::Cyan.on_default();
        cells.extend([
            Cell::number(tokens),
            Cell::styled(bar, bar_style),
            Cell::text(note.unwrap_or_default()),
        ]);
        cells
    });
    Some(table(&[headings, &["TOKENS", "", ""]].concat(), rows.collect()))
}
