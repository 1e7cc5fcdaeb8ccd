//! Takes Kyverno's ClusterPolicies as its settings, and refuses each rule that it cannot run exactly.

mod conditions;
mod decide;
mod document;
mod functions;
mod generate;
mod matching;
mod mutate;
mod objects;
mod reads;
mod report;
mod scope;
mod template;
#[cfg(test)]
mod tests;

use document::Rule;
use sakeeper_guest::v2::*;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// What went wrong, in words.
type Outcome<T> = Result<T, String>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Settings {
    policies: Vec<Value>,
    /// Each is `RULE` or `POLICY/RULE`.
    #[serde(default)]
    ignore_rules: Vec<String>,
    #[serde(default = "kyvernos_own_exclusions")]
    exclude_namespaces: Vec<Glob>,
    /// Logs each refusal, each difference from Kyverno and the grants, for `sakeeper policy import`.
    #[serde(default)]
    report: bool,
}

fn kyvernos_own_exclusions() -> Vec<Glob> {
    ["kube-system", "kube-public", "kube-node-lease", "kyverno"].map(Glob::new).into()
}

/// The rules that run.
#[derive(Serialize, Deserialize)]
struct Rules {
    rules: Vec<Rule>,
    excluded: Vec<Glob>,
}

#[derive(Deserialize)]
#[serde(from = "Settings")]
struct Kyverno(Outcome<Rules>);

impl From<Settings> for Kyverno {
    fn from(settings: Settings) -> Self {
        let (rules, refusals) = document::read_all(&settings);
        if settings.report {
            report::log(&rules, &refusals);
        }
        Self(match &refusals[..] {
            [] => Ok(Rules { rules, excluded: settings.exclude_namespaces }),
            [only] => Err(format!("settings.policies: {only}")),
            many => {
                let names = Vec::from_iter(many.iter().map(|it| it.title.as_str())).join(", ");
                let causes = Vec::from_iter(many.iter().map(ToString::to_string)).join(". ");
                Err(format!("settings.policies: {} cannot run ({names}). {causes}", many.len()))
            }
        })
    }
}

impl Policy for Kyverno {
    // `kubectl get` prints them.
    const TAKES_NULLS: bool = true;

    fn evaluate(&self, request: &Request) -> Decision {
        let Ok(Rules { rules, excluded }) = &self.0 else {
            return Decision::default().with_problems([
                Problem::new("the settings are refused").keeping(Kept::Everything)
            ]);
        };
        match excluded.iter().find(|glob| glob.matches(&request.namespace.name)) {
            Some(glob) => {
                Decision::out_of_scope(format!("its name matches {glob} in excludeNamespaces"))
            }
            None => decide::decide(rules, request),
        }
    }

    fn validate(&self) -> Outcome<()> {
        self.0.as_ref().map(drop).map_err(String::clone)
    }

    fn inputs(&self) -> Inputs {
        let mut reads = reads::Reads::default();
        let all =
            self.0.iter().flat_map(|it| &it.rules).try_for_each(|rule| rule.check(&mut reads));
        all.map_or_else(|_| Inputs::default(), |()| reads.inputs)
    }

    fn prepare(&self, _json: String) -> Outcome<Vec<u8>> {
        serde_json::to_vec(self.0.as_ref()?).map_err(|error| error.to_string())
    }

    fn restore(prepared: &[u8]) -> Outcome<Self> {
        serde_json::from_slice(prepared)
            .map(|rules| Self(Ok(rules)))
            .map_err(|error| error.to_string())
    }
}

export_policy!(Kyverno);
