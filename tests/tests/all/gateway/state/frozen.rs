//! A state file of each format keeps opening. See `tests/fixtures/state/README.md`.

use prompt_host_tests::{Server, repo};

use super::{CONVERSATION, Site, store_status};
use crate::gateway::BY_SECTIONS;
use crate::gateway::apis::{APIS, Api, Part};

/// With a lifetime of 300 years, so that nothing in the file expires.
const FLAGS: &str = "--append-only --state state.db --conversation-lifetime 9500000000 \
    --retry-narration --buffer-commentary";
const NARRATION: &str = "I'll export the report now.";
const COMMENTARY: &str = "Looking for the report.";

impl Site {
    /// A turn of the conversation in which the model said more than its client got.
    fn send_unseen(&self, server: &Server, api: Api, is_second: bool) -> String {
        let mut body = api.request("acme-1", "Export the report.", false);
        if is_second {
            api.add_turn(&mut body, "Done.", "Thanks.");
        }
        let session = format!("a-session-with-unseen-{api:?}");
        server
            .send("POST", api.path(), &[(CONVERSATION, &session)], &body.to_string())
            .has_status(200);
        self.upstream.take().remove(0).body
    }
}

fn freeze(path: &std::path::Path) {
    let site = Site::new(FLAGS);
    let server = site.serve();
    for (api, turn) in APIS.into_iter().flat_map(|api| (0..4).map(move |turn| (api, turn))) {
        site.send(&server.url, api, false, turn);
    }
    site.upstream.then(Api::Chat.script(&[Part::Text(NARRATION)], false));
    site.upstream.then(Api::Chat.script(&[Part::Text("Done."), Part::Call], false));
    site.send_unseen(&server, Api::Chat, false);
    let parts = [Part::Commentary(COMMENTARY), Part::Text("Done.")];
    site.upstream.then(Api::Responses.script(&parts, false));
    site.send_unseen(&server, Api::Responses, false);
    let file = rusqlite::Connection::open(site.dir.path("state.db")).unwrap();
    file.execute("VACUUM INTO ?", [path.to_str().unwrap()]).unwrap();
}

#[test]
fn the_conversations_in_a_file_of_format_1_go_on() {
    let path = repo("tests/fixtures/state/format-1.db");
    if std::env::var_os("FREEZE_STATE").is_some() && !path.exists() {
        freeze(&path);
    }
    let site = Site::new(FLAGS);
    // The file's conversations began under this merge.
    site.dir.write("host.toml", site.dir.read("host.toml") + BY_SECTIONS);
    site.dir.write("state.db", std::fs::read(path).unwrap());
    let server = site.serve();
    assert_eq!(server.get("/api/cache").json()["leases"]["acme@1.0.0"], 5);
    for api in APIS {
        let sent = site.send(&server.url, api, false, 4);
        assert_eq!(sent.outcome, "updated", "{}", server.get("/api/cache").body);
        for told in ["09:00", "09:01", "09:02", "Never push to main.", "09:03"] {
            assert_eq!(sent.body.matches(told).count(), 1, "{told} in {}", sent.body);
        }
    }
    assert!(site.send_unseen(&server, Api::Chat, true).contains(NARRATION));
    assert!(site.send_unseen(&server, Api::Responses, true).contains(COMMENTARY));
    assert_eq!(store_status(&server)["failures"], 0);
}
