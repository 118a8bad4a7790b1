//! Real agents, set up as docs/agents.md says, in front of the real gateway and a stand-in provider.

mod agent;
mod append_only;
mod checks;
mod in_process;
mod kimi;
mod provider;
mod pydantic_ai;
mod recipe;
mod replay;
mod schemas;
mod setup;
mod stages;
mod story;
mod system_text;
mod wrap;

use agent::{Agent, CLAUDE_CODE, CODEX, GEMINI_CLI, KILO_CODE, OPENCLAW, OPENCODE, PI, QWEN_CODE};
use append_only::add_and_delete_a_rule;
use setup::{RULES, Setup};
use story::Story;

const OPENCODE_ON_CHAT: &[(&str, &str)] = &[("@ai-sdk/openai", "@ai-sdk/openai-compatible")];
const OPENCLAW_ON_RESPONSES: &[(&str, &str)] = &[("openai-completions", "openai-responses")];
const OPENCLAW_ON_MESSAGES: &[(&str, &str)] = &[
    ("openai-completions", "anthropic-messages"),
    ("/to/openai/v1", "/to/anthropic"),
    ("gpt-5.4", "claude-sonnet-4-6"),
];

/// Plays the story with the agent's recipe, after `changes` to it, and checks what holds for all.
fn play(agent: &'static Agent, changes: &[(&str, &str)]) -> Story {
    let story = Story::play(agent, changes);
    checks::captures_are_what_the_provider_got(&story);
    checks::apply_gives_the_same_bytes(&story);
    checks::each_session_keeps_its_version(&story);
    checks::status_counts_the_sessions(&story);
    checks::status_and_diff_find_the_same_breaks(&story);
    if agent.is_coding_agent() {
        for capture in story.turns.iter().flatten() {
            checks::only_our_block_and_suffix_are_added(agent, capture);
        }
    }
    story
}

/// Takes what the agent sent to other vendors' models. `row` names it in docs/bundled.md.
fn try_overlays(story: &Story, row: &str) {
    schemas::of_the_agent_suit_gemini(story);
    replay::through_templates(story, row);
}

/// A test that runs in a network namespace of its own.
macro_rules! offline_test {
    ($name:ident, $body:block) => {
        #[test]
        #[ignore = "needs Node 24, the agents of .ci/tools, and unshare"]
        fn $name() {
            prompt_host_tests::with_only_loopback(|| $body);
        }
    };
}

offline_test!(codex, {
    try_overlays(&play(&CODEX, &[]), "Codex");
});

offline_test!(codex_with_its_tools_in_the_input, {
    let story = play(&CODEX, &[("gpt-5.4", "gpt-5.6-sol")]);
    assert_eq!(story.turns[0][0].sent["input"][0]["type"], "additional_tools");
});

offline_test!(claude_code, {
    try_overlays(&play(&CLAUDE_CODE, &[]), "Claude Code, set to Claude");
});

offline_test!(claude_code_with_another_vendors_model, {
    let story = play(&CLAUDE_CODE, &[("claude-sonnet-4-6", "mimo-v2-pro")]);
    assert_eq!(story.turns[0][0].sent["messages"][1]["role"], "system");
    try_overlays(&story, "Claude Code, set to another model");
});

offline_test!(opencode_on_responses, {
    checks::titles_get_no_overlay(&play(&OPENCODE, &[]));
});

offline_test!(opencode_on_chat, {
    let story = play(&OPENCODE, OPENCODE_ON_CHAT);
    checks::titles_get_no_overlay(&story);
    try_overlays(&story, "opencode on Chat Completions");
});

offline_test!(kilo_code, {
    play(&KILO_CODE, &[]);
});

offline_test!(kilo_code_as_an_unknown_client, {
    let setup = Setup::new(&KILO_CODE, &[], "");
    let renamed = "[clients.kilo-code]\nuser-agent = ['another-agent/*']";
    setup.dir.move_in("host.toml", format!("{}\n{renamed}", setup.dir.read("host.toml")));
    setup.server.wait_until("the reload", |it| it.metric("prompt_host_generation") > 1.0);
    let arrived = setup.turn(&setup.start, RULES, "marzipan");

    let captures = setup.captures();
    assert_eq!(captures.len(), 2);
    for capture in &captures {
        assert_eq!(capture.entry["client"], "other");
        assert!(arrived.iter().any(|request| request.json() == capture.sent));
        checks::only_our_block_and_suffix_are_added(&KILO_CODE, capture);
    }
});

offline_test!(pi, {
    try_overlays(&play(&PI, &[]), "pi");
});

offline_test!(mcp_servers, {
    schemas::of_mcp_servers_suit_gemini();
});

offline_test!(pi_on_kimi_with_thinking_off, {
    kimi::works_only_with_the_overlay(
        r#""samplingParams": {"temperature": 1}, "compat": {"thinkingFormat": "deepseek"}"#,
    );
    kimi::works_only_with_the_overlay(
        r#""samplingParams": {"temperature": 0.6}, "thinkingLevelMap": {"off": "none"}"#,
    );
});

offline_test!(pi_in_process, {
    in_process::pi();
});

offline_test!(openclaw_in_process, {
    in_process::openclaw();
});

offline_test!(openclaw_in_process_on_other_transports, {
    in_process::openclaw_on_other_transports();
});

offline_test!(qwen_code, {
    play(&QWEN_CODE, &[]);
});

offline_test!(gemini_cli, {
    let story = play(&GEMINI_CLI, &[]);
    let called = story.turns[0][1].sent["contents"].to_string();
    assert!(called.contains(provider::SIGNATURE), "{called}");
});

offline_test!(openclaw_on_chat, {
    let story = play(&OPENCLAW, &[]);
    let body = &story.turns[0][0].received;
    assert!(body["prompt_cache_key"].is_string(), "`supportsPromptCacheKey` did nothing");
    assert_eq!(body["reasoning_effort"], "low");
});

offline_test!(openclaw_on_responses, {
    play(&OPENCLAW, OPENCLAW_ON_RESPONSES);
});

offline_test!(openclaw_on_messages, {
    play(&OPENCLAW, OPENCLAW_ON_MESSAGES);
});

offline_test!(append_only_with_opencode_on_responses, {
    add_and_delete_a_rule(&OPENCODE, &[], "developer");
});

offline_test!(append_only_with_opencode_on_chat, {
    add_and_delete_a_rule(&OPENCODE, OPENCODE_ON_CHAT, "system");
});

offline_test!(append_only_with_kilo_code, {
    add_and_delete_a_rule(&KILO_CODE, &[], "system");
});

offline_test!(append_only_with_pi, {
    add_and_delete_a_rule(&PI, &[], "user");
});

offline_test!(append_only_with_openclaw_on_chat, {
    add_and_delete_a_rule(&OPENCLAW, &[], "system");
});

offline_test!(append_only_with_openclaw_on_responses, {
    add_and_delete_a_rule(&OPENCLAW, OPENCLAW_ON_RESPONSES, "developer");
});

offline_test!(append_only_with_openclaw_on_messages, {
    add_and_delete_a_rule(&OPENCLAW, OPENCLAW_ON_MESSAGES, "user");
});

offline_test!(append_only_with_pydantic_ai_on_messages, {
    pydantic_ai::only_append_only_caches_the_history();
});

offline_test!(codex_in_a_sandwich, {
    stages::complete_a_sandwich(&CODEX, "/reasoning/effort");
});

offline_test!(claude_code_in_a_sandwich, {
    stages::complete_a_sandwich(&CLAUDE_CODE, "/output_config/effort");
});

offline_test!(opencode_in_a_sandwich, {
    stages::complete_a_sandwich(&OPENCODE, "/reasoning/effort");
});

offline_test!(wrapped_codex, {
    wrap::with_its_own_upstream(&CODEX, "openai");
});

offline_test!(wrapped_claude_code, {
    wrap::with_its_own_upstream(&CLAUDE_CODE, "anthropic");
});

offline_test!(wrapped_opencode, {
    wrap::with_its_own_upstream(&OPENCODE, "openai");
});

offline_test!(wrapped_qwen_code, {
    wrap::with_its_own_upstream(&QWEN_CODE, "openrouter");
});

offline_test!(wrapped_gemini_cli, {
    wrap::with_its_own_upstream(&GEMINI_CLI, "google");
});

offline_test!(wrapped_claude_code_with_a_login, {
    wrap::claude_code_with_a_login_and_a_base_url_in_its_settings();
});

offline_test!(wrapped_codex_with_a_login, {
    wrap::codex_with_a_login();
});

offline_test!(wrapped_opencode_with_its_built_in_providers, {
    wrap::opencode_with_its_built_in_providers();
});

offline_test!(wrapped_aider, {
    wrap::aider();
});

offline_test!(wrapped_default_upstreams, {
    wrap::default_upstreams();
});

offline_test!(wrapped_foreign_keys, {
    wrap::no_default_upstream_gets_another_providers_key();
});
