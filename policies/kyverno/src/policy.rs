//! The calls that sakeeper makes into this module.

use crate::cel::Program;
use crate::decide::decide;
use crate::document::{self, Documents, Refusal};
use crate::filters::Filters;
use crate::import::{self, Report};
use crate::reads::Reads;
use crate::rule::{Options, Rule};
use crate::settings::Settings;
use crate::skipped::Skipped;
use sakeeper_guest::v2::{Decision, Glob, Inputs, Kept, Policy, Problem, Request};
use serde::{Deserialize, Serialize};

#[derive(Deserialize)]
#[serde(from = "Settings")]
pub enum Kyverno {
    Loaded(RuleSet),
    /// Why the settings are refused.
    Refused(String),
    /// The answer to `policy import`.
    Reported(Box<Report>),
}

/// The rules that run, and what they leave out.
#[derive(Serialize, Deserialize)]
pub struct RuleSet {
    rules: Vec<Rule>,
    excluded: Vec<Glob>,
    filters: Filters,
}

impl From<Settings> for Kyverno {
    fn from(settings: Settings) -> Self {
        match &settings.import {
            Some(question) => Self::Reported(Box::new(import::report(&settings, question))),
            None => RuleSet::load(settings).map_or_else(Self::Refused, Self::Loaded),
        }
    }
}

impl RuleSet {
    fn load(settings: Settings) -> Result<Self, String> {
        let Documents { mut rules, refusals, ignored } =
            document::read_all(&settings.policies, &settings.ignore_rules);
        if !refusals.is_empty() {
            return Err(describe_refusals(&refusals));
        }
        for name in settings.skip_existing.keys() {
            // Otherwise a rule that is renamed would serve all that it skipped.
            let exists = rules.iter().any(|rule| rule.name == *name && rule.generates());
            let is_ignored = ignored.iter().any(|full_name| document::is_named(full_name, name));
            if !exists && !is_ignored {
                return Err(format!(
                    "settings.skipExisting: no rule {name} generates; rename that key, or remove it"
                ));
            }
        }
        for rule in &mut rules {
            if let Some(entries) = settings.skip_existing.get(&rule.name) {
                rule.options.skipped = Skipped::new(entries);
            }
        }
        if let Some(only) = &settings.only_rule {
            rules.retain(|rule| rule.name == *only && rule.generates());
        }
        let filters = Filters::parse(&settings.resource_filters);
        Ok(Self { rules, excluded: settings.exclude_namespaces, filters })
    }

    /// The rules as JSON, and then the parts of each that JSON would be too slow for.
    fn to_bytes(&self) -> Result<Vec<u8>, String> {
        let json = serde_json::to_vec(self).map_err(|error| error.to_string())?;
        let parts: Vec<(&Program, &Options)> =
            self.rules.iter().map(|rule| (&rule.cel, &rule.options)).collect();
        postcard::to_allocvec(&(json, parts)).map_err(|error| error.to_string())
    }

    fn from_bytes(bytes: &[u8]) -> Result<Self, String> {
        let (json, parts): (&[u8], Vec<(Program, Options)>) =
            postcard::from_bytes(bytes).map_err(|error| error.to_string())?;
        let mut rule_set: Self = serde_json::from_slice(json).map_err(|error| error.to_string())?;
        for (rule, (cel, options)) in rule_set.rules.iter_mut().zip(parts) {
            rule.cel = cel;
            rule.options = options;
        }
        Ok(rule_set)
    }
}

fn describe_refusals(refusals: &[Refusal]) -> String {
    if let [only] = refusals {
        return format!("settings.policies: {only}");
    }
    let titles: Vec<String> = refusals.iter().map(Refusal::title).collect();
    let causes: Vec<String> = refusals.iter().map(Refusal::to_string).collect();
    format!(
        "settings.policies: {} cannot run ({}). {}",
        refusals.len(),
        titles.join(", "),
        causes.join(". ")
    )
}

impl Policy for Kyverno {
    // `kubectl get` prints nulls, such as `creationTimestamp: null`.
    const TAKES_NULLS: bool = true;

    fn evaluate(&self, request: &Request) -> Decision {
        let Self::Loaded(RuleSet { rules, excluded, filters }) = self else {
            let problem = Problem::new("the settings are refused").keeping(Kept::Everything);
            return Decision::default().with_problems([problem]);
        };
        let name = &request.namespace.name;
        if let Some(glob) = excluded.iter().find(|glob| glob.matches(name)) {
            return Decision::out_of_scope(format!("its name matches {glob} in excludeNamespaces"));
        }
        if filters.hide_all_of(name) {
            return Decision::out_of_scope("resourceFilters leave it out");
        }
        decide(rules, filters, request)
    }

    fn validate(&self) -> Result<(), String> {
        match self {
            Self::Refused(why) => Err(why.clone()),
            Self::Loaded(_) | Self::Reported(_) => Ok(()),
        }
    }

    fn inputs(&self) -> Inputs {
        let mut reads = Reads::default();
        if let Self::Loaded(rule_set) = self {
            for rule in &rule_set.rules {
                if rule.check(&mut reads).is_err() {
                    return Inputs::default();
                }
            }
        }
        reads.inputs
    }

    fn prepare(&self, _json: String) -> Result<Vec<u8>, String> {
        match self {
            Self::Loaded(rule_set) => rule_set.to_bytes(),
            Self::Refused(why) => Err(why.clone()),
            Self::Reported(report) => serde_json::to_vec(report).map_err(|error| error.to_string()),
        }
    }

    fn restore(prepared: &[u8]) -> Result<Self, String> {
        RuleSet::from_bytes(prepared).map(Self::Loaded)
    }
}
