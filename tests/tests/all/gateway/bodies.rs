//! Bodies that are valid JSON, but not as a serialiser would write it.

use prompt_host_tests::Script;
use regex::Regex;

use crate::gateway::apis::Api;
use crate::gateway::{Rig, by_sections};

impl Rig {
    /// What the upstream gets for these bytes.
    fn forwarded_text(&self, api: Api, body: &str) -> String {
        self.upstream.then(Script::head(400, &[]));
        self.server.send("POST", api.path(), &[], body).has_status(400);
        self.upstream.take_one().body
    }
}

#[test]
fn half_an_emoji_or_a_repeated_key_does_not_cost_the_overlay() {
    let rig = Rig::start("");
    let our_block = Regex::new(r"<provider_overlay>.*</provider_overlay>\\n\\n").unwrap();
    for rest in [
        r#""input": "cut \ud83d""#,
        r#""input": "hi", "\ud83d": 1"#,
        r#""input": "hi", "store": true, "store": false"#,
        r#""input": 0, "input": "hi""#,
        r#""input": "hi", "tools": null, "instructions": "cut \ud83d""#,
    ] {
        let sent =
            rig.forwarded_text(Api::Responses, &format!(r#"{{"model": "gpt-5.4", {rest}}}"#));
        assert!(sent.contains("Output Contract"), "{rest}");
        let own = our_block.replace(&sent, "");
        assert!(own.contains(rest.trim_end_matches('"')), "{rest} is not in {sent}");
    }
}

#[test]
fn escapes_and_blanks_survive_even_in_the_text_that_is_edited() {
    for flags in ["", "--placement tail"] {
        let rig = Rig::start_in(by_sections(), flags, &[]);
        let odd = r"caf\u00e9 a\/b";
        let system = format!(r"{odd}\n\n## Safety\n{odd}\n<!-- OPENCLAW_CACHE_BOUNDARY -->\nNow.");
        let start = format!("{{ \"model\" :\t\"gpt-5.4\" ,\r\n \"instructions\": \"{odd}");
        let body = format!("{}{system}\", \"input\": \"{odd}\" }}\n", start.replace(odd, ""));
        let sent = rig.forwarded_text(Api::Responses, &body);
        assert!(sent.starts_with(&start) && sent.ends_with(" }\n"), "{sent}");
        assert!(sent.contains("Output Contract") && sent.matches(odd).count() == 3, "{sent}");
    }
}

#[test]
fn a_body_of_tiny_values_is_read_up_to_a_limit_and_in_bounded_memory() {
    const MAX_VALUES: usize = 1_000_000;
    for (start, item, end, is_overlaid) in [
        (r#""messages":["#, "0", "]", true),
        (r#""messages":["#, "{}", "]", true),
        (r#""messages":[],"x":["#, "\"\"", "]", true),
        (r#""messages":[],"tools":[{"x":["#, "0", "]}]", true),
        (r#""messages":[],"response_format":["#, "0", "]", true),
        (r#""messages":[],"tools":["#, r#"{"name":"a"}"#, "]", false),
        (r#""messages":[{"role":"system","content":["#, r#"{"text":""}"#, "]}]", false),
    ] {
        let rig = Rig::start("");
        let body = |count: usize| {
            format!(r#"{{"model":"gpt-5.4",{start}{}{end}}}"#, vec![item; count].join(","))
        };
        rig.forwarded_text(Api::Chat, &body(1));
        let before = rig.server.memory_kib();
        for (count, is_overlaid) in [(MAX_VALUES - 100, is_overlaid), (MAX_VALUES, false)] {
            let sent = rig.forwarded_text(Api::Chat, &body(count));
            assert_eq!(sent.contains("Output Contract"), is_overlaid, "{start}");
        }
        let grown_mib = (rig.server.peak_memory_kib() - before) / 1024;
        assert!(grown_mib < 80, "{start}{item} took {grown_mib} MiB");
    }
}

#[test]
fn a_body_is_read_up_to_the_limit_on_tools_and_system_blocks() {
    let rig = Rig::start("");
    for (tools, is_overlaid) in [(20_000, true), (20_001, false)] {
        let body = format!(
            r#"{{"model":"gpt-5.4","messages":[],"tools":[{}]}}"#,
            vec!["{}"; tools].join(",")
        );
        assert_eq!(rig.forwarded_text(Api::Chat, &body).contains("Output Contract"), is_overlaid);
    }
}
