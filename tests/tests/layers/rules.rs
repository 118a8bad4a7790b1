//! The layers, and what breaks them. Each rule gives one entry for each fault.

use std::collections::{BTreeMap, BTreeSet};

use crate::resolve::{Crate, Edge, Target};

/// Each folder, and the folders that it may use.
const LAYERS: [(&str, &[&str]); 11] = [
    ("base", &[]),
    ("wire", &["base"]),
    ("engine", &["wire", "base"]),
    ("apply", &["engine", "wire", "base"]),
    ("conversation", &["apply", "engine", "wire", "base"]),
    ("in_process", &["conversation", "apply", "engine", "wire", "base"]),
    ("tools", &["apply", "engine", "wire", "base"]),
    ("gateway", &["conversation", "apply", "engine", "wire", "base"]),
    ("runner", &["engine", "base"]),
    ("server", &["gateway", "tools", "apply", "engine", "wire", "base"]),
    (
        "cli",
        &[
            "server",
            "runner",
            "gateway",
            "conversation",
            "tools",
            "apply",
            "engine",
            "wire",
            "base",
        ],
    ),
];

/// Loading the tokenizer is slow, so no render may count tokens.
const TOKEN_COUNTING: &str = "wire/tokens";

/// Each crate, with its family such as `clap_complete`, and the only modules that may name it.
const CONFINED_CRATES: [(&str, &[&str]); 9] = [
    ("anyhow", &["cli"]),
    ("axum", &["gateway", "server"]),
    ("clap", &["cli"]),
    ("prometheus", &["gateway", "server"]),
    ("reqwest", &["base/http", "wire/api/redact", "tools", "gateway", "server", "cli"]),
    ("tracing", &["gateway", "server", "cli"]),
    ("tiktoken", &[TOKEN_COUNTING]),
    ("tokio", &["tools", "gateway", "runner", "server", "cli"]),
    ("wasmtime", &["engine/sandbox"]),
];

pub fn strays(source: &Crate) -> Vec<String> {
    let is_known = |file: &&String| match file.split_once('/') {
        Some((folder, _)) => LAYERS.iter().any(|(layer, _)| *layer == folder),
        None => ["lib.rs", "main.rs"].contains(&file.as_str()),
    };
    let strays = source.files.iter().filter(|file| !is_known(file));
    strays.map(|file| format!("{file}: is in no layer")).collect()
}

pub fn against_the_table(source: &Crate) -> Vec<String> {
    faults(source, |edge| {
        let Target::Module(target) = &edge.to else { return None };
        let (from, to) = (edge.from.first()?.as_str(), target.first()?.as_str());
        let allowed = match from {
            "main" => &["cli"],
            _ => LAYERS.iter().find(|(layer, _)| *layer == from).map_or(&[][..], |layer| layer.1),
        };
        if ["engine", "apply"].contains(&from) && is_within(target, TOKEN_COUNTING) {
            return Some(format!("{from} may not use {TOKEN_COUNTING}"));
        }
        (from != to && !allowed.contains(&to)).then(|| format!("{from} may not use {to}"))
    })
}

pub fn misplaced_crates(source: &Crate) -> Vec<String> {
    faults(source, |edge| {
        let Target::Outside(name) = &edge.to else { return None };
        let family = name.split('_').next()?;
        let (_, homes) = CONFINED_CRATES.iter().find(|(confined, _)| *confined == family)?;
        let is_at_home = homes.iter().any(|home| is_within(&edge.from, home));
        (!is_at_home).then(|| format!("{name} is only for {}", homes.join(", ")))
    })
}

/// A module counts with all that is inside it. Between the layers, the table allows no circle.
pub fn circles(source: &Crate) -> Vec<String> {
    let mut links = Links::new();
    for edge in &source.edges {
        let Target::Module(to) = &edge.to else { continue };
        if let Some(depth @ 1..) = edge.from.iter().zip(to).position(|(from, to)| from != to) {
            let siblings = (edge.from[..=depth].join("/"), to[..=depth].join("/"));
            let files = links.entry(siblings).or_default();
            files.entry(edge.file.clone()).or_default().insert(edge.written.clone());
        }
    }
    // The link that is cheapest to cut comes first.
    let mut lightest_first = Vec::from_iter(&links);
    lightest_first.sort_by_key(|(_, files)| files.values().flatten().count());
    let mut circles: BTreeMap<Vec<&str>, String> = BTreeMap::new();
    for ((from, to), files) in lightest_first {
        let members = reachable(&links, from).into_iter();
        let circle: Vec<&str> =
            members.filter(|member| reachable(&links, member).contains(from.as_str())).collect();
        if circle.contains(&to.as_str()) {
            let places = files.iter().map(|(file, paths)| {
                format!("\n    {file}: {}", Vec::from_iter(paths.iter().cloned()).join(", "))
            });
            let places: String = places.collect();
            *circles.entry(circle).or_default() += &format!("\n  {from} -> {to}{places}");
        }
    }
    circles
        .iter()
        .map(|(members, links)| format!("a circle of {}{links}", members.join(", ")))
        .collect()
}

/// For a module and a sibling that it uses, each file that does, with the paths.
type Links = BTreeMap<(String, String), BTreeMap<String, BTreeSet<String>>>;

fn reachable<'a>(links: &'a Links, start: &'a str) -> BTreeSet<&'a str> {
    let (mut found, mut next) = (BTreeSet::new(), vec![start]);
    while let Some(module) = next.pop() {
        let used = links.keys().filter(|(from, _)| from == module).map(|(_, to)| to.as_str());
        next.extend(used.filter(|to| found.insert(*to)));
    }
    found
}

fn faults(source: &Crate, judge: impl Fn(&Edge) -> Option<String>) -> Vec<String> {
    let describe = |edge: &Edge| Some(format!("{}: {}: {}", edge.file, edge.written, judge(edge)?));
    source.edges.iter().filter_map(describe).collect::<BTreeSet<_>>().into_iter().collect()
}

fn is_within(module: &[String], folder: &str) -> bool {
    module.starts_with(&folder.split('/').map(String::from).collect::<Vec<_>>())
}
