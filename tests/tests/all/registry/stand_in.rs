//! A registry that keeps text in memory, lists referrers itself, and can be told to misbehave.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use prompt_host_tests::{Received, Script, Upstream};
use serde_json::{Value, json};

use crate::registry::*;

type Rule = Box<dyn Fn(&Received) -> Option<Script> + Send>;

#[derive(Default)]
struct State {
    /// By the path below the repository.
    stored: BTreeMap<String, String>,
    rule: Option<Rule>,
}

pub struct StandIn {
    pub server: Upstream,
    /// `oci://HOST:PORT/acme`.
    pub url: String,
    state: Arc<Mutex<State>>,
}

pub fn text(body: &str) -> Script {
    Script::head(200, &[]).write(body)
}

impl StandIn {
    /// With these versions of acme.
    pub fn with(versions: &[&str]) -> Self {
        let state = Arc::<Mutex<State>>::default();
        let shared = Arc::clone(&state);
        let server = Upstream::answering(move |request| shared.lock().unwrap().answer(request));
        let registry = Self { url: server.url.replace("http", "oci") + "/acme", server, state };
        versions.iter().for_each(|version| registry.publish(&markdown("acme", version, "")));
        registry
    }

    pub fn host(&self) -> &str {
        self.server.url.trim_start_matches("http://")
    }

    pub fn publish(&self, plugin: &str) {
        Scratch::new().write("p.md", plugin).run(&format!("push p.md {}", self.url)).succeeds();
    }

    pub fn publish_signed(&self, file: &str, key: &str) {
        let vendor = Scratch::new();
        vendor
            .write("p.md", signed::plugin(file))
            .write("p.md.minisig", signed::signature(file, key));
        vendor.run(&format!("push p.md {}", self.url)).succeeds().prints(&["with its signature"]);
    }

    /// `rule` sees each request first.
    pub fn rule(&self, rule: impl Fn(&Received) -> Option<Script> + Send + 'static) {
        self.state.lock().unwrap().rule = Some(Box::new(rule));
    }

    /// Answers each request whose target holds `part`.
    pub fn on(&self, part: &'static str, script: impl Fn() -> Script + Send + 'static) {
        self.rule(move |request| request.target.contains(part).then(&script));
    }

    pub fn manifest(&self, tag: &str) -> Value {
        serde_json::from_str(&self.state.lock().unwrap().stored[&format!("manifests/{tag}")])
            .unwrap()
    }

    pub fn tag(&self, tag: &str, manifest: &Value) {
        self.state.lock().unwrap().stored.insert(format!("manifests/{tag}"), manifest.to_string());
    }
}

impl State {
    fn answer(&mut self, request: &Received) -> Script {
        if let Some(script) = self.rule.as_ref().and_then(|rule| rule(request)) {
            return script;
        }
        let (method, path) = request.target.split_once(' ').unwrap();
        let path = path.trim_start_matches("/v2/acme/").replace("%3A", ":");
        match (method, path.split_once('/').unwrap_or_default()) {
            ("POST", _) => Script::head(202, &[("location", "/v2/acme/blobs/new?state=1")]),
            ("PUT", _) => {
                self.stored.insert(path.replace("new?state=1&digest=", ""), request.body.clone());
                Script::head(201, &[("oci-subject", "listed")])
            }
            (_, ("tags", query)) => {
                self.page_of_tags(query.split_once("last=").unwrap_or_default().1)
            }
            (_, ("referrers", query)) => {
                let (subject, page) = query.split_once("?page=").unwrap_or((query, "0"));
                self.page_of_referrers(subject, page.parse().unwrap())
            }
            _ => self.stored.get(&path).map_or_else(|| Script::head(404, &[]), |body| text(body)),
        }
    }

    fn manifests(&self) -> impl Iterator<Item = (&str, &String)> {
        self.stored.iter().filter_map(|(path, body)| Some((path.strip_prefix("manifests/")?, body)))
    }

    /// One tag a page.
    fn page_of_tags(&self, last: &str) -> Script {
        let tag = self.manifests().map(|it| it.0).find(|tag| *tag > last && !tag.contains(':'));
        let link = tag.map(|tag| format!("</v2/acme/tags/list?last={tag}>; rel=\"next\""));
        Script::head(200, &Vec::from_iter(link.as_deref().map(|link| ("link", link))))
            .write(&json!({ "name": "acme", "tags": tag.map(|tag| [tag]) }).to_string())
    }

    /// The first page is empty, as one may be once it is filtered. Then there is one entry a page.
    fn page_of_referrers(&self, subject: &str, page: usize) -> Script {
        let entries = self.manifests().filter_map(|(digest, body)| {
            let manifest: Value = serde_json::from_str(body).ok()?;
            (manifest["subject"]["digest"] == subject).then(|| {
                json!({
                    "digest": digest,
                    "size": body.len(),
                    "mediaType": manifest["mediaType"],
                    "artifactType": manifest["artifactType"],
                })
            })
        });
        let mut pages = [None].into_iter().chain(entries.map(Some)).skip(page);
        let listed = Vec::from_iter(pages.next().flatten());
        let next = pages.next().map(|_| format!(", <?page={}>; rel=next", page + 1));
        let links = format!("<?page=0>; rel=\"first\"{}", next.unwrap_or_default());
        Script::head(200, &[("link", &links)])
            .write(&json!({ "schemaVersion": 2, "manifests": listed }).to_string())
    }
}
