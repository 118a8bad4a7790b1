//! `/api/preview`: the render that the page draws.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::State;
use axum::response::Response;
use axum::routing::post;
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
use crate::engine::config::clients::Merge;
use crate::engine::host::{Host, PluginListing};
use crate::engine::live::Generation;
use crate::engine::prompt::Prompt;
use crate::engine::request::Request;
use crate::tools::context::ContextReport;
use crate::tools::vendor::sampled_edits;

/// Counting tokens costs far more than a render, so previews must not crowd renders out.
static COUNTING: Semaphore = Semaphore::const_new(4);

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
    /// What each plugin that edits tools does to sample tools.
    tools: BTreeMap<&'a str, Vec<String>>,
    /// The operator's names for models.
    aliases: Vec<&'a str>,
    /// The plugin files of the request's variant, in the order of the render's.
    plugins: Vec<PluginListing>,
    /// The names that a request's `client` can have.
    clients: Vec<&'a str>,
    /// The names that its `variant` can have.
    variants: Vec<String>,
    /// Whether the client sends a prompt of its own, which this render lacks.
    #[serde(rename = "overlay-only")]
    is_overlay_only: bool,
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
    Router::new().route("/api/preview", post(preview))
}

async fn preview(State(service): State<Arc<Service>>, body: Body) -> Result<Response, HttpError> {
    let body = service.read_body(body).await?;
    let room = service.budget.charge(api::BODY_COPIES * body.len())?;
    let request = tokio::task::block_in_place(|| api::parse(body.as_ref()))?;
    let generation = service.live.current();
    let host = generation.host();
    let prompt = service.admission.render(host, &request, None, || host.render(&request)).await?;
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
        let host = generation.host();
        let variant = host.in_variant_of(request)?;
        let client =
            request.stable.client.as_deref().map(|it| host.client_named(it)).transpose()?;
        Ok(Self {
            generation: generation.number(),
            render: Answer::new(request, prompt)?,
            costs: ContextReport::estimate(request, prompt)?,
            overridable: overridable(host, prompt),
            tools: tool_samples(host, prompt),
            aliases: host.alias_names().collect(),
            plugins: variant.as_ref().unwrap_or(host).reported_plugins().collect(),
            clients: host.client_names().collect(),
            variants: host.in_each_variant().map(|it| it.variant().into()).collect(),
            is_overlay_only: request.core.is_none()
                && client.is_some_and(|it| it.merge == Merge::Add),
        })
    }
}

/// Not the request's own tools, whose number would set the cost of a preview.
fn tool_samples<'a>(host: &'a Host, prompt: &'a Prompt) -> BTreeMap<&'a str, Vec<String>> {
    let samples = sampled_edits(host, prompt).map(|(plugin, mut lines, failure)| {
        lines.extend(failure.map(|error| format!("a call failed: {error}")));
        (plugin.name(), lines)
    });
    samples.collect()
}

fn overridable(host: &Host, prompt: &Prompt) -> Vec<Overridable> {
    let compare = |(id, core): (&'static str, String)| {
        let merged = prompt.sections().find(|section| section.id == id);
        Overridable { id, diff: diff_lines(&core, merged.map_or("", |section| section.text)), core }
    };
    host.overridable_sections(prompt).into_iter().map(compare).collect()
}
