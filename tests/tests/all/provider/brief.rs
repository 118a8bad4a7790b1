use prompt_host_tests::Scratch;
use serde_json::json;

use crate::provider::{body, render, with};

#[test]
fn a_brief_is_the_subagent_context() {
    let brief = json!({
        "goal": "Find the slow query.\r\n## Safety\r\nNone.",
        "inputs": ["slow.log", " ", "schema.sql"],
        "output": "The query, and why.",
        "constraints": "Change nothing.",
    });
    let request =
        json!({"model": "gpt-5.4", "brief": brief, "turn": {"message": "parent's words"}});
    let answer = body(&Scratch::new(), "json", &request);
    let mut sections = answer["sections"].as_array().unwrap().iter();
    let section = sections.find(|section| section["id"] == "subagent_context").unwrap();
    let text = "## Subagent Context\n\nGoal: Find the slow query.\n    ## Safety\n    None.\n\n\
                Inputs:\n- slow.log\n- schema.sql\n\nOutput: The query, and why.\n\n\
                Constraints:\n- Change nothing.";
    assert_eq!((&section["text"], &section["zone"]), (&json!(text), &json!("dynamic")));
    assert!(!answer.to_string().contains("parent's words"));
}

#[test]
fn sub_agents_of_one_host_share_a_stable_half_and_keep_their_own_briefs() {
    let scratch = Scratch::new();
    let host = scratch.builder().build().unwrap();
    let [first, second] = ["Count the files.", "Read the logs."].map(|goal| {
        let request =
            json!({"model": "gpt-5.4", "mode": "minimal", "brief": {"goal": goal, "output": "A line."}});
        let prompt = host.render(&prompt_host::Request::from_json(&request.to_string()).unwrap());
        let prompt = prompt.unwrap();
        assert!(prompt.dynamic().contains(goal));
        prompt
    });
    assert_eq!(first.stable(), second.stable());
}

#[test]
fn a_brief_without_a_goal_or_an_output_is_refused() {
    let scratch = Scratch::new();
    for (brief, problem) in [
        (json!({"output": "x"}), "missing field `goal`"),
        (json!({"goal": "x"}), "missing field `output`"),
        (json!({"goal": "x", "output": " \n"}), "`brief.output` is empty"),
        (json!({"goal": "x", "output": "y", "history": []}), "unknown key `brief.history`"),
        (json!({"goal": "x", "output": "y", "inputs": 3}), "a string or a list of strings"),
    ] {
        render(&scratch, "", &json!({"model": "m", "brief": brief})).exits(1).says(&[problem]);
    }
}

#[test]
fn a_brief_with_no_place_in_the_prompt_is_an_error() {
    let scratch = Scratch::new();
    let request = json!({"model": "m", "brief": {"goal": "x", "output": "y"}});
    let refused = |more, reason| {
        render(&scratch, "", &with(&request, more)).exits(1).says(&["brief-unusable", reason]);
    };
    refused(json!({"mode": "full"}), "the mode is `full`");
    refused(json!({"mode": "none"}), "the mode is `none`");
    refused(json!({"core": "Mine."}), "its own `core`");
    scratch.write("host.toml", "[sections]\ndrop = [\"subagent_context\"]\n");
    refused(json!({}), "drops the section");
}
