//! What a plugin declares about itself.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use semver::{Comparator, Op, Version, VersionReq};
use serde::de::value::MapAccessDeserializer;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use toml::de::DeTable;

use super::case::Case;
use super::hints::HintValue;
use crate::base::diagnostic::{Code, Error, Result};
use crate::base::glob::Patterns;
use crate::base::model_id::ModelId;
use crate::base::parse::{from_toml, line_of_key};
use crate::base::suggest::did_you_mean;
use crate::base::text::{byte_size, line_of, printable};
use crate::engine::request::check_name;
use crate::engine::sandbox::wit;
use crate::wire::models::ModelFacts;
use crate::wire::rule::Rule;

/// Every manifest in a directory is parsed at start-up, so none may be slow.
const MAX_MANIFEST_BYTES: usize = 64 << 10;
const MAX_NAME_BYTES: usize = 64;
/// Of settings, of one setting's values, of providers and of cases: `validate` tries each.
const MAX_ITEMS: usize = 256;

/// What a plugin declares about itself.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct Manifest {
    /// Lower-case letters, digits and hyphens.
    pub(crate) name: String,
    #[serde(deserialize_with = "semantic_version")]
    pub(crate) version: Version,
    #[serde(default)]
    pub(crate) description: String,
    /// The terms on which it may be used, such as `Apache-2.0`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) license: Option<String>,
    /// Where to read about it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) homepage: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) authors: Vec<String>,
    /// Globs of model ids. Default: all.
    pub(crate) models: Option<Patterns>,
    /// Default: all.
    pub(crate) providers: Option<Vec<String>>,
    /// The higher one wins a section.
    #[serde(default)]
    pub(crate) priority: i32,
    /// Versions of the host that the plugin works with. Only `<` and `<=` set an upper bound.
    #[schemars(with = "Option<String>")]
    pub(crate) host: Option<VersionReq>,
    /// Stay off until the operator enables the plugin.
    #[serde(default)]
    pub(crate) opt_in: bool,
    /// In a Markdown plugin: whether `{{...}}` is a placeholder. Default: false.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) template: Option<bool>,
    /// In a Markdown plugin: defaults for the model request.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) hints: BTreeMap<String, HintValue>,
    /// What its models take, where neither the operator nor the host says.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[serde(serialize_with = "given_facts", deserialize_with = "table_of_facts")]
    pub(crate) model: Option<ModelFacts>,
    /// Changes to the model request, made in order after the hints.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) request: Vec<Rule>,
    #[serde(default)]
    pub(crate) settings: BTreeMap<String, Setting>,
    /// Run by `host validate`, and before a reload goes live.
    #[serde(default)]
    pub(crate) cases: Vec<Case>,
    /// Read by `host build`, and not embedded.
    #[serde(skip_serializing)]
    pub(crate) build: Option<Build>,
    /// The text that it was read from. Empty for an embedded one, whose lines are not its author's.
    #[serde(skip)]
    pub(crate) source: String,
}

/// Something that the operator can set. Values are strings.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Setting {
    pub description: String,
    /// If left out: the first of `values`, or else the empty string.
    pub default: Option<String>,
    /// The values that it takes. Default: any.
    pub values: Option<Vec<String>>,
}

/// How `host build` gets the plugin's WebAssembly.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Build {
    /// Run by the shell, in the manifest's folder.
    pub command: String,
    /// The core module or component that the command writes.
    pub output: std::path::PathBuf,
}

impl Manifest {
    /// A component's.
    pub(crate) fn parse(text: &str) -> Result<Self> {
        let manifest = Self::parse_with(text, &[])?;
        if manifest.template.is_some() || !manifest.hints.is_empty() {
            let error = invalid("`template` and `[hints]` are only for Markdown plugins");
            return Err(error.with_hint("remove them, and return the hints from the plugin's code"));
        }
        Ok(manifest)
    }

    /// `defaults` are for the keys that `text` leaves out.
    pub(crate) fn parse_with(text: &str, defaults: &[(&str, &str)]) -> Result<Self> {
        if text.len() > MAX_MANIFEST_BYTES {
            let limit = byte_size(MAX_MANIFEST_BYTES);
            return Err(invalid(format!("the manifest is larger than the limit of {limit}")));
        }
        let mut manifest: Self =
            from_toml(text, defaults, Code::INVALID_MANIFEST).or_else(|error| {
                // A key that only a later host knows is better explained by the version that it asks for.
                #[derive(Deserialize)]
                struct Requirement {
                    host: VersionReq,
                }
                if let Ok(Requirement { host }) = toml::from_str(text) {
                    check_host(&host)?;
                }
                let table = toml::from_str(text).map(toml::Value::Table);
                Err(table.ok().and_then(|table| unquoted_date("", &table)).unwrap_or(error))
            })?;
        manifest.source = text.into();
        manifest.check()?;
        manifest.settle_rules()?;
        Ok(manifest)
    }

    pub(crate) fn is_template(&self) -> bool {
        self.template == Some(true)
    }

    /// A key such as `cases[0].body`, after its line if that is known.
    pub(crate) fn place(&self, key: &str) -> String {
        let line = line_of_key(&self.source, key).map(|line| format!("line {line}: "));
        format!("{}`{}`", line.unwrap_or_default(), printable(key, 100))
    }

    fn check(&self) -> Result<()> {
        self.host.as_ref().map_or(Ok(()), check_host)?;
        check_plugin_name(&self.name).map_err(|error| error.at("`name`"))?;
        if self.providers.as_ref().is_some_and(Vec::is_empty) {
            return Err(invalid(
                "`providers` is empty, so nothing would match; leave it out for all",
            ));
        }
        self.check_counts()?;
        self.check_credits()?;
        for (key, setting) in &self.settings {
            if let Err(error) = setting.accept(key, setting.default_value()) {
                return Err(invalid(format!("the default does not fit `values`: {error}")));
            }
        }
        for (index, case) in self.cases.iter().enumerate() {
            let checked = self.settings_with(&case.settings).and_then(|_| case.check());
            checked.map_err(|error| {
                let place = self.place(&format!("cases[{index}]"));
                invalid(error.to_string()).with_hint(error.hint()).at(place)
            })?;
        }
        Ok(())
    }

    /// Gives each rule its line, and checks it.
    fn settle_rules(&mut self) -> Result<()> {
        if self.request.is_empty() {
            return Ok(());
        }
        let table = DeTable::parse(&self.source).ok();
        let tables =
            table.as_ref().and_then(|it| it.get_ref().get("request")?.get_ref().as_array());
        for (index, own) in tables.into_iter().flatten().enumerate() {
            self.request[index].line = line_of(&self.source, own.span().start);
            self.check_rule(&self.request[index]).map_err(|(key, problem)| {
                let place = self.place(format!("request[{index}].{key}").trim_end_matches('.'));
                Error::new(Code::INVALID_MANIFEST, printable(&problem, 600)).at(place)
            })?;
        }
        Ok(())
    }

    fn check_rule(&self, rule: &Rule) -> Result<(), (&'static str, String)> {
        self.settings_with(&rule.when.settings).map_err(|error| ("when", error.to_string()))?;
        rule.check()
    }

    pub(crate) fn has_rule_on_setting(&self, key: &str) -> bool {
        self.request.iter().any(|rule| rule.when.settings.contains_key(key))
    }

    /// The fields of its rules that need the operator's `allow-fields`.
    pub(crate) fn fields_to_grant(&self) -> Vec<String> {
        let others = self.request.iter().flat_map(Rule::fields).filter(|it| !it.is_built_in());
        BTreeSet::from_iter(others.map(ToString::to_string)).into_iter().collect()
    }

    fn check_credits(&self) -> Result<()> {
        let license = self.license.iter().map(|text| ("license", text));
        let homepage = self.homepage.iter().map(|text| ("homepage", text));
        for (key, text) in
            license.chain(homepage).chain(self.authors.iter().map(|it| ("authors", it)))
        {
            check_name(key, text).map_err(|error| invalid(error.to_string()))?;
        }
        let is_web =
            |url: &str| ["https://", "http://"].iter().any(|it| url.to_lowercase().starts_with(it));
        if !self.homepage.as_deref().is_none_or(is_web) {
            return Err(invalid("`homepage` must start with `https://` or `http://`"));
        }
        Ok(())
    }

    fn check_counts(&self) -> Result<()> {
        let values = self.settings.values().filter_map(|setting| setting.values.as_ref());
        let counts = [
            ("settings", self.settings.len()),
            ("values of one setting", values.map(Vec::len).max().unwrap_or_default()),
            ("providers", self.providers.as_ref().map_or(0, Vec::len)),
            ("request rules", self.request.len()),
            ("cases", self.cases.len()),
        ];
        match counts.into_iter().find(|(_, count)| *count > MAX_ITEMS) {
            Some((what, count)) => {
                Err(invalid(format!("there are {count} {what}; the limit is {MAX_ITEMS}")))
            }
            None => Ok(()),
        }
    }

    /// Why the plugin is not for this provider and canonical model, or `None` if it is.
    /// `models` are the manifest's own, or the operator's in their place.
    pub(crate) fn mismatch(
        &self,
        models: Option<&Patterns>,
        provider: &str,
        model: &ModelId,
    ) -> Option<String> {
        if let Some(reason) = model_mismatch(models, model) {
            return Some(reason);
        }
        let providers = self.providers.as_ref()?;
        if providers.iter().any(|known| known.trim().to_lowercase() == provider) {
            return None;
        }
        let wanted = printable(&providers.join(", "), 200);
        Some(match provider {
            "" => format!("no provider was given, and it is only for {wanted}"),
            _ => format!("provider `{provider}` is none of {wanted}"),
        })
    }

    /// Every declared setting, with its value from `given` or its default, sorted by key.
    pub(crate) fn settings_with(
        &self,
        given: &BTreeMap<String, String>,
    ) -> Result<Vec<wit::Entry>> {
        if let Some(key) = given.keys().find(|key| !self.settings.contains_key(*key)) {
            let advice = did_you_mean(key, self.settings.keys().map(String::as_str));
            let message = printable(&format!("no setting `{key}`; {advice}"), 600);
            return Err(Error::new(Code::INVALID_SETTING, message));
        }
        let entries = self.settings.iter().map(|(key, setting)| {
            let value = given.get(key).map_or(setting.default_value(), String::as_str);
            let value = setting.accept(key, value)?.into();
            Ok(wit::Entry { key: key.clone(), value })
        });
        entries.collect()
    }
}

impl Setting {
    pub fn default_value(&self) -> &str {
        let first_value = self.values.iter().flatten().next();
        self.default.as_ref().or(first_value).map_or("", String::as_str)
    }

    /// The value as the manifest spells it.
    pub fn accept<'a>(&'a self, key: &str, value: &'a str) -> Result<&'a str> {
        let Some(values) = &self.values else {
            return Ok(value);
        };
        let known = || values.iter().map(String::as_str);
        let exact = known().find(|known| *known == value);
        exact.or_else(|| known().find(|known| known.eq_ignore_ascii_case(value))).ok_or_else(|| {
            let message =
                format!("setting `{key}` cannot be {value:?}; {}", did_you_mean(value, known()));
            Error::new(Code::INVALID_SETTING, printable(&message, 600))
        })
    }
}

pub(super) fn model_mismatch(models: Option<&Patterns>, model: &ModelId) -> Option<String> {
    let models = models.filter(|models| !models.matches(model))?;
    Some(format!("model `{model}` matches none of {models}"))
}

pub(crate) fn check_plugin_name(name: &str) -> Result<()> {
    let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    if (1..=MAX_NAME_BYTES).contains(&name.len())
        && name.chars().all(allowed)
        && !name.starts_with('-')
    {
        return Ok(());
    }
    let lower = printable(&name.to_lowercase(), MAX_NAME_BYTES - 4).replace(|c| !allowed(c), "-");
    let nearest = Some(lower.trim_matches('-')).filter(|name| !name.is_empty());
    Err(invalid(format!(
        "\"{}\" is not a plugin name: use up to {MAX_NAME_BYTES} lower-case letters, digits and hyphens, as in `{}`",
        printable(name, 80),
        nearest.unwrap_or("acme-overlay"),
    )))
}

/// No key takes a TOML date, and serde would call one a map.
fn unquoted_date(key: &str, value: &toml::Value) -> Option<Error> {
    match value {
        toml::Value::Datetime(date) => {
            let key = printable(key.trim_start_matches('.'), 200);
            Some(invalid(format!("`{key}`: put the date in quotes, as \"{date}\"")))
        }
        toml::Value::Array(items) => {
            (0..).zip(items).find_map(|(at, item)| unquoted_date(&format!("{key}[{at}]"), item))
        }
        toml::Value::Table(table) => {
            table.iter().find_map(|(name, item)| unquoted_date(&format!("{key}.{name}"), item))
        }
        _ => None,
    }
}

fn check_host(requirement: &VersionReq) -> Result<()> {
    let this = Version::parse(env!("CARGO_PKG_VERSION")).expect("Cargo checks the version");
    if host_meets(&this, requirement) {
        return Ok(());
    }
    let message = format!("the plugin needs host {requirement}, and this is {this}");
    Err(Error::new(Code::HOST_VERSION, message))
}

/// A host runs the plugins of earlier hosts, so `^`, `~`, `=` and wildcards are only minimums.
fn host_meets(host: &Version, requirement: &VersionReq) -> bool {
    requirement.comparators.iter().all(|bound| {
        let order = compare_to_bound(host, bound);
        match bound.op {
            Op::Less => order.is_lt(),
            Op::LessEq => order.is_le(),
            Op::Greater => order.is_gt(),
            _ => order.is_ge(),
        }
    })
}

/// Compares only the parts that the bound has, so 0.3.1 equals `0.3`. `Comparator::matches` would
/// refuse nearly every plugin on a host that is a pre-release.
fn compare_to_bound(host: &Version, bound: &Comparator) -> Ordering {
    match (bound.minor, bound.patch) {
        (None, _) => host.major.cmp(&bound.major),
        (Some(minor), None) => (host.major, host.minor).cmp(&(bound.major, minor)),
        (Some(minor), Some(patch)) => {
            let bound = (bound.major, minor, patch, &bound.pre);
            (host.major, host.minor, host.patch, &host.pre).cmp(&bound)
        }
    }
}

fn semantic_version<'de, D: Deserializer<'de>>(from: D) -> Result<Version, D::Error> {
    let text = String::deserialize(from)?;
    Version::parse(&text).map_err(|_| {
        let bare = text.trim().trim_start_matches(['v', 'V']);
        let mut padded = ["", ".0", ".0.0"].into_iter().map(|zeros| format!("{bare}{zeros}"));
        let nearest = padded.find(|guess| Version::parse(guess).is_ok());
        let example = nearest.as_deref().unwrap_or("1.0.0");
        serde::de::Error::custom(format!("{text:?} is not a semantic version, as \"{example}\" is"))
    })
}

/// `model` is one letter from `models`, so anything but a table is taken for that typo.
fn table_of_facts<'de, D: Deserializer<'de>>(from: D) -> Result<Option<ModelFacts>, D::Error> {
    struct Table;

    impl<'de> Visitor<'de> for Table {
        type Value = ModelFacts;

        fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("a table of what the model family accepts; did you mean `models`?")
        }

        fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<ModelFacts, A::Error> {
            ModelFacts::deserialize(MapAccessDeserializer::new(map))
        }
    }
    from.deserialize_map(Table).map(Some)
}

fn given_facts<S: Serializer>(facts: &Option<ModelFacts>, to: S) -> Result<S::Ok, S::Error> {
    facts.as_ref().map(ModelFacts::given).serialize(to)
}

fn invalid(message: impl Into<String>) -> Error {
    Error::new(Code::INVALID_MANIFEST, message)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn assert_host(host: &str, meets: &[&str], fails: &[&str]) {
        let version = host.parse().unwrap();
        let is_met = |requirement: &str| host_meets(&version, &requirement.parse().unwrap());
        for requirement in meets {
            assert!(is_met(requirement), "{host} should meet {requirement}");
        }
        for requirement in fails {
            assert!(!is_met(requirement), "{host} should not meet {requirement}");
        }
    }

    #[test]
    fn only_less_than_is_an_upper_bound() {
        assert_host("1.3.2", &["<2", "<1.4", "<1.3.3"], &["<1", "<0.2", "<1.3", "<1.3.2"]);
        assert_host("1.3.2", &["<=1", "<=1.3", "<=1.3.2"], &["<=0", "<=1.2", "<=1.3.1"]);
        assert_host("1.3.2", &[">0", ">1.2", ">1.3.1"], &[">1", ">1.3", ">1.3.2"]);
        for op in ["", "^", "~", "=", ">="] {
            let earlier = ["0", "0.1", "0.1.99", "1", "1.3", "1.3.2"].map(|it| format!("{op}{it}"));
            let later = ["1.3.3", "1.4", "2"].map(|it| format!("{op}{it}"));
            assert_host(
                "1.3.2",
                &earlier.each_ref().map(String::as_str),
                &later.each_ref().map(String::as_str),
            );
        }
    }

    #[test]
    fn a_wildcard_stands_for_the_parts_that_are_left_out() {
        assert_host("1.3.2", &["*", "0.*", "0.1.x", "1.3.*"], &["1.4.*", "2.*"]);
        assert_host("1.3.2", &["<=1.3.*", "<2.*"], &["<1.3.*", "<=0.*"]);
    }

    #[test]
    fn every_comparator_must_hold() {
        assert_host("1.3.2", &[">=0.1, <2", "0.1, ~1.2"], &[">=0.1, <0.2", "^0.1, <1", "2, <3"]);
    }

    #[test]
    fn a_pre_release_comes_before_its_release_and_within_its_series() {
        assert_host("1.3.0", &["=1.3.0-rc.1", ">1.3.0-rc.1"], &["<=1.3.0-rc.1", "1.3.1-rc.1"]);
        assert_host(
            "1.3.0-rc.2",
            &["*", "0.1", ">=1.2.0", "1.3", "=1.3.0-rc.1", "<1.3.0", "<2"],
            &["1.3.0", "1.3.0-rc.10", "<1.3", "<1.3.0-rc.2"],
        );
    }
}
