//! `fixtures/interfaces/VERSION` records what that release showed to scripts. Each line is a place
//! and what is true of it. Every later release must keep all of that, and may add to it.

mod flags;
mod json;
mod reports;
mod service;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use prompt_host_tests::{Scratch, repo};

/// For each place, such as a JSON field, the words that are true of it, such as its type.
#[derive(Default)]
struct Interface(BTreeMap<String, BTreeSet<String>>);

impl Interface {
    fn add(&mut self, place: &str, facts: impl IntoIterator<Item = impl Into<String>>) {
        self.0.entry(place.into()).or_default().extend(facts.into_iter().map(Into::into));
    }

    fn parse(text: &str) -> Self {
        let mut interface = Self::default();
        for line in text.lines() {
            let (place, facts) = line.split_once(": ").unwrap_or((line, ""));
            interface.add(place, facts.split_whitespace());
        }
        interface
    }

    fn to_text(&self) -> String {
        let line = |(place, facts): (&String, &BTreeSet<String>)| {
            let facts: String = facts.iter().map(|fact| format!(" {fact}")).collect();
            format!("{place}{}{facts}\n", if facts.is_empty() { "" } else { ":" })
        };
        self.0.iter().map(line).collect()
    }

    /// What `self` has and `now` lacks.
    fn lost_in(&self, now: &Self) -> Vec<String> {
        let loss = |(place, then): (&String, &BTreeSet<String>)| match now.0.get(place) {
            None => Some(format!("{place} is gone")),
            Some(now) if then.is_subset(now) => None,
            Some(now) => Some(format!("{place} was {then:?}, and is {now:?}")),
        };
        self.0.iter().filter_map(loss).collect()
    }
}

/// Each release's copy of `file`.
fn frozen(file: &str) -> Vec<(PathBuf, Interface)> {
    let releases = fs::read_dir(repo("tests/fixtures/interfaces")).unwrap();
    let paths = releases.map(|release| release.unwrap().path()).filter(|path| path.is_dir());
    let read = |path: PathBuf| {
        let interface = Interface::parse(&fs::read_to_string(&path).unwrap());
        assert!(!interface.0.is_empty(), "{} is empty", path.display());
        (path, interface)
    };
    let frozen: Vec<_> = paths.map(|release| read(release.join(file))).collect();
    assert!(!frozen.is_empty());
    frozen
}

/// With `FREEZE_INTERFACES` set, writes `file` for the version that is being built.
fn freeze_if_asked(file: &str, observe: impl FnOnce() -> String) {
    if std::env::var_os("FREEZE_INTERFACES").is_some() {
        let (text, version) = (observe(), Scratch::new().run("--version").stdout);
        let folder = repo("tests/fixtures/interfaces").join(version.replace("host ", "").trim());
        fs::create_dir_all(&folder).unwrap();
        let mut file = fs::File::create_new(folder.join(file)).expect("a release is frozen once");
        file.write_all(text.as_bytes()).unwrap();
    }
}

#[track_caller]
fn assert_kept(file: &str, now: &Interface) {
    freeze_if_asked(file, || now.to_text());
    for (path, then) in frozen(file) {
        assert_no_loss(&path, &then.lost_in(now));
    }
}

#[track_caller]
fn assert_no_loss(path: &Path, lost: &[String]) {
    assert!(lost.is_empty(), "{} no longer holds:\n{}\n", path.display(), lost.join("\n"));
}

/// Another test holds the page to the codes.
#[test]
fn diagnostic_codes_stay() {
    let page = fs::read_to_string(repo("docs/diagnostics.md")).unwrap();
    let codes = page.lines().filter_map(|line| line.strip_prefix("| `")?.split('`').next());
    assert_kept("codes.txt", &Interface::parse(&codes.collect::<Vec<_>>().join("\n")));
}

#[test]
fn an_addition_is_no_loss_but_a_removal_or_another_type_is() {
    let then = Interface::parse("list .name: string\nlist .reason\n");
    let lost = |now| then.lost_in(&Interface::parse(now));
    assert_eq!(lost("list .name: string\nlist .reason: string\nlist .new: integer"), [""; 0]);
    assert_eq!(
        lost("list .name: integer"),
        [r#"list .name was {"string"}, and is {"integer"}"#, "list .reason is gone"]
    );
}
