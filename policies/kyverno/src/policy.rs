//! The calls that sakeeper makes into this module.

use crate::cel_preconditions::CelPreconditions;
use crate::decide::decide;
use crate::document::{self, Refusal};
use crate::reads::Reads;
use crate::report;
use crate::rule::Rule;
use crate::settings::Settings;
use sakeeper_guest::v2::{Decision, Glob, Inputs, Kept, Policy, Problem, Request};
use serde::{Deserialize, Serialize};

#[derive(Deserialize)]
#[serde(from = "Settings")]
pub struct Kyverno {
    /// The error says why the settings are refused.
    pub rule_set: Result<RuleSet, String>,
}

/// The rules that run, and the namespaces that they leave out.
#[derive(Serialize, Deserialize)]
pub struct RuleSet {
    pub rules: Vec<Rule>,
    excluded: Vec<Glob>,
}

impl From<Settings> for Kyverno {
    fn from(settings: Settings) -> Self {
        let (rules, refusals) = document::read_all(&settings);
        if settings.report {
            report::log(&rules, &refusals);
        }
        if !refusals.is_empty() {
            return Self { rule_set: Err(describe_refusals(&refusals)) };
        }
        Self { rule_set: Ok(RuleSet { rules, excluded: settings.exclude_namespaces }) }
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
        let Ok(RuleSet { rules, excluded }) = &self.rule_set else {
            let problem = Problem::new("the settings are refused").keeping(Kept::Everything);
            return Decision::default().with_problems([problem]);
        };
        if let Some(glob) = excluded.iter().find(|glob| glob.matches(&request.namespace.name)) {
            return Decision::out_of_scope(format!("its name matches {glob} in excludeNamespaces"));
        }
        decide(rules, request)
    }

    fn validate(&self) -> Result<(), String> {
        match &self.rule_set {
            Ok(_) => Ok(()),
            Err(why) => Err(why.clone()),
        }
    }

    fn inputs(&self) -> Inputs {
        let mut reads = Reads::default();
        if let Ok(rule_set) = &self.rule_set {
            for rule in &rule_set.rules {
                if rule.check(&mut reads).is_err() {
                    return Inputs::default();
                }
            }
        }
        reads.inputs
    }

    /// The rules as JSON, and then each rule's parsed CEL.
    fn prepare(&self, _json: String) -> Result<Vec<u8>, String> {
        let rule_set = self.rule_set.as_ref()?;
        let json = serde_json::to_vec(rule_set).map_err(|error| error.to_string())?;
        let conditions: Vec<&CelPreconditions> =
            rule_set.rules.iter().map(|rule| &rule.cel_preconditions).collect();
        postcard::to_allocvec(&(json, conditions)).map_err(|error| error.to_string())
    }

    fn restore(prepared: &[u8]) -> Result<Self, String> {
        let (json, conditions): (&[u8], Vec<CelPreconditions>) =
            postcard::from_bytes(prepared).map_err(|error| error.to_string())?;
        let mut rule_set: RuleSet =
            serde_json::from_slice(json).map_err(|error| error.to_string())?;
        for (rule, cel_preconditions) in rule_set.rules.iter_mut().zip(conditions) {
            rule.cel_preconditions = cel_preconditions;
        }
        Ok(Self { rule_set: Ok(rule_set) })
    }
}
