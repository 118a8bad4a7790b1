//! `prompt_host._native`: [`InProcessHost`] for Python. `_native.pyi` has its types.
// A test program would have no interpreter to link to.
#![cfg(not(test))]

mod fork;

use std::sync::{Mutex, PoisonError};

use prompt_host::{
    ApplyOptions, Diagnostic, Error, HttpRequest, InProcessHost, PendingTurn, Prepared,
};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyTuple};

type Headers = Vec<(String, String)>;

#[pyclass(frozen)]
struct Host(InProcessHost);

#[pyclass(frozen)]
struct Request(HttpRequest);

#[pyclass(frozen)]
struct Turn(Mutex<Option<PendingTurn>>);

#[pymethods]
impl Host {
    #[new]
    fn new(py: Python<'_>, options: &str) -> PyResult<Self> {
        work(py, || InProcessHost::from_json(options)).map(Self)
    }

    fn apply<'py>(
        &self,
        py: Python<'py>,
        body: &[u8],
        api: &str,
        headers: Headers,
        names: [Option<String>; 3],
    ) -> PyResult<Bound<'py, PyAny>> {
        let [provider, client, model] = names;
        let applied = work(py, || {
            let mut options = ApplyOptions::new(api.parse()?);
            options = provider.into_iter().fold(options, ApplyOptions::provider);
            options = client.into_iter().fold(options, ApplyOptions::client);
            options = model.into_iter().fold(options, ApplyOptions::model);
            options = headers.into_iter().fold(options, |all, it| all.header(it.0, it.1));
            self.0.apply(body, &options)
        })?;
        class(py, "Applied")?.call1((
            PyBytes::new(py, applied.body.as_bytes()),
            std::collections::BTreeMap::from_iter(applied.headers),
            applied.plugins,
            applied.changed,
            applied.client,
            diagnostics(py, &applied.diagnostics)?,
        ))
    }

    fn render<'py>(&self, py: Python<'py>, request: &str) -> PyResult<Bound<'py, PyAny>> {
        let output = work(py, || self.0.render(request))?;
        let (prompt, found) = (&output.prompt, diagnostics(py, &output.diagnostics)?);
        class(py, "Rendered")?.call1((&output.body, prompt.stable(), prompt.dynamic(), found))
    }

    fn prepare<'py>(
        &self,
        py: Python<'py>,
        request: &Request,
        body: &[u8],
    ) -> PyResult<Bound<'py, PyAny>> {
        let outcome = work(py, || {
            Ok(self.0.prepare(&request.0, body).map(|it| (self.0.unreported(&it.diagnostics), it)))
        })?;
        match outcome {
            Ok((warnings, prepared)) => to_send(py, prepared, &warnings),
            Err(error) => {
                let refusal = request.0.refusal(&error);
                class(py, "Refusal")?.call1((refusal.status, refusal.headers, refusal.body))
            }
        }
    }
}

#[pymethods]
impl Request {
    #[new]
    fn new(
        method: String,
        url: String,
        headers: Headers,
        provider: Option<String>,
        client: Option<String>,
    ) -> Self {
        let mut request = HttpRequest::new(method, url);
        request = provider.into_iter().fold(request, HttpRequest::provider);
        request = client.into_iter().fold(request, HttpRequest::client);
        Self(headers.into_iter().fold(request, |all, it| all.header(it.0, it.1)))
    }

    fn needs_body(&self) -> bool {
        self.0.needs_body()
    }
}

#[pymethods]
impl Turn {
    fn record(&self, py: Python<'_>) {
        let turn = self.0.lock().unwrap_or_else(PoisonError::into_inner).take();
        py.detach(|| turn.into_iter().for_each(PendingTurn::record));
    }
}

fn to_send<'py>(
    py: Python<'py>,
    prepared: Prepared,
    warnings: &[Diagnostic],
) -> PyResult<Bound<'py, PyAny>> {
    class(py, "Prepared")?.call1((
        prepared.headers,
        prepared.body.map(|body| PyBytes::new(py, body.as_bytes())),
        diagnostics(py, warnings)?,
        Turn(Mutex::new(prepared.turn)),
        prepared.fallback.map(|it| to_send(py, *it, &[])).transpose()?,
    ))
}

/// Runs a call without the GIL, and raises its error.
fn work<T: Send>(py: Python<'_>, call: impl FnOnce() -> Result<T, Error> + Send) -> PyResult<T> {
    py.detach(|| fork::between_forks(call)).or_else(|error| {
        let causes = diagnostics(py, error.causes())?;
        let parts = (error.to_string(), error.code().as_str(), error.hint(), causes);
        Err(PyErr::from_value(class(py, "Error")?.call1(parts)?))
    })
}

fn class<'py>(py: Python<'py>, name: &str) -> PyResult<Bound<'py, PyAny>> {
    py.import("prompt_host._values")?.getattr(name)
}

fn diagnostics<'py>(py: Python<'py>, all: &[Diagnostic]) -> PyResult<Bound<'py, PyTuple>> {
    let each = all.iter().map(|it| {
        let (severity, code) = (it.severity.to_string(), it.code.as_str());
        class(py, "Diagnostic")?.call1((severity, code, &it.message, &it.hint, &it.plugin))
    });
    PyTuple::new(py, each.collect::<PyResult<Vec<_>>>()?)
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::fork::{after_fork_in_child, after_fork_in_parent, before_fork};
    #[pymodule_export]
    use super::{Host, Request, Turn};
}
