//! PolicyExceptions. None runs here, so one that limits an imported rule stops the import: without
//! it, the rule would serve the namespaces that were exempt.

use crate::rule::Rule;
use sakeeper_guest::v2::Glob;
use serde_json::Value;

/// `None`: it limits none of these rules.
pub fn refusal(exception: &Value, rules: &[Rule]) -> Option<String> {
    let rule = rules.iter().find(|rule| limits(&exception["spec"], &rule.name))?;
    let name = exception["metadata"]["name"].as_str().unwrap_or_default();
    Some(format!(
        "PolicyException {name} limits rule {}, and exceptions do not run; write what it exempts \
         into the rule's exclude or matchConditions, and then take it out",
        rule.name
    ))
}

/// `full_name` is `POLICY/RULE`, or the name of a policy in CEL.
fn limits(spec: &Value, full_name: &str) -> bool {
    let Some((policy, rule)) = full_name.split_once('/') else {
        return items(&spec["policyRefs"]).any(|reference| matches(&reference["name"], full_name));
    };
    items(&spec["exceptions"]).any(|entry| {
        matches(&entry["policyName"], policy)
            && items(&entry["ruleNames"]).any(|glob| matches(glob, rule))
    })
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn matches(glob: &Value, name: &str) -> bool {
    glob.as_str().is_some_and(|glob| Glob::new(glob).matches(name))
}
