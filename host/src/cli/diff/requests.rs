//! `host diff` on renders and request bodies.

use std::process::ExitCode;

use anyhow::Result;

use crate::base::files::{input_name, read_text};
use crate::base::text::counted;
use crate::cli::output::{BAD, DIM, GOOD, WARN, exit_code};
use crate::wire::cache::{
    CacheCause, CacheChange, CacheNote, CacheReport, RequestPart, compare_captures,
};

pub(crate) fn run(args: &super::Args) -> Result<ExitCode> {
    let limit = args.config.builder().load_config()?.limits.request_bytes;
    let (before, after) = (read_text(&args.before, limit)?, read_text(&args.after, limit)?);
    let names = [&args.before, &args.after].map(|path| input_name(path));
    let report = compare_captures([(&names[0], &before), (&names[1], &after)])?;
    args.format.print(&report, describe)?;
    Ok(exit_code(report.holds))
}

fn describe(report: &CacheReport) -> String {
    let mut rows = Vec::new();
    let headline = match &report.change {
        None if report.notes.contains(&CacheNote::NothingCached) => {
            format!("the prefix is the same, but {WARN}nothing is cached{WARN:#}")
        }
        None => format!("{GOOD}the cache holds{GOOD:#}"),
        Some(change) if report.holds => {
            format!(
                "{GOOD}the cache holds{GOOD:#}; the first change is past its end, in {}",
                place(change)
            )
        }
        Some(change) => format!("{BAD}the cache breaks{BAD:#} in {}", place(change)),
    };
    if let Some(change) = &report.change {
        rows.push(("cause", change.cause.to_string()));
        let excerpt = &change.excerpt;
        rows.extend(excerpt.source.clone().map(|source| ("source", source)));
        if change.cause != CacheCause::BreakpointTooFar {
            rows.extend([("before", excerpt.before.clone()), ("after", excerpt.after.clone())]);
        }
        if change.messages_lost > 0 {
            let lost = counted(change.messages_lost, "message");
            rows.push(("history", format!("its cache was lost: {lost}")));
        } else if report.holds {
            rows.push(("history", "any that follows the change is billed in full".into()));
        }
    }
    if let Some(tokens) = report.tokens {
        let (rebilled, reused, tokenizer) = (tokens.rebilled, tokens.reused, tokens.tokenizer);
        rows.push((
            "tokens",
            format!("{rebilled} re-billed, {reused} reused (estimated with {tokenizer})"),
        ));
    }
    rows.extend(report.notes.iter().map(|note| ("note", note.text().into())));
    rows.extend(report.breaking_change().map(|change| ("fix", change.fix.into())));
    let rows = rows.iter().map(|(label, text)| format!("  {DIM}{label:8}{DIM:#}{text}\n"));
    format!("{headline}\n{}", rows.collect::<String>())
}

fn place(change: &CacheChange) -> String {
    let name = change.excerpt.name.as_deref();
    let index = change.index.unwrap_or_default();
    let part = match (change.part, name) {
        (RequestPart::System, Some(name)) => format!("the system text, section \"{name}\""),
        (RequestPart::System, None) => "the system text".into(),
        (RequestPart::Setting, Some(name)) => format!("the setting `{name}`"),
        (RequestPart::Tool | RequestPart::Message, name) => {
            format!("{} {index} ({})", change.part, name.unwrap_or("unnamed"))
        }
        (part, _) => format!("the {part}"),
    };
    match change.line.zip(change.byte) {
        Some((line, byte)) => format!("{part}, line {line}, byte {byte}"),
        None => part,
    }
}
