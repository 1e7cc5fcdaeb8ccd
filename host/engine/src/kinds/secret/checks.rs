//! What may not be copied.

use crate::model::{Grants, SecretGrant, Wanted};

/// Takes out the copies that are refused, and adds a problem for each.
pub(crate) fn authorize(decision: &mut Wanted, grants: &Grants) {
    let mut asked_for = std::mem::take(&mut decision.secrets);
    asked_for.sort_by(|a, b| a.name.cmp(&b.name));
    for copy in asked_for {
        let needed = SecretGrant { source: copy.source.clone(), copy: copy.name.clone() };
        let why = if !needed.is_valid() {
            "its name is invalid, or its source is not NAMESPACE/NAME".to_owned()
        } else if !grants.allows_secret(&copy.source, &copy.name) {
            format!("start sakeeper with --allow-secret {needed} to permit it")
        } else if decision.secrets.last().is_some_and(|last| last.name == copy.name) {
            "it is listed twice".to_owned()
        } else {
            decision.secrets.push(copy);
            continue;
        };
        let problem = format!("copying {} as Secret {} is refused: {why}", copy.source, copy.name);
        decision.problems.push(problem);
    }
}
