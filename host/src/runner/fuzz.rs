//! Plans, as far as they can be checked without the files that they name. No command is run.

use std::collections::HashSet;
use std::path::{Component, Path, PathBuf};

use super::brief;
use super::command::{Template, Values};
use super::folder::is_output;
use super::history::{Next, next};
use super::inputs::name_in_folder;
use super::job::output_globs;
use super::plan::{Plan, Stage};
use super::store::attempt_folder;
use crate::base::diagnostic::Code;
use crate::base::text::normalize;
use crate::base::text::unicode::is_invisible;

pub(crate) fn fuzz_plan(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes).replace('\r', "");
    let [plan, with_crlf] = [text.clone(), text.replace('\n', "\r\n")].map(|it| Plan::parse(&it));
    // A stored run knows its plan by this JSON.
    let stored = |plan: &Plan| serde_json::to_string(plan).unwrap();
    assert_eq!(plan.as_ref().map(stored).ok(), with_crlf.as_ref().map(stored).ok());
    let plan = match plan {
        Ok(plan) => plan,
        Err(error) => {
            assert_eq!(error.code(), Code::INVALID_PLAN);
            return assert!(!error.to_string().contains(is_invisible), "{error:?}");
        }
    };
    assert_eq!(stored(&serde_json::from_str(&stored(&plan)).unwrap()), stored(&plan));

    let Next::Try(mut step) = next(&[], &plan, 0) else { panic!("it would try nothing") };
    assert!(plan.timeout > 0 && plan.jobs > 0 && !plan.stages.is_empty());
    let mut folders = HashSet::new();
    for (index, stage) in plan.stages.iter().enumerate() {
        check_paths(stage);
        for &phase in plan.phases() {
            let folder = attempt_folder(Path::new("run"), &stage.name, phase, 1);
            let usual = attempt_folder(Path::new("run"), "a", phase, 1);
            assert!(stays_inside(&folder) && folder.iter().count() == usual.iter().count());
            assert!(folders.insert(folder.to_str().unwrap().to_lowercase()), "a folder is shared");

            step.phase = phase;
            let brief = brief::text(stage, &stage.inputs, plan.stage_before(index), &step);
            for text in [&stage.goal, &stage.output].into_iter().chain(&stage.constraints) {
                assert!(
                    normalize(text).lines().all(|line| brief.contains(line)),
                    "{text:?} is lost"
                );
            }
        }
    }
    let hooks = &plan.hooks;
    let hooks = [&hooks.before_spawn, &hooks.after_spawn, &hooks.on_failure, &hooks.after_cleanup];
    hooks.into_iter().flatten().chain([&plan.command]).for_each(|words| check_arguments(words));
}

fn stays_inside(path: &Path) -> bool {
    path.components().all(|part| matches!(part, Component::Normal(_)))
}

fn check_paths(stage: &Stage) {
    assert!(stage.inputs.iter().all(|input| stays_inside(&name_in_folder(Path::new(input)))));
    match output_globs(stage) {
        Ok(globs) => {
            let is_plain =
                |text: &&String| !text.is_empty() && !text.contains(['*', '?', '[', '{', '\\']);
            for text in stage.outputs.iter().filter(is_plain) {
                // A file below it, as a listing of the folder spells that.
                let parts = Path::new(text).components().filter(|it| *it != Component::CurDir);
                let file = parts.collect::<PathBuf>().join("a");
                assert!(stays_inside(&file));
                assert!(is_output(&file, &globs), "{text:?} would keep nothing");
            }
        }
        Err(problem) => assert!(!problem.contains(is_invisible), "{problem:?}"),
    }
}

fn check_arguments(arguments: &[String]) {
    // A program that is sure to be found.
    let program = std::env::current_exe().unwrap().display().to_string();
    let Ok(template) = Template::new("command", &[&[program], arguments].concat(), Path::new("/"))
    else {
        return assert!(arguments.iter().any(|word| word.contains('\0')));
    };
    let given = [("dir", Some("{model}")), ("model", Some("$1")), ("phase", None)];
    let values: Values = given.map(|(name, value)| (name, value.map(String::from))).into();
    let expected: Option<Vec<_>> = arguments.iter().map(|word| filled(word, &values)).collect();
    let words = template.check(&values, "a").ok().map(|()| template.words(&values).split_off(1));
    assert_eq!(words, expected);
}

/// A plain reading of the placeholders. `None` if one has no value.
fn filled(word: &str, values: &Values) -> Option<String> {
    let (mut text, mut rest) = (String::new(), word);
    while let Some(first) = rest.chars().next() {
        let between = |open: &str, close: &str| {
            let (name, after) = rest.strip_prefix(open)?.split_once(close)?;
            let is_name = name.chars().all(|c| c.is_ascii_alphabetic() || "_-".contains(c));
            (is_name && !name.is_empty() && !name.starts_with('-')).then_some((name, after))
        };
        let (piece, after) = if let Some((name, after)) = between("${", "}") {
            (format!("${{{name}}}"), after)
        } else if let Some((name, after)) = between("{{", "}}") {
            (format!("{{{name}}}"), after)
        } else if let Some((name, after)) = between("{", "}") {
            (values.get(name)?.clone()?, after)
        } else {
            (first.into(), &rest[first.len_utf8()..])
        };
        text.push_str(&piece);
        rest = after;
    }
    Some(text)
}
