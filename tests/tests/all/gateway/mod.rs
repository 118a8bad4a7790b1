//! The real `host serve --upstream`, between real HTTP clients and a stand-in provider.

mod apis;
mod append_only;
mod apply;
mod bills;
mod bodies;
mod capture;
mod clients;
mod commentary;
mod configuration;
mod connections;
mod conversations;
mod diagnosis;
mod encodings;
mod errors;
mod failures;
mod figures;
mod forwarding;
mod gemini;
mod identity;
mod in_process;
mod lookalikes;
mod memory;
mod merging;
mod model_card;
mod ollama;
mod openclaw;
mod packages;
mod provider_rules;
mod required;
mod retry;
mod routes;
mod rules;
mod shutdown;
pub(crate) mod state;
mod thinking;
mod tools;
mod traffic;
mod transports;
mod unknown_client;
mod usage;
mod variants;
mod vertex;
mod waiting;

use std::cell::RefCell;

use prompt_host_tests::{Reply, Scratch, Script, Server, Upstream};
use serde_json::Value;

use apis::Api;

/// The lines of a `host.toml` that give unknown clients the merge by sections.
const BY_SECTIONS: &str = "clients.other.merge = \"sections\"\n";

/// A folder with only that `host.toml`.
fn by_sections() -> Scratch {
    let dir = Scratch::new();
    dir.write("host.toml", BY_SECTIONS);
    dir
}

struct Rig {
    server: Server,
    upstream: Upstream,
    dir: Scratch,
    /// The first message of each request that `words` has sent.
    openings: RefCell<Vec<String>>,
}

impl Rig {
    fn start(flags: &str) -> Self {
        Self::start_in(Scratch::new(), flags, &[])
    }

    fn start_in(dir: Scratch, flags: &str, environment: &[(&str, &str)]) -> Self {
        let upstream = Upstream::start();
        let server =
            dir.serve_with(&format!("--upstream {}/base/v1 {flags}", upstream.url), environment);
        Self { server, upstream, dir, openings: RefCell::default() }
    }

    /// Sends `body`, has the upstream answer plainly, and gives what the upstream got.
    fn forwarded(&self, api: Api, body: &Value) -> Value {
        self.upstream.then(api.script(&[apis::Part::Text("Done.")], false));
        self.post(api, body).has_status(200);
        self.upstream.take_one().json()
    }

    /// Sends `body` with `headers`, and has the upstream give `reply`.
    fn exchange(&self, api: Api, headers: &[(&str, &str)], body: &Value, reply: &Value) -> Reply {
        self.upstream.then(Script::json(200, reply));
        self.server.send("POST", api.path(), headers, &body.to_string()).has_status(200)
    }

    fn status(&self) -> Value {
        self.server.get("/api/cache").has_status(200).json()
    }

    fn post(&self, api: Api, body: &Value) -> Reply {
        self.server.post(api.path(), body)
    }
}
