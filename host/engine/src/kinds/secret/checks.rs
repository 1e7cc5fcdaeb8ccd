//! What may not be copied.

use crate::kinds::copies;
use crate::model::{CopyGrant, Grants, Setting, Wanted};

/// Takes out the copies that are refused, and adds a problem for each.
pub(crate) fn authorize(decision: &mut Wanted, grants: &Grants) {
    let mut asked_for = std::mem::take(&mut decision.secrets);
    asked_for.sort_by(|a, b| a.name.cmp(&b.name));
    for mut copy in asked_for {
        let why = if let Err(why) = copies::validate(&mut copy) {
            why
        } else if !grants.allows_secret(&copy.source, &copy.name) {
            let needed = CopyGrant { source: copy.source.clone(), copy: copy.name.clone() };
            grants.how_to_permit(Setting::SECRET, needed)
        } else if copy.if_not_present {
            "it cannot be ifNotPresent, because it could never be revoked".to_owned()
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
