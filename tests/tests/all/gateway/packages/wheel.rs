//! The Python package, installed outside the checkout from the wheel that `WHEEL` names.

use std::process::Command;

use prompt_host_tests::{Run, Scratch, repo, variable, with_only_loopback};
use serde_json::json;

use super::{
    Api, KEY, Running, TEXT, clients_send_what_the_gateway_does, post_when_up, provider,
    try_the_command, with_hostile_plugins, with_plugin,
};

/// `program`, with the package beside those that it has.
fn with_package(dir: &Scratch, program: &str) -> Command {
    if !dir.path("site").exists() {
        let mut pip = dir.command("python3");
        pip.args("-m pip install --no-index --target site".split(' ')).arg(variable("WHEEL"));
        Run::of(&mut pip).succeeds();
    }
    let mut command = dir.command(program);
    command.env("PYTHONPATH", dir.path("site"));
    command
}

#[test]
#[ignore = "needs the wheel, Python and unshare"]
fn with_no_rust_it_validates_renders_serves_and_applies() {
    with_only_loopback(|| {
        let dir = with_plugin();
        Run::of(dir.command("python3").args(["-m", "venv", "venv"])).succeeds();
        let installed = |program: &str, line: &str| {
            let mut command = dir.command(program);
            command.env("PATH", dir.path("venv/bin")).args(line.split_whitespace());
            command
        };
        Run::of(installed("pip", "install --no-index").arg(variable("WHEEL"))).succeeds();
        let sent = try_the_command(&dir, |line| installed("prompt-host", line));
        let script = "import prompt_host; host = prompt_host.Host(config='host.toml')\n\
            print(host.apply(open('body.json').read(), 'openai-chat').body.decode(), end='')";
        assert_eq!(Run::of(installed("python", "-c").arg(script)).succeeds().stdout, sent);
    });
}

#[test]
#[ignore = "needs the wheel, Python with the clients of .ci/tools, and unshare"]
fn the_official_clients_and_pydantic_ai_send_what_the_gateway_does() {
    with_only_loopback(|| {
        // Three APIs in four ways, and Pydantic AI on each of them, for three turns.
        clients_send_what_the_gateway_does(45, |dir| {
            let mut python = with_package(dir, "python3");
            python.arg(repo("tests/python/conversations.py"));
            python
        });
    });
}

#[test]
#[ignore = "needs the wheel, Python with the clients of .ci/tools, and unshare"]
fn it_keeps_its_promises_to_the_interpreter() {
    with_only_loopback(|| {
        let dir = with_hostile_plugins();
        let mut python = with_package(&dir, "python3");
        Run::of(python.arg(repo("tests/python/package.py"))).succeeds();
    });
}

#[test]
#[ignore = "needs the wheel, LiteLLM and unshare"]
fn the_litellm_proxy_loads_an_overlay_in_process() {
    with_only_loopback(|| {
        let (dir, upstream) = (with_plugin(), provider());
        let card = "+++\nmodels = [\"acme-*\"]\n[model]\ntemperature = true\ntop-k = true\n[hints]\ntop-k = 20\n+++\nBe plain.";
        dir.write("plugins/card.md", card);
        dir.write("host.toml", "plugin-dirs = [\"plugins\"]\nplugins.house.required = true");
        let deployment = |name: &str, model: &str, path: &str| {
            let base = format!("{}{path}", upstream.url);
            json!({"model_name": name, "litellm_params": {"model": model, "api_base": base, "api_key": "dummy"}})
        };
        let models = [
            deployment("open", "hosted_vllm/acme-1", "/v1"),
            deployment("gpt", "openai/gpt-4.1", "/v1"),
            deployment("gemini", "gemini/gemini-2.5-pro", ""),
            deployment("claude", "anthropic/claude-sonnet-4-6", ""),
        ];
        let settings = json!({"callbacks": "prompt_host.litellm.hook"});
        let config = json!({"model_list": models, "litellm_settings": settings});
        dir.write("litellm.yaml", config.to_string());
        let mut proxy = with_package(&dir, &variable("LITELLM"));
        proxy.args("--config litellm.yaml --host 127.0.0.1 --port 8400".split(' '));
        proxy.env("LITELLM_MASTER_KEY", KEY);
        proxy.env("OPENAI_API_BASE", &upstream.url).env("OPENAI_API_KEY", "dummy");
        let mut proxy = Running(proxy.env("LITELLM_LOCAL_MODEL_COST_MAP", "True").spawn().unwrap());

        let mut post = |path: &str, body: serde_json::Value| {
            let reply = post_when_up(&mut proxy, path, &body.to_string()).unwrap();
            let mut sent = upstream.take();
            // LiteLLM also asks a server about its models.
            sent.retain(|request| request.target.starts_with("POST"));
            (reply, sent)
        };
        let answers = [
            (Api::Chat, "open", false),
            (Api::Chat, "open", true),
            (Api::Chat, "claude", false),
            (Api::Responses, "gpt", false),
            (Api::Anthropic, "claude", true),
            (Api::Anthropic, "open", false),
        ]
        .map(|(api, model, stream)| post(api.path(), api.request(model, "Hello", stream)));
        let unedited = [
            ("/v1/completions", json!({"model": "open", "prompt": "Hello"})),
            ("/v1/responses/compact", Api::Responses.request("gpt", "Hello", false)),
            ("/v1beta/interactions", json!({"model": "gemini", "input": "Hello"})),
            ("/v1/realtime/client_secrets", json!({"model": "gpt"})),
            (
                "/openai_passthrough/v1/chat/completions",
                Api::Chat.request("gpt-4.1", "Hello", false),
            ),
        ]
        .map(|(path, body)| (path, post(path, body)));
        let (_, embedding) =
            post("/openai_passthrough/v1/embeddings", json!({"model": "m", "input": "Hello"}));

        for ((status, _), sent) in &answers {
            assert_eq!((*status, sent.len()), (200, 1), "{answers:#?}");
            assert_eq!(sent[0].body.matches(TEXT).count(), 1, "{sent:?}");
        }
        // The third is Claude through Chat Completions, where it is not known to take hints.
        for (_, sent) in answers[..2].iter().chain(&answers[3..]) {
            assert_eq!(sent[0].json()["temperature"], 0.25, "{sent:?}");
        }
        assert_eq!(answers[0].1[0].json()["top_k"], 20);
        for (path, ((status, said), sent)) in unedited {
            assert_eq!((status, sent.len()), (400, 0), "{path}");
            assert!(said.contains("house is required"), "{path}: {said}");
        }
        assert_eq!(embedding.len(), 1);
    });
}
