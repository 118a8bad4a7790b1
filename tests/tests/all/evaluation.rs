//! The scaffolds' promptfoo configuration, run by the real promptfoo against a real `llama-server`.

use prompt_host_tests::inference::LlamaServer;
use prompt_host_tests::{Run, Scratch, with_only_loopback};
use serde_json::Value;

const CONFIGURATION: &str = "acme/eval/promptfooconfig.yaml";
const FAILED_CASES: i32 = 100;

/// The run, and the result of each case in each arm.
fn evaluate(dir: &Scratch, configuration: &str) -> (Run, Vec<Value>) {
    let program = std::env::var("PROMPTFOO").expect("PROMPTFOO is set by .ci/tools/promptfoo.sh");
    let mut promptfoo = dir.write(CONFIGURATION, configuration).command(program);
    promptfoo.args(["eval", "-c", CONFIGURATION, "-o", "results.json", "-j", "1"]).envs([
        ("PROMPTFOO_DISABLE_TELEMETRY", "1"),
        ("PROMPTFOO_DISABLE_UPDATE", "1"),
        ("OPENAI_TEMPERATURE", "0"),
        ("OPENAI_MAX_TOKENS", "16"),
    ]);
    let run = Run::of(&mut promptfoo);
    let saved: Value = serde_json::from_str(&dir.read("results.json")).unwrap();
    (run, saved["results"]["results"].as_array().unwrap().clone())
}

/// The label of each result that failed for not proving its arm, and why.
fn wrong_arms(results: &[Value]) -> Vec<String> {
    let wrong = results.iter().filter(|it| it["namedScores"]["arm"] != 1 && it["success"] == false);
    wrong.map(|result| format!("{}: {}", result["provider"]["label"], result["error"])).collect()
}

#[test]
#[ignore = "needs promptfoo and llama-server, from .ci/tools"]
fn compares_both_arms_and_fails_on_a_wrong_one() {
    // promptfoo reports to its makers even that its telemetry is off.
    with_only_loopback(|| {
        let (dir, llama) = (Scratch::new(), LlamaServer::start());
        dir.run("new acme --lang markdown").succeeds();
        let gateway = llama.behind_gateway(&dir, "--config acme/eval/host.toml --capture 4");
        let scaffold = dir.read(CONFIGURATION).replace("127.0.0.1:7878", gateway.address());

        // So small a model gets some answers wrong, and only those may fail.
        let (_, results) = evaluate(&dir, &scaffold);
        assert_eq!((results.len(), wrong_arms(&results)), (4, Vec::new()));
        assert!(results.iter().all(|it| it["success"] == (it["namedScores"]["right"] == 1)));
        assert!(results.iter().any(|it| it["success"] == true));
        dir.run(&format!("status --url {} --capture sent", gateway.url)).succeeds();
        let sent = (1..=4).map(|number| dir.read(&format!("sent/{number:04}-sent.json")));
        assert_eq!(sent.filter(|body| body.contains("plain tone")).count(), 2);

        let both_with = scaffold.replace("Variant: without", "Variant: with");
        let unmatched_model = scaffold.replace("chat:acme-1", "chat:other-1");
        for (configuration, reason) in [
            (both_with, r#"got the variant \"with\", and acme applied"#),
            (unmatched_model, "acme did not apply"),
        ] {
            let (run, results) = evaluate(&dir, &configuration);
            run.exits(FAILED_CASES);
            let wrong = wrong_arms(&results);
            assert!(wrong.len() == 2 && wrong.iter().all(|it| it.contains(reason)), "{wrong:#?}");
        }
    });
}
