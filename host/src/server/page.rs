//! The page at `/`, and the preview that it draws.

use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, LazyLock};

use axum::Router;
use axum::body::Body;
use axum::extract::State;
use axum::http::header::{CONTENT_SECURITY_POLICY, REFERRER_POLICY};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use regex::Regex;
use schemars::JsonSchema;
use serde::Serialize;
use tokio::sync::Semaphore;

use super::api::{self, JSON, answer};
use super::error::HttpError;
use super::host_fault;
use super::line_diff::{DiffLine, diff_lines};
use super::service::Service;
use crate::base::diagnostic::{Code, Error, Result};
use crate::engine::answer::{Answer, to_json};
use crate::engine::host::Host;
use crate::engine::live::Generation;
use crate::engine::prompt::Prompt;
use crate::engine::request::Request;
use crate::tools::context::ContextReport;

/// Counting tokens costs far more than a render, so previews must not crowd renders out.
static COUNTING: Semaphore = Semaphore::const_new(4);

/// The whole document, with `{{nonce}}` still to fill in.
static DOCUMENT: LazyLock<String> = LazyLock::new(|| {
    let sheets = [include_str!("../../page/page.css"), include_str!("../../page/traffic/view.css")];
    let style = &["<style nonce=\"{{nonce}}\">\n", &sheets.concat(), "</style>"].concat();
    // One module of them all, since no script could be fetched before the token is given.
    let modules = [
        include_str!("../../page/state.js"),
        include_str!("../../page/dom.js"),
        include_str!("../../page/prompt.js"),
        include_str!("../../page/panels.js"),
        include_str!("../../page/status.js"),
        include_str!("../../page/address.js"),
        include_str!("../../page/traffic/marks.js"),
        include_str!("../../page/traffic/totals.js"),
        include_str!("../../page/traffic/list.js"),
        include_str!("../../page/traffic/chart.js"),
        include_str!("../../page/traffic/turn.js"),
        include_str!("../../page/traffic/view.js"),
        include_str!("../../page/server.js"),
        include_str!("../../page/page.js"),
    ];
    let imports = Regex::new(r"(?m)^import [^;]+;$").expect("the pattern is valid");
    let code = modules.map(|module| imports.replace_all(module, "")).concat();
    let script = &["<script type=\"module\" nonce=\"{{nonce}}\">\n", &code, "</script>"].concat();
    include_str!("../../page/index.html")
        .replace(r#"<link rel="stylesheet" href="page.css">"#, style)
        .replace(r#"<script type="module" src="page.js"></script>"#, script)
});

/// A render, what it costs, and what the overlays changed, all from one generation.
#[derive(Serialize, JsonSchema)]
pub(crate) struct Preview<'a> {
    /// As `/api/plugins` counts them.
    generation: u64,
    /// What `/api/render` answers in the `json` format.
    render: Answer<'a>,
    /// Its `sections` are in the order of the render's.
    costs: ContextReport,
    /// The sections that a plugin can replace. Empty if the request brings its own prompt.
    overridable: Vec<Overridable>,
    /// The operator's names for models.
    aliases: Vec<&'a str>,
}

/// A section that a plugin can replace.
#[derive(Serialize, JsonSchema)]
struct Overridable {
    id: &'static str,
    /// Its text before any overlay. Empty if this prompt would not have the section.
    core: String,
    /// From `core` to the section as it was merged.
    diff: Vec<DiffLine>,
}

pub(crate) fn routes() -> Router<Arc<Service>> {
    Router::new().route("/", get(page)).route("/api/preview", post(preview))
}

async fn page() -> impl IntoResponse {
    // The hasher's key comes from the system's entropy, and is another on each call.
    let secret = RandomState::new();
    let nonce = format!("{:016x}{:016x}", secret.hash_one(0), secret.hash_one(1));
    // Trusted Types with no policy: the browser refuses to parse any string as markup.
    let policy = format!(
        "default-src 'none'; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'; \
         connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; \
         frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
    );
    let headers = [(CONTENT_SECURITY_POLICY, policy), (REFERRER_POLICY, "same-origin".into())];
    let html = DOCUMENT.replace("{{nonce}}", &nonce);
    (headers, answer("text/html; charset=utf-8", html))
}

async fn preview(State(service): State<Arc<Service>>, body: Body) -> Result<Response, HttpError> {
    let body = service.read_body(body).await?;
    let room = service.budget.charge(api::BODY_COPIES * body.len())?;
    let request = tokio::task::block_in_place(|| api::parse(body.as_ref()))?;
    let generation = service.live.current();
    let render = |host: &Host, request: &Request| host.render(request);
    let prompt = service.admission.render(generation.host(), request.clone(), render).await?;
    let permit = COUNTING
        .try_acquire()
        .map_err(|_| Error::new(Code::OVERLOADED, "too many previews are being made"))?;
    let counting = tokio::task::spawn_blocking(move || {
        // Held here, because the work goes on when its client leaves.
        let _held = (permit, body);
        room.attach(to_json(&Preview::new(&generation, &request, &prompt)?))
    });
    let json = counting.await.map_err(|_| host_fault("the preview stopped unexpectedly"))??;
    Ok(answer(JSON, json))
}

impl<'a> Preview<'a> {
    fn new(generation: &'a Generation, request: &'a Request, prompt: &'a Prompt) -> Result<Self> {
        Ok(Self {
            generation: generation.number(),
            render: Answer::new(request, prompt)?,
            costs: ContextReport::estimate(request, prompt)?,
            overridable: overridable(generation.host(), prompt),
            aliases: generation.host().alias_names().collect(),
        })
    }
}

fn overridable(host: &Host, prompt: &Prompt) -> Vec<Overridable> {
    let compare = |(id, core): (&'static str, String)| {
        let merged = prompt.sections().find(|section| section.id == id);
        Overridable { id, diff: diff_lines(&core, merged.map_or("", |section| section.text)), core }
    };
    host.overridable_sections(prompt).into_iter().map(compare).collect()
}
