use serde_json::{Value, json};

use super::schema::dropped_by;

/// The dropped rules, without their heading.
fn check(old: &Value, new: &Value) -> Result<String, String> {
    dropped_by(old, new, &mut 0).map(|text| text.lines().skip(1).collect::<Vec<_>>().join("\n"))
}

/// For the schemas of one property, `a`.
fn check_property(old: Value, new: Value) -> Result<String, String> {
    let [old, new] = [old, new].map(|it| json!({"type": "object", "properties": {"a": it}}));
    check(&old, &new)
}

fn tree() -> Value {
    json!({"type": "object", "properties": {"root": {"$ref": "#/$defs/Node"}}, "$defs": {"Node": {
        "type": "object", "description": "A node.", "required": ["name"], "properties": {
            "name": {"type": "string", "minLength": 1},
            "children": {"type": "array", "items": {"$ref": "#/$defs/Node"}}}}}})
}

fn tree_cut_off() -> Value {
    json!({"type": "OBJECT", "properties": {"root": {
        "type": "OBJECT", "description": "A node.", "required": ["name"], "properties": {
            "name": {"type": "STRING"},
            "children": {"type": "ARRAY", "items": {"type": "OBJECT"}}}}}})
}

#[test]
fn a_dialects_respellings_drop_nothing() {
    let kind = |name: &str| json!({"properties": {"kind": {"const": name}}, "required": ["kind"]});
    for (old, new) in [
        (json!({"type": ["string", "null"]}), json!({"type": "STRING", "nullable": true})),
        (
            json!({"anyOf": [{"type": "string", "minLength": 1}, {"type": "null"}]}),
            json!({"type": "string", "minLength": 1.0, "nullable": true}),
        ),
        (json!({"const": "x"}), json!({"type": "string", "enum": ["x"], "format": "enum"})),
        (json!({"enum": ["x", null]}), json!({"enum": ["x"], "nullable": true})),
        (json!({"oneOf": [{"const": "x"}, {"const": "y"}]}), json!({"enum": ["y", "x"]})),
        (json!({"oneOf": [kind("x"), kind("y")]}), json!({"anyOf": [kind("x"), kind("y")]})),
        (
            json!({"oneOf": [kind("x"), kind("y")]}),
            json!({"type": "object", "properties": {"kind": {"enum": ["x", "y"]}}, "required": ["kind"]}),
        ),
        (
            json!({"type": ["string", "integer"]}),
            json!({"anyOf": [{"type": "string"}, {"type": "integer"}]}),
        ),
        (
            json!({"allOf": [{"enum": [1, 2], "description": "One."}, {"enum": [2, 3], "description": "Two."}]}),
            json!({"type": "integer", "enum": [2], "description": "One. Two."}),
        ),
        (json!({}), json!({"type": "string"})),
        (json!(true), json!({"type": "string"})),
        (json!({"type": "array"}), json!({"type": "array", "items": {"type": "string"}})),
        (
            json!({"title": "A", "properties": {"b": {}}, "additionalProperties": true}),
            json!({"properties": {"b": {}}, "propertyOrdering": ["b"], "required": []}),
        ),
        (json!({"maximum": i64::MAX}), json!({"maximum": 9_223_372_036_854_776_000_u64})),
    ] {
        assert_eq!(check_property(old.clone(), new), Ok(String::new()), "{old}");
    }
}

#[test]
fn each_dropped_constraint_is_put_in_words() {
    for (old, new, words) in [
        (
            json!({"type": "integer", "exclusiveMinimum": 0, "default": 20, "x-unit": "s"}),
            json!({"type": "number", "minimum": 0}),
            r#"- `a`: type integer; exclusiveMinimum 0; default 20; x-unit "s""#,
        ),
        (
            json!({"enum": [1, 2, null]}),
            json!({"type": "integer"}),
            "- `a`: may be null; one of 1, 2",
        ),
        (json!({"additionalProperties": false}), json!({}), "- `a`: no other properties"),
        (json!({"required": ["gone"]}), json!({}), r#"- `a`: required "gone""#),
        (
            json!({"anyOf": [{"required": ["x"]}, {"required": ["y"]}]}),
            json!({}),
            r#"- `a`: required "x" in some cases; required "y" in some cases"#,
        ),
        (
            json!({"additionalProperties": {"properties": {"b": {"type": "string", "description": "Bee."}}}}),
            json!({"type": "object"}),
            r#"- `a.*.b`: type string; "Bee.""#,
        ),
        (
            json!({"prefixItems": [{"type": "string"}, {"type": "string", "format": "uri"}]}),
            json!({"items": {"type": "string"}}),
            "- `a[0]`: type string\n- `a[1]`: type string; format \"uri\"",
        ),
        (
            json!({"description": "Here.", "allOf": [{"description": "There."}]}),
            json!({"description": "Here."}),
            r#"- `a`: "There.""#,
        ),
        (json!({"$ref": "other.json"}), json!({}), r#"- `a`: $ref "other.json""#),
    ] {
        assert_eq!(check_property(old, new).as_deref(), Ok(words));
    }
}

#[test]
fn a_rewrite_that_loses_adds_or_forces_something_is_refused_with_the_place() {
    let object = || json!({"properties": {"b": {"description": "Bee."}}, "required": ["b"]});
    let optional = || json!({"properties": {"b": {"description": "Bee."}}});
    let either = || json!({"anyOf": [{"enum": ["x", "y"]}, {"type": "integer"}]});
    for (old, new, cause) in [
        (object(), json!({}), "loses the property `b`, at `a`"),
        (json!({"items": object()}), json!({}), "loses the property `b`, at `a[]`"),
        (object(), optional(), r#"no longer requires "b""#),
        (optional(), object(), r#"adds `required` "b""#),
        (optional(), json!({"properties": {"b": {}}}), "loses the description, at `a.b`"),
        (
            optional(),
            json!({"properties": {"b": {"description": "Bee. Sting."}}}),
            "changes a description",
        ),
        (json!({}), object(), "adds the property `b`"),
        (json!({}), json!({"const": "x"}), r#"adds `enum` "x""#),
        (json!({}), json!({"default": 1}), "adds `default` 1"),
        (json!({}), json!({"additionalProperties": false}), "adds `additionalProperties` false"),
        (json!({"pattern": "x"}), json!({"pattern": "y"}), r#"adds `pattern` "y""#),
        (json!({"default": "x"}), json!({"const": "x"}), r#"adds `enum` "x""#),
        (json!({"enum": ["x", "y"]}), json!({"const": "x"}), r#"rules out the value "y""#),
        (
            json!({"enum": ["x", "y"]}),
            json!({"enum": ["x", "y"], "const": "x"}),
            "rules out the value",
        ),
        (
            json!({"const": 9_007_199_254_740_993_u64}),
            json!({"const": 9_007_199_254_740_992_u64}),
            "adds `enum`",
        ),
        (either(), json!({"anyOf": [{"const": "x"}, {"type": "integer"}]}), "rules out the value"),
        (either(), json!({"enum": ["x", "y"]}), "only the values that it lists"),
        (
            json!({"type": ["string", "integer"]}),
            json!({"type": "string"}),
            "rules out the type `integer`",
        ),
        (
            json!({"type": "string"}),
            json!({"type": "string", "nullable": true}),
            "adds the type `null`",
        ),
        (json!({"enum": [1]}), json!({"type": "string"}), "adds the type `string`"),
        (
            json!({"anyOf": [{"pattern": "x"}, {}]}),
            json!({"pattern": "x"}),
            "one branch's `pattern`",
        ),
    ] {
        let problem = check_property(old, new).unwrap_err();
        assert!(problem.contains(cause), "{problem}, and not {cause}");
    }
    assert!(check(&json!({}), &json!({"type": "string"})).unwrap_err().contains("an object"));
}

#[test]
fn a_recursive_schema_may_be_kept_or_cut_off_but_other_references_stay_whole() {
    assert_eq!(check(&tree(), &tree()), Ok(String::new()));
    assert_eq!(
        check(&tree(), &tree_cut_off()).unwrap(),
        "- `root.name`: minLength 1\n- `root.children[]`: has the same form as `root`"
    );
    let too_soon = json!({"properties": {"root": {"type": "object", "description": "A node."}}});
    assert_eq!(check(&tree(), &too_soon).unwrap_err(), "loses the property `name`, at `root`");

    let cycle = json!({"$ref": "#/$defs/a%20b", "$defs": {"a b": {"allOf": [{"$ref": "#"}]}}});
    assert_eq!(check(&cycle, &json!({"type": "object"})), Ok(String::new()));
}

/// Each of `levels` definitions uses the next twice, as `twice` arranges them.
fn doubling(levels: usize, twice: fn(Value) -> Value, last: Value) -> Value {
    let level = |at: usize| (at.to_string(), twice(json!({"$ref": format!("#/$defs/{}", at + 1)})));
    let definitions = Value::from_iter((0..levels).map(level).chain([(levels.to_string(), last)]));
    json!({"$ref": "#/$defs/0", "$defs": definitions})
}

#[test]
fn references_that_multiply_are_compared_once_or_reach_the_bound() {
    let as_properties = |next| json!({"properties": {"l": next, "r": next}});
    let old = doubling(40, as_properties, json!({"properties": {"n": {"minimum": 1}}}));
    let new = doubling(40, as_properties, json!({"properties": {"n": {}}}));
    let words = check(&old, &new).unwrap();
    assert!(words.contains(".n`: minimum 1") && words.contains("- `r.l`: as for `l.l`"), "{words}");

    let as_branches = |next| json!({"anyOf": [next, next]});
    for levels in [22, 5000] {
        let old = doubling(levels, as_branches, json!({}));
        assert!(check(&old, &json!({})).unwrap_err().contains("too large or too deeply nested"));
    }
}

/// `value`, with one key, item or string changed or added to say `word`, in every way.
fn with_word(value: &Value, word: &str) -> Vec<Value> {
    let keywords = "description title $comment $ref $defs type enum const default required properties \
                    items prefixItems additionalProperties patternProperties anyOf not nullable format \
                    propertyOrdering examples";
    let holders = [
        json!(word),
        json!([word]),
        json!({word: {}}),
        json!({"title": word}),
        json!([{"description": word}]),
        json!({"Node": {"description": word}}),
    ];
    let mut all = holders.to_vec();
    match value {
        Value::Object(fields) => {
            let keys = keywords.split_whitespace().chain([word]);
            let added = keys.flat_map(|key| holders.iter().map(move |it| (key, it.clone())));
            let changed = fields.iter().flat_map(|(key, inner)| {
                with_word(inner, word).into_iter().map(move |it| (key.as_str(), it))
            });
            for (key, inner) in added.chain(changed) {
                let mut copy = value.clone();
                copy[key] = inner;
                all.push(copy);
            }
        }
        Value::Array(items) => {
            all.extend(holders.map(|it| items.iter().cloned().chain([it]).collect()));
        }
        Value::String(text) => all.push(format!("{text} {word}").into()),
        _ => {}
    }
    all
}

#[test]
fn no_part_of_a_rewrite_can_carry_a_new_word() {
    for new in [tree(), tree_cut_off()] {
        for smuggling in with_word(&new, "canary") {
            assert!(check(&tree(), &smuggling).is_err(), "{smuggling}");
        }
    }
}

#[test]
fn nothing_moves_from_one_branch_to_another() {
    let object = |kind: &str, n: &Value| json!({"properties": {"kind": {"const": kind}, "n": n}});
    let requiring = |mut branch: Value| {
        branch["required"] = json!(["n"]);
        branch
    };
    let (bounded, free) = (json!({"type": "integer", "maximum": 5}), json!({"type": "integer"}));
    let (text, bare) =
        (json!({"type": "string"}), |kind| json!({"properties": {"kind": {"const": kind}}}));
    let deep = |n: &Value| json!({"items": {"properties": {"m": n}}});
    for (old, new) in [
        (
            [json!({"type": "string", "format": "uri"}), json!({"type": "integer"})],
            [json!({"type": "string"}), json!({"type": "integer", "format": "uri"})],
        ),
        (
            [json!({"maxLength": 5}), json!({"pattern": "x"})],
            [json!({}), json!({"pattern": "x", "maxLength": 5})],
        ),
        ([object("x", &bounded), object("y", &free)], [object("x", &free), object("y", &bounded)]),
        ([object("x", &text), object("y", &free)], [object("x", &free), object("y", &text)]),
        (
            [object("x", &deep(&bounded)), object("y", &deep(&free))],
            [object("x", &deep(&free)), object("y", &deep(&bounded))],
        ),
        (
            [requiring(object("x", &free)), object("y", &free)],
            [object("x", &free), requiring(object("y", &free))],
        ),
        ([object("x", &free), bare("y")], [bare("x"), object("y", &free)]),
    ] {
        let reversed = json!({"anyOf": [old[1], old[0]]});
        let [old, new] = [old, new].map(|branches| json!({"anyOf": branches}));
        assert_eq!(check_property(old.clone(), reversed), Ok(String::new()), "{old}");
        let problem = check_property(old.clone(), new).unwrap_err();
        assert!(problem.contains("to another branch, at `a`"), "{old}: {problem}");
    }
    let many =
        json!({"oneOf": Value::from_iter((0..500).map(|at| object(&at.to_string(), &free)))});
    assert_eq!(check_property(many.clone(), many), Ok(String::new()));
}
