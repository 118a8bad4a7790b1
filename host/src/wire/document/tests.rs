use proptest::prelude::*;
use proptest::sample::{Index, select};
use serde_json::{Value, json};

use super::*;
use crate::base::testing::seeded;

/// Characters that need escapes, that take several bytes, and that look like JSON.
const TEXT: &str = "[a-c\"\\\\/\n\t,:{}\\[\\]<é中😀]{0,6}";

fn tree() -> impl Strategy<Value = Value> {
    let scalar = prop_oneof![
        select(vec![json!(null), json!(true), json!(0), json!(-1.5)]),
        TEXT.prop_map(Value::from),
    ];
    scalar.prop_recursive(4, 40, 5, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..5).prop_map(Value::from),
            prop::collection::vec((TEXT, inner), 0..5).prop_map(Value::from_iter),
        ]
    })
}

/// `value` with blanks and escapes as `choices` say.
fn spell(value: &Value, choices: &mut dyn FnMut() -> u8) -> String {
    let quote = |text: &str, choices: &mut dyn FnMut() -> u8| {
        let letters = text.chars().map(|c| match choices() % 3 {
            0 => c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect(),
            _ => json!(c).to_string().replacen('"', "", 1).strip_suffix('"').unwrap().to_owned(),
        });
        format!("\"{}\"", letters.collect::<String>())
    };
    let [before, inside, after] = [0; 3].map(|_| ["", "", " ", "\r\n\t"][choices() as usize % 4]);
    let bare = match value {
        Value::String(text) => quote(text, choices),
        Value::Array(items) => {
            let items: Vec<String> = items.iter().map(|item| spell(item, choices)).collect();
            format!("[{inside}{}]", items.join(","))
        }
        Value::Object(fields) => {
            let fields = fields.iter().map(|(key, field)| {
                format!("{}{inside}:{}", quote(key, choices), spell(field, choices))
            });
            format!("{{{inside}{}}}", fields.collect::<Vec<_>>().join(","))
        }
        scalar => scalar.to_string(),
    };
    [before, &bare, after].concat()
}

fn chooser(choices: &[u8]) -> impl FnMut() -> u8 {
    let mut endless = choices.iter().copied().cycle();
    move || endless.next().unwrap()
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
        _ if choose() < 20 => {
            splices.replace(json, new.clone());
            *tree = new;
        }
        Value::String(text) => {
            let mut ends = [0; 4].map(|_| text.floor_char_boundary(choose() as usize % 12));
            ends.sort_unstable();
            let edits = [(ends[0]..ends[1], "\"1\n"), (ends[2]..ends[3], "😀")];
            splices.edit_text(json, edits.clone());
            edits.into_iter().rev().for_each(|(range, new)| text.replace_range(range, new));
        }
        Value::Array(items) => {
            let mut pairs: Vec<_> = json.items().zip(std::mem::take(items)).collect();
            if choose() < 80 {
                pairs.reverse();
            }
            splices.reorder(json, pairs.iter().map(|(item, _)| *item).collect());
            for (item, mut value) in pairs {
                change(item, &mut value, splices, choose);
                if choose() < 50 {
                    splices.insert(json, Some(item), &new.clone().into());
                    items.push(new.clone());
                }
                if choose() < 50 { splices.remove_item(json, item) } else { items.push(value) }
            }
            if choose() < 80 {
                splices.insert(json, None, &new.clone().into());
                items.push(new);
            }
        }
        Value::Object(fields) => {
            fields.retain(|key, value| {
                change(json.get(key), value, splices, choose);
                let is_kept = choose() > 50;
                if !is_kept {
                    splices.remove_field(json, key);
                }
                is_kept
            });
            if choose() < 80 {
                splices.set(json, "z\"", new.clone());
                fields.insert("z\"".into(), new);
            }
        }
        _ => {}
    }
}

proptest! {
    #![proptest_config(seeded(1000))]

    #[test]
    fn with_no_splice_it_reads_as_its_tree_and_gives_back_its_bytes(
        tree in tree(),
        choices in prop::collection::vec(any::<u8>(), 1..40),
    ) {
        let text = spell(&tree, &mut chooser(&choices));
        let document = Document::parse(&text).unwrap();
        prop_assert_eq!(document.root().to_value().to_string(), tree.to_string());
        prop_assert_eq!(&document.splices().apply(), &text);
    }

    #[test]
    fn splices_equal_the_same_edits_on_a_tree(
        mut tree in tree(),
        choices in prop::collection::vec(any::<u8>(), 1..200),
    ) {
        let text = spell(&tree, &mut chooser(&choices));
        let document = Document::parse(&text).unwrap();
        let mut splices = document.splices();
        change(document.root(), &mut tree, &mut splices, &mut chooser(&choices));
        let spliced: Value = serde_json::from_str(&splices.apply()).unwrap();
        prop_assert_eq!(spliced.to_string(), tree.to_string());
    }

    #[test]
    fn strings_of_any_length_are_read_and_written_as_a_plain_parser_does(
        raw in r#"([aé]{0,33}(\\{2}|\\["ntrbf/]|\\u00[01e][9a]|\\ud83d\\ude00){0,20}){0,4}"#,
        damage in r#"(\\|"|\n|\\x|\\u12g4)?"#,
        at in any::<Index>(),
    ) {
        let mut raw = format!("\"{raw}\"");
        raw.insert_str(raw.ceil_char_boundary(1 + at.index(raw.len())), &damage);
        let document = Document::parse(&raw);
        prop_assert_eq!(document.is_ok(), serde_json::from_str::<serde::de::IgnoredAny>(&raw).is_ok());
        if let (Ok(document), Ok(text)) = (document, serde_json::from_str::<String>(&raw)) {
            prop_assert_eq!(&document.root().text().unwrap(), &text);
            let enough = at.index(text.len() + 1);
            let start = document.root().text_start(enough).unwrap();
            prop_assert!(start.len() >= enough && text.starts_with(&*start));
            prop_assert_eq!(string::quote(&text), json!(text).to_string());
        }
    }

    #[test]
    fn it_takes_just_what_a_plain_parser_takes(
        tree in tree(),
        at in any::<Index>(),
        damage in "[,:\"\\\\{}\\[\\]0 ]?",
    ) {
        let mut text = tree.to_string();
        let at = text.floor_char_boundary(at.index(text.len()));
        text.replace_range(at..text.ceil_char_boundary(at + 1), &damage);
        let read = Document::parse(&text).ok().map(|document| document.root().to_value());
        prop_assert_eq!(read, serde_json::from_str::<Value>(&text).ok());
    }
}

#[test]
fn every_byte_around_a_splice_stays() {
    let text =
        "\u{feff}{ \"a\" : [1e999 ,\t2,3 ],\r\n \"s\": \"\\ud83d\\u00e9 a\\/b\\ud83d\\ude00!\" }\n";
    let document = Document::parse(text).unwrap();
    let (root, mut splices) = (document.root(), document.splices());
    assert_eq!(root.get("s").text().unwrap(), "\u{fffd}é a/b😀!");
    splices.edit_text(root.get("s"), [(5..6, "\n"), (13..13, "?")]);
    splices.insert(root.get("a"), None, &json!(4).into());
    splices.set(root, "b", "x");
    let expected = "\u{feff}{ \"a\" : [1e999 ,\t2,3,4 ],\r\n \"s\": \"\\ud83d\\u00e9\\na\\/b\\ud83d\\ude00?!\",\r\n \"b\": \"x\" }\n";
    assert_eq!(splices.apply(), expected);
}

#[test]
fn of_a_repeated_key_the_last_is_read_and_all_are_removed() {
    let document = Document::parse(r#"{"a":1,"b":2,"\u0061":3}"#).unwrap();
    assert_eq!(document.root().get("a").as_u64(), Some(3));
    let mut splices = document.splices();
    splices.remove_field(document.root(), "a");
    assert_eq!(splices.apply(), r#"{"b":2}"#);
}

#[test]
fn in_an_indented_document_new_values_are_indented_too() {
    let text = format!("{:#}", json!({"a": [{"b": 1}], "c": 2}));
    let (document, new) = (Document::parse(&text).unwrap(), json!({"n": [1]}));
    let (root, mut splices) = (document.root(), document.splices().indented());
    splices.insert(root.get("a"), None, &new.clone().into());
    ["c", "d"].into_iter().for_each(|key| splices.set(root, key, new.clone()));
    assert_eq!(splices.apply(), format!("{:#}", json!({"a": [{"b": 1}, new], "c": new, "d": new})));
}

#[test]
fn too_many_values_for_a_tree_are_compared_as_written() {
    for (count, is_tree) in [(MAX_TREE_VALUES - 1, true), (MAX_TREE_VALUES, false)] {
        let text = json!(vec![0; count as usize]).to_string();
        assert_eq!(Document::parse(&text).unwrap().root().to_value().is_array(), is_tree);
    }
}

#[test]
fn nesting_is_taken_up_to_the_limit() {
    let nested = |depth: usize| "[".repeat(depth) + &"]".repeat(depth);
    assert!(Document::parse(&nested(MAX_DEPTH)).is_ok());
    let error = Document::parse(&nested(MAX_DEPTH + 1)).unwrap_err();
    assert!(error.to_string().contains("100 levels deep"));
}
