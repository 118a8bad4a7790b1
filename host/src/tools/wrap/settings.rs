//! What an agent will read when it starts: its variables, its flags and its files.

use std::collections::BTreeSet;
use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use regex::Regex;
use serde_json::{Map, Value, json};

use crate::base::files::read_text;
use crate::base::text::printable;
use crate::engine::config::CONFIG_BYTES;
use crate::engine::config::wrap::WrapConfig;

/// Among a profile's `uncertain-settings`, this stands for the command's own words: each
/// `NAME=VALUE`, each `.env` file, and the directory of each other file.
const COMMAND_LINE: &str = "$@";

/// Why we cannot tell what the agent will do. It quotes no value, since one may hold a key.
pub(super) struct Doubt(pub String);

/// Values that a route gives to its own templates, by name.
pub(super) type Names<'a> = &'a [(&'a str, &'a str)];

struct Layer {
    source: String,
    /// `None` if it cannot be read.
    values: Option<Value>,
    is_uncertain: bool,
}

pub(super) struct Settings<'a> {
    arguments: &'a [OsString],
    /// The last one wins.
    layers: Vec<Layer>,
}

impl<'a> Settings<'a> {
    /// With `is_upstream_given`, no file can send a key elsewhere, so none raises a doubt.
    pub fn read(
        profile: &WrapConfig,
        words: &'a [OsString],
        first_argument: usize,
        is_upstream_given: bool,
    ) -> Self {
        let arguments = &words[first_argument..];
        let bare = Self { arguments, layers: Vec::new() };
        let here = env::current_dir().unwrap_or_default();
        let above: Vec<&Path> = here.ancestors().collect();
        let root = above.iter().position(|folder| folder.join(".git").exists());
        let in_repository = &above[..root.map_or(above.len(), |root| root + 1)];

        let reads_words = profile.uncertain_settings.iter().any(|it| it == COMMAND_LINE);
        let (assigned, named_files) = on_command_line(if reads_words { words } else { &[] });
        // A dotenv library may search from the script's directory, and not from the current one.
        let near_files = named_files.iter().flat_map(|file| file.ancestors().skip(1));
        let anywhere = Vec::from_iter(above.iter().copied().chain(near_files));

        let (mut layers, mut seen) = (Vec::new(), BTreeSet::new());
        let lists = [
            (&profile.settings, in_repository, false),
            (&profile.uncertain_settings, &anywhere[..], !is_upstream_given),
        ];
        for (templates, folders, is_uncertain) in lists {
            for template in templates {
                let files = if template == COMMAND_LINE {
                    let values = Some(json!({"env": assigned}));
                    layers.push(Layer { source: "the command line".into(), values, is_uncertain });
                    named_files.iter().filter(|file| is_dotenv(file)).cloned().collect()
                } else if let Some(name) = template.strip_prefix('$') {
                    let parsed = variable(name).map(|json| json5::from_str(&json).ok());
                    let layer = |values| Layer { source: name.into(), values, is_uncertain };
                    layers.extend(parsed.map(layer));
                    continue;
                } else {
                    let Ok(Some(path)) = bare.fill(template, &[]) else { continue };
                    Vec::from_iter(folders.iter().rev().map(|it| it.join(in_home(&path))))
                };
                for file in files {
                    if file.is_file() && seen.insert(file.canonicalize().unwrap_or(file.clone())) {
                        let source = printable(&file.to_string_lossy(), 300);
                        layers.push(Layer { source, values: parse(&file), is_uncertain });
                    }
                }
            }
        }
        layers.retain(|layer| layer.values.is_some() || !is_upstream_given);
        Self { arguments, layers }
    }

    /// Gives `None` if a placeholder has no value. A value is never searched for placeholders.
    pub fn fill(&self, template: &str, names: Names<'_>) -> Result<Option<String>, Doubt> {
        let (mut outer, mut text) = (Vec::new(), String::new());
        for character in template.chars() {
            if character == '<' {
                outer.push(std::mem::take(&mut text));
            } else if let Some(before) = outer.pop_if(|_| character == '>') {
                let mut values = text.split('|').map(|source| self.value(source, names));
                let Some(value) = values.find_map(Result::transpose) else { return Ok(None) };
                text = before + &value?;
            } else {
                text.push(character);
            }
        }
        outer.push(text);
        Ok(Some(outer.join("<")))
    }

    /// Whether the variables and the flags alone fill `template` as `value`.
    pub fn gives_without_files(&self, template: &str, names: Names<'_>, value: &str) -> bool {
        let bare = Self { arguments: self.arguments, layers: Vec::new() };
        bare.fill(template, names).is_ok_and(|filled| filled.as_deref() == Some(value))
    }

    /// The keys of a table, in any layer.
    pub fn keys(&self, table: &str) -> BTreeSet<&str> {
        let tables =
            self.layers.iter().filter_map(|it| at(it.values.as_ref()?, table)?.as_object());
        tables.flat_map(Map::keys).map(String::as_str).collect()
    }

    fn value(&self, source: &str, names: Names<'_>) -> Result<Option<String>, Doubt> {
        if let Some((_, value)) = names.iter().find(|(name, _)| *name == source) {
            Ok(Some((*value).into()))
        } else if let Some(name) = source.strip_prefix('$') {
            Ok(variable(name))
        } else if source.starts_with('-') {
            Ok(self.flag(source))
        } else if source.starts_with(['/', '~']) || source.contains("://") {
            Ok(Some(source.into()))
        } else {
            self.setting(source)
        }
    }

    fn flag(&self, flag: &str) -> Option<String> {
        let words = self.arguments.iter().map(|word| word.to_string_lossy());
        let words: Vec<_> = words.take_while(|word| word != "--").collect();
        let value = words.iter().enumerate().rev().find_map(|(at, word)| {
            match word.strip_prefix(flag)? {
                // A switch at the end still has a value, so that a condition can see it.
                "" => Some(words.get(at + 1).map_or("true", |next| next.as_ref())),
                joined => joined.strip_prefix('=').or((!flag.starts_with("--")).then_some(joined)),
            }
        });
        value.map(Into::into)
    }

    fn setting(&self, key: &str) -> Result<Option<String>, Doubt> {
        for Layer { source, values, is_uncertain } in self.layers.iter().rev() {
            let values =
                values.as_ref().ok_or_else(|| Doubt(format!("{source} cannot be read")))?;
            let text = match at(values, key) {
                None | Some(Value::Null) => continue,
                Some(Value::String(text)) => text.clone(),
                Some(other) => other.to_string(),
            };
            if *is_uncertain {
                let key = printable(key.trim_start_matches("env."), 100);
                return Err(Doubt(format!("{source} sets `{key}`, which it may or may not obey")));
            }
            return Ok(Some(text).filter(|text| !text.is_empty()));
        }
        Ok(None)
    }
}

/// Whether `program` is a shell script that sets a variable by which the agent finds its settings.
pub(super) fn moves_settings(program: &Path, profile: &WrapConfig) -> bool {
    let text = read_text(program, CONFIG_BYTES).unwrap_or_default();
    let is_shell = |line: &str| line.starts_with("#!") && line.contains("sh");
    let assigned = Regex::new(r"\b(\w+)=").expect("the pattern is valid");
    let locates = |name: &str| {
        let uses = [format!("<${name}|"), format!("<${name}>")];
        name == "HOME"
            || profile.settings.iter().any(|path| uses.iter().any(|it| path.contains(it)))
    };
    text.lines().next().is_some_and(is_shell)
        && assigned.captures_iter(&text).any(|found| locates(&found[1]))
}

/// An empty variable counts as unset, as it does to most clients.
pub(super) fn variable(name: &str) -> Option<String> {
    let value = env::var_os(name).filter(|value| !value.is_empty())?;
    Some(value.to_string_lossy().into_owned())
}

fn at<'a>(values: &'a Value, key: &str) -> Option<&'a Value> {
    key.split('.').try_fold(values, |value, step| value.get(step))
}

fn in_home(path: &str) -> PathBuf {
    let below = path.strip_prefix("~/").zip(dirs::home_dir());
    below.map_or_else(|| path.into(), |(rest, home)| home.join(rest))
}

/// The variables that `words` assign, and the files that they name, also inside a shell's script.
fn on_command_line(words: &[OsString]) -> (Map<String, Value>, Vec<PathBuf>) {
    let words = Vec::from_iter(words.iter().map(|word| word.to_string_lossy()));
    let pieces = words.iter().flat_map(|word| {
        let parts = word.split(|it: char| it.is_whitespace() || ";&|()'\"".contains(it));
        parts.chain([word.as_ref()])
    });
    let assigned = pieces.clone().filter(|piece| piece.contains('=')).filter_map(assignment);
    let paths = pieces.map(|piece| piece.split_once('=').map_or(piece, |(_, value)| value));
    let files = paths.filter_map(|path| std::path::absolute(in_home(path)).ok());
    (assigned.collect(), files.filter(|file| file.is_file()).collect())
}

fn is_dotenv(file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    name.ends_with(".env") || name.starts_with(".env.")
}

fn parse(file: &Path) -> Option<Value> {
    let text = read_text(file, CONFIG_BYTES).ok()?;
    if is_dotenv(file) {
        Some(json!({"env": Map::from_iter(text.lines().filter_map(assignment))}))
    } else if file.extension().is_some_and(|it| it == "toml") || text.trim().is_empty() {
        toml::from_str(&text).ok()
    } else {
        serde_json::from_str(&text).ok().or_else(|| json5::from_str(&text).ok())
    }
}

fn assignment(line: &str) -> Option<(String, Value)> {
    let (name, value) = line.trim().trim_start_matches("export ").split_once(['=', ':'])?;
    let value = value.split(" #").next()?.trim().trim_matches(['"', '\'']);
    Some((name.trim().into(), value.into()))
}
