use super::{CONVERSATION, Site};
use crate::gateway::apis::Api;

const CONVERSATIONS: usize = 10_000;
const CLIENTS: usize = 2;

#[test]
#[ignore = "a load test, for Linux"]
fn ten_thousand_conversations_with_a_long_system_text_stay_within_the_bound() {
    let site = Site::new("--append-only");
    let server = site.serve();
    let idle = server.memory_kib() / 1024;
    let rule = |n| {
        format!("- Rule {n}: keep to the house style, and say what you changed and why you did.\n")
    };
    let rules: String = (0..400).map(rule).collect();
    assert!(rules.len() > 30_000);

    let mut body = Api::Chat.request("acme-1", "Hello.", false);
    let turns = [0, 1].map(|minute| {
        Api::Chat.set_system(&mut body, &format!("Current time: 09:0{minute}\n\n{rules}"));
        let text = body.to_string();
        Api::Chat.add_turn(&mut body, "Done.", "More.");
        text
    });
    let converse = |number: usize| {
        let session = format!("session-{number:016}");
        for text in &turns {
            server
                .send("POST", Api::Chat.path(), &[(CONVERSATION, &session)], text)
                .has_status(200);
            site.upstream.take();
        }
    };
    std::thread::scope(|scope| {
        for first in 0..CLIENTS {
            scope.spawn(move || (first..CONVERSATIONS).step_by(CLIENTS).for_each(converse));
        }
    });
    let kept = server.get("/api/cache").json()["conversations"].as_u64().unwrap();
    let peak = server.peak_memory_kib() / 1024;
    println!("{kept} are kept, in {idle} MiB when idle and {peak} MiB at the peak");
    // The guide allows twice one credential's 64 MiB, and gives 64 to recent bodies and 32 to estimates.
    assert!(kept > 3000 && peak - idle < 2 * 64 + 64 + 32);
}
