//! `host diff` on plugins.

use std::process::ExitCode;

use anyhow::Result;

use crate::base::text::printable;
use crate::cli::output::{BAD, BOLD, DIM, GOOD, WARN, exit_code, report};
use crate::cli::vendor::{block, quoted};
use crate::engine::plugin::Part;
use crate::tools::vendor::{PluginDiff, PluginTester, TextChange};

pub(super) fn run(args: &super::Args) -> Result<ExitCode> {
    let tester = PluginTester::new(&args.config.builder())?.with_tools(&args.tools)?;
    let diff = tester.compare(&args.before, &args.after)?;
    args.format.print(&diff, to_text)?;
    report(&diff.diagnostics);
    Ok(exit_code(diff.passed))
}

pub(crate) fn to_text(diff: &PluginDiff) -> String {
    let mut text = format!("{BOLD}{} -> {}{BOLD:#}\n", diff.before, diff.after);
    for change in &diff.manifest {
        let [key, before, after] =
            [&change.key, &change.before, &change.after].map(|text| printable(text, 200));
        text += &format!("  {key}: {before} -> {after}\n");
    }
    text.extend(diff.changes.iter().map(change_text));
    if diff.truncated {
        text += "\nmore changes are not shown\n";
    }
    text += &block("withheld", &diff.edits.withheld.join("\n"));
    if diff.edits.edits_any_tool {
        text +=
            &format!("\n{WARN}it can edit any tool, and only sample tools were tried{WARN:#}\n");
    }
    text += &format!("\n{DIM}sampled: {}\n", diff.sampled);
    text += &format!("other inputs may differ; add them with --tools or in `[[cases]]`{DIM:#}\n");
    text + &verdict(diff) + "\n"
}

fn change_text(change: &TextChange) -> String {
    let zone = match change.stable {
        true if change.part == Part::ToolEdits.as_str() => "cached with the stable half",
        true => "stable half",
        false => "not in the stable half",
    };
    let (part, models) = (change.part, listed(&change.models));
    let mut text = format!("\n{BOLD}{part}{BOLD:#} ({zone}) changes");
    if !change.models.is_empty() {
        text += &format!(" for {models}\n  {DIM}as with {}{DIM:#}", change.example);
    }
    text += "\n";
    for line in quoted(&change.diff, "").lines() {
        let style = match line.chars().next() {
            Some('+') => GOOD,
            Some('-') => BAD,
            _ => DIM,
        };
        text += &format!("  {style}{line}{style:#}\n");
    }
    text
}

fn verdict(diff: &PluginDiff) -> String {
    let changed = |keys: &[&str]| diff.manifest.iter().any(|change| keys.contains(&&*change.key));
    let text = match (diff.cache_lost_for.is_empty(), diff.changes.is_empty()) {
        (false, _) => {
            let models = listed(&diff.cache_lost_for);
            return format!("{WARN}cache: lost once, for {models}{WARN:#}");
        }
        // No list of examples can show that two sets of globs take the same ids.
        _ if changed(&["models", "providers"]) => {
            return format!(
                "{WARN}cache: lost once for any model or provider that the plugin starts or stops matching; none of those tried loses it{WARN:#}"
            );
        }
        (true, true) if diff.manifest.iter().any(|change| change.key.starts_with("model.")) => {
            "cache: no text changes for the inputs sampled, but `[model]` changes the request, which may be billed again once"
        }
        (true, true) => "cache: kept for the inputs sampled; none of them shows a change",
        (true, false) => {
            "cache: the stable half is kept for the inputs sampled; the history after it may be billed again once"
        }
    };
    let caveat =
        ", unless the new name, priority or `opt-in` changes the order of an operator's plugins";
    format!("{text}{}", if changed(&["name", "priority", "opt-in"]) { caveat } else { "" })
}

fn listed<'a>(models: impl IntoIterator<Item = &'a String>) -> String {
    printable(&models.into_iter().map(String::as_str).collect::<Vec<_>>().join(", "), 300)
}
