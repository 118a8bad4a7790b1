//! Follows each path through imports and re-exports to the modules and crates that it reaches.

use std::collections::BTreeSet;

use crate::scan::{Modules, Path, child, scan_file};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Target {
    Module(Path),
    /// Another crate, or a name that needs no import.
    Outside(String),
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Edge {
    pub file: String,
    /// The path as the source has it.
    pub written: String,
    pub from: Path,
    pub to: Target,
}

pub struct Crate {
    pub files: BTreeSet<String>,
    pub edges: BTreeSet<Edge>,
}

impl Crate {
    /// From each file's path under `src` and its text.
    pub fn read(files: Vec<(String, String)>) -> Self {
        let mut modules = Modules::new();
        for (file, source) in files.iter().filter(|(file, _)| file.ends_with(".rs")) {
            scan_file(&mut modules, file, source);
        }
        let mut edges = BTreeSet::new();
        for (from, module) in &modules {
            let mut add = |written: String, reached: Vec<Target>| {
                let edge = |to| {
                    let (file, from) = (module.file.clone(), from.clone());
                    Edge { file, written: written.clone(), from, to }
                };
                edges.extend(reached.into_iter().map(edge));
            };
            for path in &module.paths {
                let mut walk = Walk::new(&modules);
                walk.follow(from, path, false);
                add(path.join("::"), walk.reached);
            }
            let is_new = |name: &&String| {
                !module.items.contains(*name) && !module.imports.contains_key(*name)
            };
            for name in module.names.iter().filter(is_new) {
                let mut walk = Walk::new(&modules);
                if let Some(Found::Item) = walk.through_globs(from, name, false) {
                    add(name.clone(), walk.reached);
                }
            }
        }
        Self { files: files.into_iter().map(|(file, _)| file).collect(), edges }
    }
}

enum Found {
    Module(Path),
    Item,
}

struct Walk<'a> {
    modules: &'a Modules,
    /// Each module whose item or re-export the path names, and the crate that it ends in.
    reached: Vec<Target>,
    /// The lookups under way. Globs, and imports such as `anyhow::anyhow`, lead back to them.
    open: Vec<(Path, String)>,
}

impl<'a> Walk<'a> {
    fn new(modules: &'a Modules) -> Self {
        Self { modules, reached: Vec::new(), open: Vec::new() }
    }

    /// With `is_prefix`, more segments will follow, so a module wins over a function of its name.
    fn follow(&mut self, from: &Path, path: &[String], is_prefix: bool) -> Found {
        let mut here = from.clone();
        for (index, segment) in path.iter().enumerate() {
            match segment.as_str() {
                "crate" | "prompt_host" if index == 0 => here.clear(),
                "self" => {}
                "super" => _ = here.pop(),
                name => match self.look_up(&here, name, is_prefix || index + 1 < path.len()) {
                    Some(Found::Module(module)) => here = module,
                    None if index == 0 => {
                        self.reached.push(Target::Outside(name.into()));
                        return Found::Item;
                    }
                    // What is not found was made by a macro, in this module.
                    Some(Found::Item) | None => {
                        self.reached.push(Target::Module(here));
                        return Found::Item;
                    }
                },
            }
        }
        self.reached.push(Target::Module(here.clone()));
        Found::Module(here)
    }

    fn look_up(&mut self, at: &Path, name: &str, is_prefix: bool) -> Option<Found> {
        let (module, lookup) = (self.modules.get(at)?, (at.clone(), name.to_owned()));
        let inner = Some(child(at, name)).filter(|inner| self.modules.contains_key(inner));
        if is_prefix && inner.is_some() || self.open.contains(&lookup) {
            return inner.map(Found::Module);
        }
        self.open.push(lookup);
        // Of its own items, only a type can have more segments after it.
        let is_own =
            module.items.contains(name) && (!is_prefix || name.starts_with(char::is_uppercase));
        let found = match (module.imports.get(name), inner) {
            (Some(path), _) => Some(self.follow(at, path, is_prefix)),
            (None, Some(inner)) => Some(Found::Module(inner)),
            (None, None) if is_own => Some(Found::Item),
            (None, None) => self.through_globs(at, name, is_prefix),
        };
        self.open.pop();
        found
    }

    fn through_globs(&mut self, at: &Path, name: &str, is_prefix: bool) -> Option<Found> {
        let modules = self.modules;
        modules[at].globs.iter().find_map(|glob| {
            // The glob's own path is an edge of the module that has it, and of no other.
            let mut aside = Walk { modules, reached: Vec::new(), open: self.open.clone() };
            let Found::Module(source) = aside.follow(at, glob, true) else { return None };
            let found = self.look_up(&source, name, is_prefix)?;
            self.reached.push(Target::Module(source));
            Some(found)
        })
    }
}
