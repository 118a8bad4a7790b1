use super::{CONVERSATION, Site};
use crate::gateway::apis::Api;

const CONVERSATIONS: usize = 10_000;
const CLIENTS: usize = 2;

#[test]
#[ignore = "a load test, for Linux"]
fn ten_thousand_conversations_that_share_a_head_take_under_100_mib() {
    let site = Site::new("--append-only");
    let server = site.serve();
    let idle = server.memory_kib() / 1024;
    let rule = |n| {
        format!("- Rule {n}: keep to the house style, and say what you changed and why you did.\n")
    };
    let rules: String = (0..400).map(rule).collect();
    assert!(rules.len() > 30_000);

    let mut body = Api::Chat.request("acme-1", "Hello.", false);
    for (minute, outcome) in [(0, "new"), (1, "updated")] {
        Api::Chat.set_system(&mut body, &format!("Current time: 09:0{minute}\n{rules}"));
        let text = body.to_string();
        let send = |number: usize| {
            let session = format!("session-{number:016}");
            let reply = server.send("POST", Api::Chat.path(), &[(CONVERSATION, &session)], &text);
            assert_eq!(reply.header("x-prompt-host-cache"), outcome, "{session}");
            site.upstream.take();
        };
        std::thread::scope(|scope| {
            for first in 0..CLIENTS {
                scope.spawn(move || (first..CONVERSATIONS).step_by(CLIENTS).for_each(send));
            }
        });
        Api::Chat.add_turn(&mut body, "Done.", "More.");
    }
    assert_eq!(server.get("/api/cache").json()["conversations"], CONVERSATIONS);
    let peak = server.peak_memory_kib() / 1024;
    println!("{idle} MiB when idle, and {peak} MiB at the peak");
    assert!(peak - idle < 100);
}
