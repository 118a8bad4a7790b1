//! The real `host serve --upstream`, between real HTTP clients and a stand-in provider.

mod apis;
mod bodies;
mod clients;
mod commentary;
mod conversations;
mod diagnosis;
mod failures;
mod forwarding;
mod openclaw;
mod retry;

use prompt_host_tests::{Reply, Scratch, Server, Upstream};
use serde_json::Value;

use apis::Api;

struct Rig {
    server: Server,
    upstream: Upstream,
    dir: Scratch,
}

impl Rig {
    fn start(flags: &str) -> Self {
        Self::start_in(Scratch::new(), flags, &[])
    }

    fn start_in(dir: Scratch, flags: &str, environment: &[(&str, &str)]) -> Self {
        let upstream = Upstream::start();
        let server =
            dir.serve_with(&format!("--upstream {}/base/v1 {flags}", upstream.url), environment);
        Self { server, upstream, dir }
    }

    /// Sends `body`, has the upstream answer plainly, and gives what the upstream got.
    fn forwarded(&self, api: Api, body: &Value) -> Value {
        self.upstream.then(api.script(&[apis::Part::Text("Done.")], false));
        self.post(api, body).has_status(200);
        self.upstream.take_one().json()
    }

    fn post(&self, api: Api, body: &Value) -> Reply {
        self.server.post(api.path(), body)
    }
}
