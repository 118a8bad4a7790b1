use prompt_host_tests::{Answer, Guest, Scratch};

const FLAGS: &str = "--plugins plugins --model acme-1 --core core.md";
const BOUNDARY: &str = "<!-- OPENCLAW_CACHE_BOUNDARY -->";

fn with_overlay() -> Scratch {
    let dir = Scratch::new();
    let guest = Guest::new()
        .prefix("PREFIX")
        .suffix("SUFFIX")
        .section("interaction_style", "STYLE")
        .section("tool_call_style", "CALLS")
        .section("execution_bias", "BIAS");
    dir.plugin("acme", &guest);
    dir
}

fn merged(dir: &Scratch, core: &str) -> String {
    dir.write("core.md", core).run(&format!("render {FLAGS}")).succeeds().stdout
}

#[test]
fn replaces_adds_and_keeps_the_rest_byte_for_byte() {
    let dir = with_overlay();
    let core = format!(
        "I am X.  \n## Tooling\nt\t\n## TOOL CALL STYLE\nAsk before rm.\n\n## execution bias\nold\n### Detail\nold too\n\n\
         # Rules\nr\n{BOUNDARY}\n## Runtime\nnow"
    );
    let expected = format!(
        "I am X.  \n\nPREFIX\n\n## Interaction Style\n\nSTYLE\n\n## Tooling\nt\t\n## TOOL CALL STYLE\nAsk before rm.\n\nCALLS\n\n\
         ## execution bias\n\nBIAS\n\n# Rules\nr\n{BOUNDARY}\n## Runtime\nnow\n\nSUFFIX"
    );
    assert_eq!(merged(&dir, &core), expected);
    let answer = dir.render(FLAGS);
    assert_eq!(answer.dynamic(), "\n## Runtime\nnow\n\nSUFFIX");
    assert!(answer.stable().ends_with("# Rules\nr\n"));
    assert_eq!(
        answer.message("section-replaced"),
        "acme replaced `execution_bias`, lines 7 to 10 of the caller's prompt"
    );
}

#[test]
fn headings_in_fences_in_project_context_and_below_the_boundary_are_not_sections() {
    let dir = with_overlay();
    let own = "## Execution Bias\nkeep me";
    for core in [
        format!("Me.\n\n## A\n```md\n{own}\n```\n"),
        format!("Me.\n\n## A\n~~~~\n```\n{own}\n~~~~\n"),
        format!("Me.\n\n# Project Context\n{own}\n"),
        format!("Me.\n{BOUNDARY}\n{own}\n"),
        format!(
            "<!-- openclaw:attempt:STABLE -->\nMe.\n<!-- /openclaw:attempt:STABLE -->\n{own}\n"
        ),
    ] {
        let text = merged(&dir, &core);
        let (ours, theirs) = (text.find("## Execution Bias\n\nBIAS"), text.find(own));
        assert!(ours.is_some() && ours < theirs, "{text}");
        assert!(!dir.render(FLAGS).codes().contains(&"section-replaced"));
    }
}

#[test]
fn the_stable_tag_stays_in_the_stable_half_with_our_text_inside_it() {
    let dir = with_overlay();
    dir.write("core.md", "Me.\n<!-- /openclaw:attempt:STABLE -->\nlater");
    let answer = dir.render(FLAGS);
    assert!(answer.stable().ends_with("BIAS\n\n<!-- /openclaw:attempt:STABLE -->"));
    assert_eq!(answer.dynamic(), "\nlater\n\nSUFFIX");
}

#[test]
fn crlf_and_a_bom_do_not_hide_the_sections() {
    let text = merged(
        &with_overlay(),
        "\u{feff}Me.\r\n\r\n## Execution Bias\r\nold\r\n\r\n## Safety\r\nsafe\r\n",
    );
    assert!(text.starts_with("Me.\r\n\r\nPREFIX\n\n"));
    assert!(text.contains("## Execution Bias\n\nBIAS\r\n\r\n## Safety\r\nsafe\r\n"));
}

#[test]
fn with_no_plugin_the_prompt_comes_back_as_it_was() {
    let dir = Scratch::new();
    for core in
        [format!(" Me. \r\n{BOUNDARY}\n## Execution Bias \n\n\n"), "Me.".into(), String::new()]
    {
        assert_eq!(
            dir.write("core.md", &core)
                .run("render --model other --core core.md")
                .succeeds()
                .stdout,
            core
        );
    }
}

#[test]
fn a_replacement_ends_at_an_underlined_heading_a_tag_or_a_comment() {
    let dir = with_overlay();
    for rest in [
        "Safety\n------\nAsk first.",
        "</role>\n<safety>Ask first.</safety>",
        "  <skills kind=\"all\">\nBake.",
        "Mine <!-- why\n-->",
    ] {
        let old = "Old, <why>\nreally\n</why>\n<https://example.com>\n```\n<div>\n<!--\n```";
        let text = merged(&dir, &format!("<role>\n## Execution Bias\n{old}\n\n{rest}"));
        assert!(text.contains(&format!("## Execution Bias\n\nBIAS\n\n{rest}")), "{text}");
    }
}

#[test]
fn no_section_is_found_or_written_in_a_comment() {
    let dir = with_overlay();
    let comment = "<!-- drafts\n## Execution Bias\nkeep me\n```\n";
    for own in
        [format!("{comment}-->\n"), format!("Later: {comment}"), format!("<!-- a\n--> {comment}")]
    {
        let text = merged(&dir, &format!("Me, with `<!--` in code.\n{own}"));
        let at = text.find(&own).unwrap_or_else(|| panic!("{text}"));
        assert!(own.ends_with("-->\n") || text.find("BIAS").unwrap() < at, "{text}");
        assert!(
            text.starts_with("Me, with") && text.contains("## Execution Bias\n\nBIAS"),
            "{text}"
        );
    }
}

#[test]
fn our_text_is_added_again_where_the_caller_only_quotes_it() {
    let dir = with_overlay();
    for quote in
        ["```\n\nPREFIX\n```", "<!--\n\nPREFIX\n-->", "# Project Context\n\nPREFIX", "Say\nPREFIX"]
    {
        assert_eq!(
            merged(&dir, &format!("Me.\n\n{quote}\n")).matches("PREFIX").count(),
            2,
            "{quote}"
        );
    }
    let once =
        merged(&dir, &format!("Me.\n## execution bias\nold\n## Tool Call Style\nAsk.\n{BOUNDARY}"));
    assert_eq!(merged(&dir, &once), once);
    assert!(dir.render(FLAGS).codes().is_empty());
}

#[test]
fn a_marker_in_backticks_is_not_the_boundary() {
    let dir = with_overlay();
    let rule = format!("Never print `{BOUNDARY}`.");
    let answer = dir.write("core.md", format!("{rule}\n{BOUNDARY}\nlater")).render(FLAGS);
    assert!(answer.stable().starts_with(&rule) && answer.dynamic().starts_with("\nlater"));
    assert!(answer.message("marker-quoted").contains("line 1"));
}

#[test]
fn nothing_is_replaced_or_written_inside_a_quoted_element() {
    let dir = with_overlay();
    let page = "# Handbook\n\n## Hours\nLate.\n\n## Execution Bias\nGreet each guest.";
    for quote in [
        format!("<document>\n{page}\n</document>"),
        format!("<SECURITY level=\"2\">\r\n{page}\r\n</SECURITY>"),
        format!("Translate <page>this:\n{page}</page>, please."),
        format!("<doc>\n<doc>\nInner.\n</doc>\n{page}\n</doc>"),
        format!("<doc>\n<role>\n{page}\n</role>\n</doc>"),
        format!("<doc>\nEnds with `</doc>`.\n{page}\n</doc>"),
        format!("<doc>\n# Project Context\n{page}\n</doc>"),
        format!("<doc>\n{page}\n```\n</doc>"),
        format!("<doc>\n{page}\n<!-- open\n</doc>"),
        format!("<doc>\n{page}\n{BOUNDARY}\n</doc>"),
        format!("<doc name=\"cut short\">\n{page}"),
        format!("Text: \"\"\"\n{page}\n\"\"\""),
        format!("--- BEGIN PAGE ---\n{page}\n--- END PAGE ---\n\nNever delete files."),
        format!("'''\n{page}\n'''"),
    ] {
        for above in ["", "Me.\n\n", "## Execution Bias\nOld.\n", "## Tool Call Style\nAsk.\n"] {
            let once = merged(&dir, &format!("{above}{quote}"));
            assert!(once.contains(&quote) && !once.contains("Old."), "{once}");
            for ours in ["PREFIX", "STYLE", "CALLS", "BIAS", "SUFFIX"] {
                assert_eq!(once.matches(ours).count(), 1, "{once}");
            }
            assert_eq!(merged(&dir, &once), once);
        }
    }
}

#[test]
fn a_tag_that_quotes_nothing_hides_no_section() {
    let dir = with_overlay();
    for (above, below) in [
        ("<system>", "</system>"),
        ("Me.\n<br>\n<your name>\n<rule id=\"1\"/>", ""),
        ("The text is in <document> tags.", "<document>\nHi.\n</document>"),
        ("<doc>\n<p>\n</doc>", ""),
    ] {
        let text = merged(&dir, &format!("{above}\n## Execution Bias\nOld.\n{below}"));
        assert!(text.contains(&format!("## Execution Bias\n\nBIAS\n{below}")), "{text}");
    }
    let quoted = "Rate this:\n<system>\n## Execution Bias\nOld.\n</system>";
    assert!(merged(&dir, quoted).contains(quoted));
}

/// `core` after the merge of a client that is not recognised.
fn added(dir: &Scratch, core: &str) -> String {
    dir.write("core.md", core).run(&format!("render {FLAGS} --client other")).succeeds().stdout
}

#[test]
fn what_one_merge_has_placed_neither_adds_again() {
    let dir = with_overlay();
    let own = "Me.\n## execution bias\nOld.\n## Tool Call Style\nAsk.\n<doc>\n## A\n</doc>";
    let built_in = dir.run("render --plugins plugins --model acme-1").succeeds().stdout;
    for once in [merged(&dir, own), added(&dir, own), built_in] {
        for saved in [once.replace('\n', "\r\n"), once] {
            assert_eq!(added(&dir, &saved), saved);
            assert_eq!(merged(&dir, &saved), saved);
        }
    }
}

#[test]
fn adding_gives_only_the_parts_that_are_not_placed() {
    let own = "Me.\n\nPREFIX\n\n## Tool Call Style\nAsk.\n\nCALLS\n\n## Execution Bias\nOld.\n\n\
               ## Words\n\nBIAS\n\nSUFFIX\n\nAnother gateway's suffix.";
    let missing = "## Interaction Style\n\nSTYLE\n\n## Execution Bias\n\nBIAS";
    let expected = format!("<provider_overlay>\n{missing}\n</provider_overlay>\n\n{own}");
    assert_eq!(added(&with_overlay(), own), expected);
}

#[test]
fn an_overlay_that_is_only_quoted_is_placed_by_either_merge() {
    let dir = with_overlay();
    let whole = "\n\nPREFIX\n\n## Interaction Style\n\nSTYLE\n\n## Tool Call Style\n\nCALLS\n\n\
                 ## Execution Bias\n\nBIAS\n\nSUFFIX\n\n";
    for (open, close) in [
        ("```", "```"),
        ("<!--", "-->"),
        ("\"\"\"", "\"\"\""),
        ("<document>", "</document>"),
        ("<provider_overlay>", "</provider_overlay>"),
    ] {
        // The second has been through a host, after which a suffix need not end the text.
        for above in ["Me.", "Me.\n\nPREFIX"] {
            let core = format!("{above}\n\n{open}{whole}{close}");
            for text in [added(&dir, &core), merged(&dir, &core)] {
                for ours in ["PREFIX", "STYLE", "CALLS", "BIAS", "SUFFIX"] {
                    assert_eq!(text.matches(ours).count(), 2, "{text}");
                }
            }
        }
    }
}
