//! Holds a [`Document`] and its splices to serde_json's tree of the same text.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::{Document, Fragment, Indexed, Json, MAX_DEPTH, Splices};

/// The strings, numbers and brackets of valid JSON.
static TOKEN: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#""(?:[^"\\]|\\.)*"|-?[0-9][0-9.eE+-]*|[\[\]{}]"#).unwrap());
static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\\u[dD][89abAB]..\\u[dD][c-fC-F]..|(?<lone>\\u[dD][89a-fA-F]..)|\\.").unwrap()
});

/// JSON, then a NUL and the bytes that choose the splices. Those are read as a later document too.
pub(crate) fn fuzz_document(bytes: &[u8]) {
    let (bytes, choices) = match bytes.iter().rposition(|byte| *byte == 0) {
        Some(at) => (&bytes[..at], &bytes[at + 1..]),
        None => (bytes, bytes),
    };
    let text = str::from_utf8(bytes).ok().filter(|text| is_acceptable(text));
    let document = Document::from_bytes(bytes);
    assert_eq!(document.is_ok(), text.is_some(), "{:?}", document.as_ref().err());
    let (Ok(document), Some(text)) = (document, text) else { return };
    assert_eq!(document.splices().apply(), text);
    let Some(mut tree) = tree_of(text) else { return };
    assert_eq!(document.root().to_value().to_string(), tree.to_string());
    compare(document.root(), &tree);

    let rest = choices;
    let mut choices = choices.iter().copied().cycle();
    let mut choose = || choices.next().unwrap_or_default();
    let mut splices = document.splices();
    if choose() % 4 == 1 {
        splices = splices.indented();
    }
    change(document.root(), &mut tree, &mut splices, &mut choose);
    let spliced = splices.apply();
    assert_eq!(tree_of(&spliced).map(|it| it.to_string()), Some(tree.to_string()), "{spliced}");
    [spliced.as_bytes(), rest].into_iter().for_each(|later| compare_after(bytes, later));
}

/// An `earlier` document changes nothing in how a `later` one is read.
fn compare_after(earlier: &[u8], later: &[u8]) {
    let index = |bytes: &[u8], earlier| Indexed::new(bytes.to_vec().into(), earlier);
    let outline = |indexed: &Indexed| {
        let document = indexed.document();
        for item in document.root().fields().flat_map(|(_, list)| list.items()) {
            let digest = xxhash_rust::xxh3::xxh3_64(item.raw().as_bytes());
            assert_eq!(item.digest(|| digest), digest);
        }
        format!("{:?}", document.index.spans)
    };
    let earlier = index(earlier, None).unwrap();
    outline(&earlier);
    let [alone, after] = [None, Some(&earlier)].map(|earlier| index(later, earlier));
    assert_eq!(alone.as_ref().map(outline), after.as_ref().map(outline));
}

/// Asked for no value, serde_json takes lone surrogates, and any number and depth.
fn is_acceptable(text: &str) -> bool {
    let mut depths = TOKEN.find_iter(text).scan(0, |depth, token| {
        match token.as_str() {
            "[" | "{" => *depth += 1,
            "]" | "}" => *depth -= 1,
            _ => {}
        }
        Some(*depth)
    });
    serde_json::from_str::<IgnoredAny>(text.trim_start_matches('\u{feff}')).is_ok()
        && depths.all(|depth: usize| depth <= MAX_DEPTH)
}

/// With U+FFFD for a lone surrogate, and a string for a number that is too large. `None` if it has
/// the key by which serde_json knows its own raw values.
fn tree_of(text: &str) -> Option<Value> {
    let mend = |it: &Captures<'_>| it.name("lone").map_or(&it[0], |_| r"\ufffd").to_owned();
    let mut is_reserved = false;
    let plain = TOKEN.replace_all(text.trim_start_matches('\u{feff}'), |token: &Captures<'_>| {
        let token = &token[0];
        if token.starts_with('"') {
            let token = ESCAPE.replace_all(token, mend);
            is_reserved |=
                serde_json::from_str::<String>(&token).unwrap().starts_with("$serde_json");
            token.into_owned()
        } else if token.len() > 1 && serde_json::from_str::<Value>(token).is_err() {
            format!("\"{token}\"")
        } else {
            token.into()
        }
    });
    (!is_reserved).then(|| serde_json::from_str(&plain).expect("it is JSON"))
}

fn compare(json: Json<'_>, tree: &Value) {
    let raw = json.raw();
    assert_eq!((raw.trim(), tree_of(raw).as_ref()), (raw, Some(tree)));
    assert_eq!(
        [json.is_present(), json.is_set(), json.is_true(), json.is_object(), json.is_array()],
        [true, !tree.is_null(), *tree == true, tree.is_object(), tree.is_array()]
    );
    assert_eq!(json.as_u64(), tree.as_u64());
    let text = tree.as_str().filter(|_| raw.starts_with('"'));
    assert_eq!((json.is_text(), json.text().as_deref()), (text.is_some(), text));
    assert_eq!(json.is(text.unwrap_or(raw)), text.is_some());
    assert!(!json.is(&format!("{}a", text.unwrap_or_default())));
    assert_eq!(json.get("a").is_present(), tree.get("a").is_some());

    let items = tree.as_array().map_or(&[][..], Vec::as_slice);
    assert_eq!(json.items().count(), items.len());
    json.items().zip(items).for_each(|(json, item)| compare(json, item));

    let mut keys: Vec<_> = json.fields().map(|(key, _)| key.text().unwrap()).collect();
    let (given, mut seen) = (keys.len(), HashSet::new());
    keys.retain(|key| seen.insert(key.clone()));
    assert_eq!(json.expect_object().is_ok(), tree.is_object() && keys.len() == given);
    let fields = tree.as_object().into_iter().flatten();
    assert_eq!(keys, tree.as_object().iter().flat_map(|it| it.keys().cloned()).collect::<Vec<_>>());
    fields.for_each(|(key, value)| compare(json.get(key), value));
}

/// Makes the same changes, at every depth, as splices and in the tree.
fn change<'d>(
    json: Json<'d>,
    tree: &mut Value,
    splices: &mut Splices<'d>,
    choose: &mut dyn FnMut() -> u8,
) {
    let new = json!({"new": ["\"é\n", choose()]});
    match tree {
        Value::String(text) if json.is_text() => {
            let mut ends = [0; 4].map(|_| text.floor_char_boundary(choose().into()));
            ends.sort_unstable();
            // To delete all between two lone surrogates would make them a pair.
            let least = if text.contains('\u{fffd}') { "-" } else { "" };
            let mut pick = || [least, "\"\\\n", "😀"][usize::from(choose() % 3)];
            let edits = [(ends[0]..ends[1], pick()), (ends[2]..ends[3], pick())];
            splices.edit_text(json, edits.clone());
            edits.into_iter().rev().for_each(|(range, with)| text.replace_range(range, with));
            if choose() % 8 == 1 {
                splices.embed(json, &json!([{"text": null, "a": 1}, new]).into());
                *tree = json!([{"text": text, "a": 1}, new]);
            }
        }
        Value::Array(items) => {
            let mut pairs: Vec<_> = json.items().zip(std::mem::take(items)).collect();
            let turn = usize::from(choose() % 4).min(pairs.len());
            pairs.rotate_left(turn);
            splices.reorder(json, pairs.iter().map(|(item, _)| *item).collect());
            for (item, mut value) in pairs {
                change(item, &mut value, splices, choose);
                if choose() % 4 == 1 {
                    splices.insert(json, Some(item), &new.clone().into());
                    items.push(new.clone());
                }
                if choose() % 4 == 1 { splices.remove_item(json, item) } else { items.push(value) }
            }
            if choose() % 4 == 1 {
                splices.insert(json, None, &new.clone().into());
                items.push(new);
            }
        }
        Value::Object(fields) => {
            let adds = choose() % 4 == 1 && !fields.contains_key("z\"");
            fields.retain(|key, value| {
                change(json.get(key), value, splices, choose);
                let choice = choose() % 8;
                if choice == 1 {
                    splices.remove_field(json, key);
                } else if choice == 2 {
                    splices.set(json, key, new.clone());
                    *value = new.clone();
                }
                choice != 1
            });
            if adds {
                splices.set(json, "z\"", new.clone());
                fields.insert("z\"".into(), new);
            }
        }
        _ => {}
    }
    // The value as it came, so the changes inside it are lost.
    if choose() % 16 == 1 {
        splices.replace(json, Fragment::Array(vec![json.into()]));
        *tree = json!([tree_of(json.raw())]);
    }
}
