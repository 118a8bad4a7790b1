//! Opens the store that `--state` names.

#[cfg(any(feature = "sqlite", feature = "redis"))]
mod external;
#[cfg(test)]
mod tests;

use prometheus_client::registry::Registry;

use crate::base::diagnostic::{Code, Error, Result};
use crate::base::files::Location;
use crate::base::http::with_certificate_hint;
use crate::base::text::{VARIABLE_HINT, has_variable};
use crate::conversation::store::{Bounds, Store, system_clock};
use crate::engine::config::state::State;
#[cfg(all(any(test, fuzzing), any(feature = "sqlite", feature = "redis")))]
pub(crate) use external::fuzz_stored_entry;

const URL_FORM: &str = "redis[s]://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE]";

/// It blocks until the store has answered.
#[cfg_attr(not(any(feature = "sqlite", feature = "redis")), expect(unused_variables))]
pub(super) fn open(state: &State, bounds: Bounds, registry: &mut Registry) -> Result<Store> {
    let clock = system_clock();
    match Some(state).filter(|it| !it.is_memory()) {
        None => Ok(Store::in_memory(bounds, clock)),
        Some(State::File(Location { written, .. }) | State::Server(written))
            if has_variable(written) =>
        {
            let error = unusable("`state`", "it has a variable that was not expanded");
            Err(error.with_hint(VARIABLE_HINT))
        }
        Some(State::File(file)) if file.written.is_empty() => {
            Err(unusable("the state file", "its name is empty"))
        }
        #[cfg(feature = "sqlite")]
        Some(State::File(file)) => external::open_file(&file.path, bounds, clock, registry)
            .map_err(|failure| {
                unusable(&format!("the state file {}", file.path.display()), failure)
            }),
        #[cfg(not(feature = "sqlite"))]
        Some(State::File(_)) => Err(left_out("a state file", "sqlite")),
        Some(State::Server(url))
            if !url.starts_with("redis://") && !url.starts_with("rediss://") =>
        {
            Err(unusable("the state server", format!("its URL is not {URL_FORM}"))
                .with_hint("correct the URL; for a file with a colon in its name, start with `./`"))
        }
        #[cfg(feature = "redis")]
        Some(State::Server(url)) => external::open_server(url, bounds, clock, registry)
            .map_err(|failure| unusable("the state server", failure)),
        #[cfg(not(feature = "redis"))]
        Some(State::Server(_)) => Err(left_out("a state server", "redis")),
    }
}

fn unusable(store: &str, reason: impl std::fmt::Display) -> Error {
    let message = format!("{store} cannot be used: {reason}");
    with_certificate_hint(Error::new(Code::STATE_UNUSABLE, message))
}

#[cfg(not(all(feature = "sqlite", feature = "redis")))]
fn left_out(store: &str, feature: &str) -> Error {
    unusable(store, format!("this build lacks the `{feature}` feature"))
        .with_hint(format!("install prompt-host with `--features {feature}`"))
}
