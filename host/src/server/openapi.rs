//! The OpenAPI document and the JSON Schemas, made from the types that the service uses.

use std::sync::Arc;

use axum::Router;
use axum::extract::Path;
use axum::extract::rejection::PathRejection;
use axum::http::Uri;
use axum::response::Response;
use axum::routing::get;
use schemars::generate::SchemaSettings;
use schemars::{Schema, schema_for};
use serde_json::{Value, json};

use super::api::{
    GENERATION_HEADER, HEALTH_PATH, JSON, OPEN_METRICS, PluginsAnswer, TEXT, answer, unknown_route,
};
use super::changes::RequestChanges;
use super::error::{ErrorAnswer, HttpError};
use super::preview::Preview;
use super::service::Service;
use super::token::TOKEN_HEADER;
use super::traffic::TrafficAnswer;
use crate::engine::answer::Answer;
use crate::engine::answer::to_json;
use crate::engine::config::Config;
use crate::engine::plugin::Manifest;
use crate::engine::request::Request;
use crate::gateway::PROBLEM_HEADER;
use crate::gateway::stats::{ConversationTurns, LogQuery};
use crate::gateway::status::{CacheStatus, CaptureListing, CapturedBodies};

type MakeSchema = fn() -> Schema;

const SCHEMAS: [(&str, MakeSchema); 3] = [
    ("request.json", || schema_for!(Request)),
    ("manifest.json", || schema_for!(Manifest)),
    ("config.json", || schema_for!(Config)),
];

fn schema(file: &str) -> Option<Schema> {
    SCHEMAS.iter().find(|(name, _)| *name == file).map(|(_, make)| make())
}

fn document() -> Value {
    let mut types = SchemaSettings::draft2020_12()
        .with(|settings| settings.definitions_path = "/components/schemas".into())
        .into_generator();
    let error = json!({ JSON: { "schema": types.subschema_for::<ErrorAnswer<'_>>() } });
    let operation = |id: &str, summary: &str, content: Value| {
        json!({
            "operationId": id,
            "summary": summary,
            "responses": {
                "200": { "description": summary, "content": content },
                "default": { "description": "Why there is no result", "content": error },
            },
        })
    };
    let (text, object) =
        (json!({ "schema": { "type": "string" } }), json!({ "schema": { "type": "object" } }));

    let provider_body = json!({
        "description": "A request body in the provider's format that was asked for",
        "type": "object",
        "properties": { "model": { "type": "string" } },
        "required": ["model"],
        "anyOf": [{ "required": ["messages"] }, { "required": ["input"] }],
    });
    let answers = [types.subschema_for::<Answer<'_>>().to_value(), provider_body];
    let rendered = json!({ JSON: { "schema": { "anyOf": answers } }, TEXT: text });
    let mut render = operation("render", "The merged prompt", rendered);
    render["description"] = "The same bytes as `host render --request`. `format` defaults to \
        `json`; a provider's format gives that API's request body in place of this answer."
        .into();
    render["requestBody"] = json!({
        "required": true,
        "content": { JSON: { "schema": types.subschema_for::<Request>() } },
    });
    render["responses"]["200"]["headers"] = json!({
        GENERATION_HEADER: { "schema": { "type": "integer" } },
        PROBLEM_HEADER: { "description": "The code of each warning and error", "schema": { "type": "string" } },
    });

    let previewed = json!({ JSON: { "schema": types.subschema_for::<Preview<'_>>() } });
    let mut preview = operation("preview", "A render, its costs and its changes", previewed);
    preview["requestBody"] = render["requestBody"].clone();

    let listed = json!({ JSON: { "schema": types.subschema_for::<PluginsAnswer>() } });
    let cache = json!({ JSON: { "schema": types.subschema_for::<CacheStatus>() } });
    let captures = json!({ JSON: { "schema": types.subschema_for::<Vec<CaptureListing>>() } });
    let bodies = json!({ JSON: { "schema": types.subschema_for::<CapturedBodies>() } });
    let mut capture = operation("capture", "A kept request, as received and as sent", bodies);
    capture["parameters"] = json!([{ "name": "number", "in": "path", "required": true, "schema": { "type": "integer" } }]);
    let changed = json!({ JSON: { "schema": types.subschema_for::<RequestChanges>() } });
    let mut changes = operation("changes", "What the gateway changed in a kept request", changed);
    changes["parameters"] = capture["parameters"].clone();
    let traffic = json!({ JSON: { "schema": types.subschema_for::<TrafficAnswer>() } });
    let mut traffic = operation("traffic", "Conversations, cache breaks and failures", traffic);
    traffic["parameters"] =
        json!([{ "name": "query", "in": "query", "schema": types.subschema_for::<LogQuery>() }]);
    let turns = json!({ JSON: { "schema": types.subschema_for::<ConversationTurns>() } });
    let mut conversation = operation("conversation", "The latest turns of a conversation", turns);
    conversation["parameters"] = json!([{ "name": "conversation", "in": "path", "required": true, "schema": { "type": "string" } }]);
    let mut health = operation("health", "`ok` while the service is up", json!({ TEXT: text }));
    health["security"] = json!([]);
    let mut schemas = operation("schema", "A JSON Schema", json!({ JSON: object }));
    schemas["parameters"] = json!([{
        "name": "file",
        "in": "path",
        "required": true,
        "schema": { "type": "string", "enum": SCHEMAS.map(|(name, _)| name) },
    }]);
    json!({
        "openapi": "3.1.0",
        "info": { "title": "prompt-host", "version": env!("CARGO_PKG_VERSION") },
        "security": [{}, { "token": [] }, { "bearer": [] }],
        "paths": {
            "/api/render": { "post": render },
            "/api/preview": { "post": preview },
            "/api/plugins": { "get": operation("plugins", "Every plugin file", listed) },
            "/api/cache": { "get": operation("cache", "What the gateway has seen of the provider's cache", cache) },
            "/api/captures": { "get": operation("captures", "The requests that `--capture` kept", captures) },
            "/api/captures/{number}": { "get": capture },
            "/api/captures/{number}/changes": { "get": changes },
            "/api/traffic": { "get": traffic },
            "/api/traffic/{conversation}": { "get": conversation },
            HEALTH_PATH: { "get": health },
            "/metrics": {
                "get": operation("metrics", "Prometheus metrics", json!({ OPEN_METRICS: text })),
            },
            "/openapi.json": { "get": operation("openapi", "This document", json!({ JSON: object })) },
            "/schemas/{file}": { "get": schemas },
        },
        "components": {
            "schemas": types.take_definitions(true),
            "securitySchemes": {
                "token": { "type": "apiKey", "in": "header", "name": TOKEN_HEADER },
                "bearer": { "type": "http", "scheme": "bearer" },
            },
        },
    })
}

pub(crate) fn routes() -> Router<Arc<Service>> {
    Router::new()
        .route("/openapi.json", get(async || answer(JSON, to_json(&document()))))
        .route("/schemas/{file}", get(schema_file))
}

async fn schema_file(
    file: Result<Path<String>, PathRejection>,
    uri: Uri,
) -> Result<Response, HttpError> {
    match file.ok().and_then(|file| schema(&file)) {
        Some(schema) => Ok(answer(JSON, to_json(&schema))),
        None => Err(unknown_route(&uri)),
    }
}
