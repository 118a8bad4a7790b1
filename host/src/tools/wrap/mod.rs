//! For `host wrap`: where a command would have sent its requests, and what points it at the gateway.
//!
//! A key may reach only the provider that the command would have sent it to. So a route replaces a
//! base URL only when that URL is known, and is otherwise left alone, with a warning. Where the URL is
//! only a default, the gateway checks each key.

mod settings;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::net::SocketAddr;
use std::path::Path;

use regex::Regex;
use reqwest::Url;
use serde_json::{Map, Value};

use crate::base::diagnostic::{Code, Diagnostic, Error, Result};
use crate::base::text::printable;
use crate::engine::config::Config;
use crate::engine::config::clients::{Clients, OTHER};
use crate::engine::config::gateway::{
    DEFAULT_UPSTREAM, GatewayConfig, UpstreamConfig, known_provider, upstream_of,
};
use crate::engine::config::wrap::{RouteConfig, WrapConfig, WrappedUpstream};
use settings::{Doubt, Names, Settings, moves_settings, variable};

/// Programs that run the package that they are given.
const LAUNCHERS: [&str; 8] = ["npx", "bunx", "pnpx", "npm", "pnpm", "yarn", "bun", "uvx"];
/// Their options that name a package, which the command then follows.
const PACKAGE_OPTIONS: [&str; 3] = ["-p", "--package", "--from"];

/// How one command is run behind the gateway.
pub(crate) struct Plan {
    /// What the gateway must serve, by name.
    pub upstreams: BTreeMap<String, WrappedUpstream>,
    /// Each route that is left alone, and why.
    pub warnings: Vec<Diagnostic>,
    words: Vec<OsString>,
    /// Where the agent's own arguments begin.
    first_argument: usize,
    /// Whether a script starts the agent, and so may give it settings that we cannot see.
    is_scripted: bool,
    routes: Vec<Route>,
}

/// A route that fits, with all but the gateway's address filled in.
struct Route {
    /// What follows that address in the base URL.
    path: String,
    env: BTreeMap<String, Value>,
    args: Vec<String>,
}

/// Stands for the base URL until the gateway has a port. No variable or argument can hold a NUL.
const URL_MARK: &str = "\0";

impl Plan {
    /// `words` is the program and its arguments, and `program` its file. `client` names a profile, for
    /// a command that hides which agent it runs.
    pub fn new(
        program: &Path,
        words: Vec<OsString>,
        client: Option<&str>,
        flags: &GatewayConfig,
        config: &Config,
    ) -> Result<Self> {
        let clients = Clients::new(&config.clients);
        let found = recognise(&words, &clients);
        let (profile, first_argument) = match (client, found) {
            (None, Some(found)) => found,
            (client, found) => {
                let named = clients.named(client.unwrap_or(OTHER))?;
                let profile = named.wrap.as_ref().ok_or_else(|| {
                    Error::invalid_option(format!("`clients.{}` has no `wrap` table", named.name))
                })?;
                (profile, found.map_or(1, |(_, at)| at))
            }
        };
        let settings = Settings::read(profile, &words, first_argument, flags.upstream.is_some());
        let mut plan = Self {
            upstreams: BTreeMap::new(),
            warnings: Vec::new(),
            words: words.clone(),
            first_argument,
            is_scripted: (found.is_none() || moves_settings(program, profile))
                && !profile.commands.is_empty(),
            routes: Vec::new(),
        };
        for (label, routes) in &profile.routes {
            let table = routes.iter().find_map(|route| route.each.as_deref());
            for name in table.map_or_else(|| [label.as_str()].into(), |it| settings.keys(it)) {
                let added = choose(routes, &settings, name)?.and_then(|chosen| {
                    chosen.map_or(Ok(()), |it| plan.add(it, name, &settings, flags, config))
                });
                if let Err(Doubt(reason)) = added {
                    let name = printable(name, 80);
                    let message =
                        format!("the command's `{name}` requests get no overlay: {reason}");
                    plan.warnings.push(Diagnostic::warning(Code::NOT_WRAPPED, message));
                }
            }
        }
        if plan.routes.is_empty() && plan.warnings.is_empty() {
            let message = "the command's requests get no overlay: its provider cannot be pointed";
            plan.warnings.push(Diagnostic::warning(Code::NOT_WRAPPED, message));
        }
        Ok(plan)
    }

    fn add(
        &mut self,
        (route, own_url): Chosen<'_>,
        name: &str,
        settings: &Settings<'_>,
        flags: &GatewayConfig,
        config: &Config,
    ) -> Result<(), Doubt> {
        let can_point = !route.env.is_empty() || !route.args.is_empty();
        let names = [("name", name), ("url", URL_MARK)];
        let given = flags.upstream.as_ref().filter(|_| can_point);
        let (url, own_keys) = match (given, own_url, &route.default_upstream) {
            (Some(given), ..) => (given.clone(), None),
            (None, Some(own), _) => {
                // Ours would overrule the base URL in the files that the agent really reads.
                let is_from_file = |it: &String| !settings.gives_without_files(it, &names, &own);
                if self.is_scripted && route.upstream.as_ref().is_some_and(is_from_file) {
                    let reason = "a script starts the agent, and may give it other settings than \
                                  those that name its base URL";
                    return Err(Doubt(reason.into()));
                }
                // The profile named this URL, and the user did not.
                let is_guess = self.is_scripted && route.upstream.as_ref() == Some(&own);
                (upstream_url(&own, route)?, is_guess.then(Vec::new))
            }
            (None, None, Some(default)) => {
                let keys = route.own_keys.iter().filter(|_| !self.is_scripted);
                let keys = keys.filter_map(|it| settings.fill(it, &names).ok()?);
                (upstream_url(default, route)?, Some(keys.collect()))
            }
            (None, None, None) => return route.reason.clone().map_or(Ok(()), |it| Err(Doubt(it))),
        };
        let fill = |template: &str| fill_or_doubt(settings, template, &names);
        let args = route.args.iter().map(|it| fill(it)).collect::<Result<_, _>>()?;
        let env = route.env.iter().map(|(key, value)| Ok((key.clone(), map_text(value, &fill)?)));
        let env = env.collect::<Result<_, _>>()?;

        let configured = upstream_of(&config.upstreams, &url).map(|(_, it)| it.provider.as_str());
        let configured = configured.filter(|provider| !provider.is_empty());
        let provider = flags.provider.as_deref().or(configured).or(known_provider(&url));
        let config = UpstreamConfig { provider: provider.unwrap_or_default().into(), url };
        let keeps_headers = !route.own_keys.is_empty() && !self.is_scripted;
        let upstream = WrappedUpstream { config, own_keys, keeps_headers };
        let name =
            self.serve(if flags.upstream.is_some() { DEFAULT_UPSTREAM } else { name }, upstream);
        let path = format!("/to/{name}{}", if route.adds_version { "" } else { "/v1" });
        self.routes.push(Route { path, env, args });
        Ok(())
    }

    /// Gives the name that `upstream` is served under, which is as like `name` as a path allows.
    fn serve(&mut self, name: &str, upstream: WrappedUpstream) -> String {
        let mut name = name.replace(|it: char| !it.is_ascii_alphanumeric(), "-");
        while self.upstreams.get(&name).is_some_and(|taken| *taken != upstream) {
            name.push('-');
        }
        self.upstreams.insert(name.clone(), upstream);
        name
    }

    /// The command's words, and the variables to set, for a gateway at `address`.
    pub fn command(&self, address: SocketAddr) -> (Vec<OsString>, BTreeMap<String, String>) {
        let (mut added, mut env) = (Vec::new(), BTreeMap::<String, String>::new());
        for route in &self.routes {
            let url = format!("http://{address}{}", route.path);
            let fill = |text: &str| Ok::<_, std::convert::Infallible>(text.replace(URL_MARK, &url));
            added.extend(route.args.iter().flat_map(|it| fill(it)).map(OsString::from));
            for (name, value) in &route.env {
                let Ok(value) = map_text(value, &fill);
                let text = value.as_str().map(String::from).unwrap_or_else(|| {
                    let earlier = env.get(name).cloned().or_else(|| variable(name));
                    let earlier = earlier.and_then(|json| json5::from_str(&json).ok());
                    merged(earlier.unwrap_or_default(), value).to_string()
                });
                env.insert(name.clone(), text);
            }
        }
        // Clients differ in which spelling they read first, so each keeps its own list.
        for [name, other] in [["NO_PROXY", "no_proxy"], ["no_proxy", "NO_PROXY"]] {
            let list = match variable(name).or_else(|| variable(other)) {
                Some(all) if all.trim() == "*" => all,
                Some(list) => format!("{list},{}", address.ip()),
                None => address.ip().to_string(),
            };
            env.insert(name.into(), list);
        }
        let (program, arguments) = self.words.split_at(self.first_argument);
        ([program, &added, arguments].concat(), env)
    }
}

/// The profile of the agent that `words` start, and where that agent's arguments begin.
fn recognise<'a>(words: &[OsString], clients: &'a Clients) -> Option<(&'a WrapConfig, usize)> {
    let words: Vec<_> = words.iter().map(|word| word.to_string_lossy()).collect();
    let profile_of = |name: &str| {
        let mut profiles = clients.all().filter_map(|client| client.wrap.as_ref());
        profiles.find(|profile| profile.commands.iter().any(|command| command == name))
    };
    let program = Path::new(words.first()?.as_ref()).file_name()?.to_str()?;
    if !LAUNCHERS.contains(&program) {
        return Some((profile_of(program)?, 1));
    }
    let at = (1..words.len()).find(|&at| {
        !words[at].starts_with('-')
            && !["exec", "dlx", "x"].contains(&words[at].as_ref())
            && !PACKAGE_OPTIONS.contains(&words[at - 1].as_ref())
    })?;
    let package = words[at].rsplit_once('@').map(|(name, _)| name).filter(|name| !name.is_empty());
    // `npm exec` takes the flags for itself, up to a `--`.
    let has_separator = words.get(at + 1).is_some_and(|word| word == "--");
    Some((profile_of(package.unwrap_or(&words[at]))?, at + 1 + usize::from(has_separator)))
}

/// A route, and the base URL that the agent would have used on it.
type Chosen<'a> = (&'a RouteConfig, Option<String>);

/// The first route that fits. The outer error is a mistake in the profile.
fn choose<'a>(
    routes: &'a [RouteConfig],
    settings: &Settings<'_>,
    name: &str,
) -> Result<Result<Option<Chosen<'a>>, Doubt>> {
    let names = [("name", name)];
    'routes: for route in routes {
        // A doubt matters only if nothing else rules the route out.
        let mut doubt = None;
        let wanted = route.when.iter().map(|it| (it, true));
        for ((template, pattern), is_wanted) in
            wanted.chain(route.unless.iter().map(|it| (it, false)))
        {
            let pattern = Regex::new(&format!("^(?s:{pattern})$")).map_err(|_| {
                let pattern = printable(pattern, 100);
                let message =
                    format!("a `wrap` route has \"{pattern}\", which is no regular expression");
                Error::new(Code::INVALID_CONFIG, message)
            })?;
            match settings.fill(template, &names) {
                Ok(value)
                    if pattern.is_match(value.as_deref().unwrap_or_default()) == is_wanted => {}
                Ok(_) => continue 'routes,
                Err(found) => doubt = Some(found),
            }
        }
        let url = match route.upstream.as_ref().map(|template| settings.fill(template, &names)) {
            Some(Ok(None)) if route.default_upstream.is_none() => continue,
            Some(filled) => filled,
            None => Ok(None),
        };
        return Ok(doubt.map_or(url, Err).map(|url| Some((route, url))));
    }
    Ok(Ok(None))
}

fn fill_or_doubt(
    settings: &Settings<'_>,
    template: &str,
    names: Names<'_>,
) -> Result<String, Doubt> {
    let filled = settings.fill(template, names)?;
    filled.ok_or_else(|| Doubt(format!("`{}` has no value", printable(template, 100))))
}

/// The agent's base URL, as the gateway takes one.
fn upstream_url(own: &str, route: &RouteConfig) -> Result<String, Doubt> {
    let own = match (own.trim(), route.default_port) {
        (bare, Some(_)) if !bare.contains("://") && bare.contains(':') => format!("http://{bare}"),
        (bare, Some(port)) if !bare.contains("://") => format!("http://{bare}:{port}"),
        (own, _) => own.into(),
    };
    // `$` and `{` are placeholders that the agent would have filled in.
    let url = Url::parse(&own).ok().filter(|url| {
        matches!(url.scheme(), "http" | "https")
            && !own.contains(['$', '{'])
            && (url.username(), url.password()) == ("", None)
    });
    let problem = "its base URL is not a plain http or https URL without credentials";
    let mut url = url.ok_or_else(|| Doubt(problem.into()))?;
    if route.adds_version {
        url.set_path(&format!("{}/v1", url.path().trim_end_matches('/')));
    }
    Ok(url.into())
}

/// `value`, with `change` made to each key and each string in it.
fn map_text<E>(value: &Value, change: &impl Fn(&str) -> Result<String, E>) -> Result<Value, E> {
    Ok(match value {
        Value::String(text) => change(text)?.into(),
        Value::Object(table) => {
            let entries = table.iter().map(|(key, it)| Ok((change(key)?, map_text(it, change)?)));
            entries.collect::<Result<Map<_, _>, E>>()?.into()
        }
        other => other.clone(),
    })
}

fn merged(earlier: Value, later: Value) -> Value {
    match (earlier, later) {
        (Value::Object(mut table), Value::Object(more)) => {
            for (key, value) in more {
                let entry = table.entry(key).or_insert(Value::Null);
                *entry = merged(entry.take(), value);
            }
            table.into()
        }
        (_, later) => later,
    }
}
