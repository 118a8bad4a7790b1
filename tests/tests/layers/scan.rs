//! Finds the modules, imports and paths of Rust source. It reads tokens and not syntax, so that it
//! sees into macros and attributes too.

use std::collections::{BTreeMap, BTreeSet};

use proc_macro2::{Delimiter, Spacing, TokenStream, TokenTree};

/// The segments of a path. A module's path starts below `crate`.
pub type Path = Vec<String>;
pub type Modules = BTreeMap<Path, Module>;

const ITEM_KEYWORDS: [&str; 8] =
    ["const", "enum", "fn", "static", "struct", "trait", "type", "union"];

#[derive(Default)]
pub struct Module {
    pub file: String,
    /// The names of its own items.
    pub items: BTreeSet<String>,
    /// What each `use` brings in, by the name that it gets here.
    pub imports: BTreeMap<String, Path>,
    /// What stands before each `::*`.
    pub globs: Vec<Path>,
    /// Every path, in a `use` or inline.
    pub paths: BTreeSet<Path>,
    /// Names that stand alone, which a glob may have brought in.
    pub names: BTreeSet<String>,
}

pub fn scan_file(modules: &mut Modules, file: &str, source: &str) {
    let mut path: Path = file.trim_end_matches(".rs").split('/').map(String::from).collect();
    if file == "lib.rs" || file.ends_with("/mod.rs") {
        path.pop();
    }
    let tokens = source.parse().unwrap_or_else(|error| panic!("{file} is not Rust: {error}"));
    scan(modules, file, &path, tokens);
}

fn scan(modules: &mut Modules, file: &str, here: &Path, tokens: TokenStream) {
    let tokens: Vec<TokenTree> = tokens.into_iter().collect();
    let words: Vec<String> = tokens.iter().map(word).collect();
    let words: Vec<&str> = words.iter().map(String::as_str).collect();
    modules.entry(here.clone()).or_default().file = file.into();
    let mut at = 0;
    while at < tokens.len() {
        let module = modules.get_mut(here).expect("it was just added");
        at += match (&words[at..], &tokens[at..]) {
            (["mod", name, "{}", ..], [_, _, TokenTree::Group(body), ..]) => {
                scan(modules, file, &child(here, name), body.stream());
                3
            }
            (["mod", _, ";", ..], _) => 3,
            (rest @ (["use", next, ..] | ["extern", next @ "crate", ..]), tokens)
                if *next != "<" =>
            {
                let start = if rest[0] == "use" { 1 } else { 2 };
                let end = rest.iter().position(|word| *word == ";").unwrap_or(rest.len());
                module.add_use(Path::new(), &tokens[start..end]);
                end
            }
            (["macro_rules", "!", name, ..], _) => {
                module.items.insert((*name).into());
                3
            }
            ([keyword, name, ..], [_, TokenTree::Ident(_), ..])
                if ITEM_KEYWORDS.contains(keyword) =>
            {
                module.items.insert((*name).into());
                1
            }
            (rest @ [_, "::", ":", ..], tokens @ [TokenTree::Ident(_), ..]) => {
                let mut path = vec![rest[0].to_owned()];
                let mut end = 1;
                while let (["::", ":", next, ..], [_, _, TokenTree::Ident(_), ..]) =
                    (&rest[end..], &tokens[end..])
                {
                    path.push((*next).into());
                    end += 3;
                }
                module.paths.insert(path);
                end
            }
            // A field, a method or a parameter names no item.
            ([_, ":", ..], [TokenTree::Ident(_), ..]) => 1,
            ([".", ".", ..], _) => 2,
            ([".", ..], [_, TokenTree::Ident(_), ..]) => 2,
            ([name, ..], [TokenTree::Ident(_), ..]) => {
                module.names.insert((*name).into());
                1
            }
            // As in `#[serde(with = "crate::base::text")]`.
            (["=", text, ..], _)
                if text.starts_with("\"crate::") || text.starts_with("\"super::") =>
            {
                module.paths.insert(text.trim_matches('"').split("::").map(String::from).collect());
                2
            }
            (_, [TokenTree::Group(group), ..]) => {
                scan(modules, file, here, group.stream());
                1
            }
            _ => 1,
        };
    }
}

impl Module {
    /// Adds one branch of a `use`, which follows `path`.
    fn add_use(&mut self, mut path: Path, tokens: &[TokenTree]) {
        let mut alias = None;
        for (index, token) in tokens.iter().enumerate() {
            match (token, word(token).as_str()) {
                (TokenTree::Group(group), _) => {
                    let inner: Vec<TokenTree> = group.stream().into_iter().collect();
                    let branches = inner.split(|token| word(token) == ",");
                    for branch in branches.filter(|branch| !branch.is_empty()) {
                        self.add_use(path.clone(), branch);
                    }
                    return;
                }
                (_, "*") => {
                    self.paths.insert(path.clone());
                    return self.globs.push(path);
                }
                (_, "as") => {
                    alias = tokens.get(index + 1).map(word);
                    break;
                }
                (_, "self") if !path.is_empty() => {}
                (TokenTree::Ident(_), segment) => path.push(segment.into()),
                _ => {}
            }
        }
        self.imports.extend(alias.or(path.last().cloned()).map(|name| (name, path.clone())));
        self.paths.insert(path);
    }
}

pub fn child(parent: &[String], name: &str) -> Path {
    [parent, &[name.into()]].concat()
}

/// A token's text, without what a group holds. The first colon of a path separator is `::`.
fn word(token: &TokenTree) -> String {
    match token {
        TokenTree::Group(group) if group.delimiter() == Delimiter::Brace => "{}".into(),
        TokenTree::Group(_) => "()".into(),
        TokenTree::Punct(mark) if (mark.as_char(), mark.spacing()) == (':', Spacing::Joint) => {
            "::".into()
        }
        other => other.to_string().trim_start_matches("r#").into(),
    }
}
