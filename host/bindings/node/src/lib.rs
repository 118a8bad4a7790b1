//! `native.node`: [`InProcessHost`] for Node. Only `core.js` calls it.
// A test program would have no Node to register with.
#![cfg(not(test))]

mod threads;

use std::panic::{AssertUnwindSafe, catch_unwind};

use napi::bindgen_prelude::{BufferSlice, Either, Object, ToNapiValue};
use napi::{Env, JsValue, sys};
use napi_derive::napi;
use prompt_host::{Applied, ApplyOptions, Error, HttpRequest, InProcessHost, PendingTurn};
use serde_json::{Value, json};

#[napi]
pub struct Host(InProcessHost);

#[napi]
pub struct Request(HttpRequest);

#[napi]
pub struct Turn(Option<PendingTurn>);

/// What a call is told beside its body.
#[napi(object)]
pub struct Facts {
    pub headers: Vec<(String, String)>,
    pub provider: Option<String>,
    pub client: Option<String>,
    pub model: Option<String>,
}

/// What a call gives. The body is apart from the JSON, so that it is not escaped.
#[napi(object, object_from_js = false)]
pub struct Outcome {
    pub json: String,
    pub body: Option<Body>,
    pub turn: Option<Turn>,
    pub fallback: Option<Fallback>,
}

/// What to send once if the reply is a 400.
#[napi(object, object_from_js = false)]
pub struct Fallback {
    pub headers: Vec<(String, String)>,
    pub body: Option<Body>,
    pub turn: Turn,
}

/// It is copied into a buffer of Node's own. One that stayed ours would be freed only when the event
/// loop next turns, and fresh memory for each call costs more than the copy.
pub struct Body(String);

impl ToNapiValue for Body {
    unsafe fn to_napi_value(env: sys::napi_env, body: Self) -> napi::Result<sys::napi_value> {
        Ok(BufferSlice::copy_from(&Env::from_raw(env), body.0)?.raw())
    }
}

#[napi]
impl Host {
    /// Starts to load the plugins, on a thread that Node does not wait for. The message of its error
    /// is JSON.
    #[napi(constructor)]
    pub fn new(options: String) -> napi::Result<Self> {
        let host = InProcessHost::unloaded(&options);
        let host = host.map_err(|error| napi::Error::from_reason(Outcome::failed(&error).json))?;
        let loading = host.clone();
        // The first call meets the same error, and reports it.
        threads::run(move || drop(loading.load()))?;
        Ok(Self(host))
    }

    #[napi]
    pub fn load<'env>(&self, env: &'env Env) -> napi::Result<Object<'env>> {
        self.promise(env, |host| host.load().map(|()| Outcome::new(&json!({}))))
    }

    /// Most calls run no plugin, and take less time than it would to hand them to another thread.
    #[napi(catch_unwind)]
    pub fn apply<'env>(
        &self,
        env: &'env Env,
        body: Either<String, &[u8]>,
        api: String,
        facts: Facts,
    ) -> napi::Result<Either<Outcome, Object<'env>>> {
        let mut options = match api.parse() {
            Ok(api) => ApplyOptions::new(api),
            Err(error) => return Ok(Either::A(Outcome::failed(&error))),
        };
        options = facts.provider.into_iter().fold(options, ApplyOptions::provider);
        options = facts.client.into_iter().fold(options, ApplyOptions::client);
        options = facts.model.into_iter().fold(options, ApplyOptions::model);
        options = facts.headers.into_iter().fold(options, |all, it| all.header(it.0, it.1));
        if let Some(result) = self.0.apply_at_once(body.as_ref(), &options) {
            return Ok(Either::A(result.map_or_else(|error| Outcome::failed(&error), Outcome::of)));
        }
        let body = owned(body);
        self.promise(env, move |host| host.apply(body, &options).map(Outcome::of)).map(Either::B)
    }

    #[napi]
    pub fn render<'env>(&self, env: &'env Env, request: String) -> napi::Result<Object<'env>> {
        self.promise(env, move |host| {
            let output = host.render(&request)?;
            Ok(Outcome::new(&json!({
                "body": output.body,
                "stable": output.prompt.stable(),
                "dynamic": output.prompt.dynamic(),
                "diagnostics": output.diagnostics,
            })))
        })
    }

    #[napi]
    pub fn prepare<'env>(
        &self,
        env: &'env Env,
        request: &Request,
        body: Either<String, &[u8]>,
    ) -> napi::Result<Object<'env>> {
        let (request, body) = (request.0.clone(), owned(body));
        self.promise(env, move |host| match host.prepare(&request, &body) {
            Ok(prepared) => {
                let warnings = host.unreported(&prepared.diagnostics);
                Ok(Outcome {
                    json: json!({"headers": prepared.headers, "warnings": warnings}).to_string(),
                    body: prepared.body.map(Body),
                    turn: Some(Turn(prepared.turn)),
                    fallback: prepared.fallback.map(|it| Fallback {
                        headers: it.headers,
                        body: it.body.map(Body),
                        turn: Turn(it.turn),
                    }),
                })
            }
            Err(error) => {
                let it = request.refusal(&error);
                let refusal = json!({"status": it.status, "headers": it.headers, "body": it.body});
                Ok(Outcome::new(&json!({"refusal": refusal, "cause": described(&error)})))
            }
        })
    }
}

impl Host {
    fn promise<'env>(
        &self,
        env: &'env Env,
        call: impl FnOnce(&InProcessHost) -> Result<Outcome, Error> + Send + 'static,
    ) -> napi::Result<Object<'env>> {
        let (host, (deferred, promise)) = (self.0.clone(), env.create_deferred()?);
        threads::run(move || {
            let outcome = catch_unwind(AssertUnwindSafe(|| call(&host)))
                .map(|result| result.unwrap_or_else(|error| Outcome::failed(&error)))
                .map_err(|_| napi::Error::from_reason("prompt-host panicked, which is a bug"));
            deferred.resolve(|_| outcome);
        })?;
        Ok(promise)
    }
}

#[napi]
impl Request {
    #[napi(constructor)]
    pub fn new(method: String, url: String, facts: Facts) -> Self {
        let mut request = HttpRequest::new(method, url);
        request = facts.provider.into_iter().fold(request, HttpRequest::provider);
        request = facts.client.into_iter().fold(request, HttpRequest::client);
        Self(facts.headers.into_iter().fold(request, |all, it| all.header(it.0, it.1)))
    }

    #[napi]
    pub fn needs_body(&self) -> bool {
        self.0.needs_body()
    }
}

#[napi]
impl Turn {
    #[napi]
    pub fn record(&mut self) {
        self.0.take().into_iter().for_each(PendingTurn::record);
    }
}

impl Outcome {
    fn new(value: &Value) -> Self {
        Self { json: value.to_string(), body: None, turn: None, fallback: None }
    }

    fn of(applied: Applied) -> Self {
        let outcome = Self::new(&json!({
            "headers": applied.headers,
            "plugins": applied.plugins,
            "changed": applied.changed,
            "client": applied.client,
            "diagnostics": applied.diagnostics,
        }));
        Self { body: Some(Body(applied.body)), ..outcome }
    }

    fn failed(error: &Error) -> Self {
        Self::new(&json!({"error": described(error)}))
    }
}

fn described(error: &Error) -> Value {
    json!({
        "message": error.to_string(),
        "code": error.code().as_str(),
        "hint": error.hint(),
        "causes": error.causes(),
    })
}

/// A copy, since the program may write to its buffer, or free it, while another thread reads it.
fn owned(body: Either<String, &[u8]>) -> Vec<u8> {
    match body {
        Either::A(text) => text.into_bytes(),
        Either::B(bytes) => bytes.to_vec(),
    }
}
