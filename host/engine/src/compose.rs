//! Joins the policies' answers. Lists are joined; for one key, or one name, the first policy wins.

use crate::model::{Note, Reason, StringMap, Wanted, WantedAccount, WantedBinding, WantedSecret};
use crate::planning::Results;
use std::collections::BTreeMap;
use std::sync::Arc;

/// What the policies want together.
pub struct Decision {
    pub wanted: Arc<Wanted>,
    /// One for each thing that a policy loses to another, and for each policy that failed.
    pub notes: Vec<Note>,
}

pub fn compose(results: &Results) -> Decision {
    let (mut accounts, mut bindings, mut secrets) =
        (BTreeMap::new(), BTreeMap::new(), BTreeMap::new());
    let (mut notes, mut problems, mut reasons) = (Vec::new(), Vec::new(), Some(Vec::new()));
    for (policy, answer) in results.all.iter().filter_map(|policy| Some((policy, policy.answer?))) {
        let name = policy.name();
        let signed = |reason: &str| {
            format!("policy {name}{}{reason}", if reason.is_empty() { "" } else { ": " })
        };
        let mut loses = |what: String, wants: &dyn Fn(&Wanted) -> bool| {
            let winner =
                results.all.iter().find(|other| other.answer.is_some_and(wants)).unwrap_or(policy);
            let loss = format!("it loses {what} to policy {}", winner.name());
            let note = if winner.priority > policy.priority {
                Note::new(Reason::Overridden, format!("{loss}, which has a higher priority"))
            } else {
                Note::new(
                    Reason::Conflict,
                    format!("{loss}; make them agree, or change a priority"),
                )
            };
            notes.push(note.of(std::slice::from_ref(name)));
        };
        match (&answer.out_of_scope, &mut reasons) {
            (Some(reason), Some(all)) => all.push(signed(reason)),
            (None, _) => reasons = None,
            _ => {}
        }
        problems.extend(answer.problems.iter().map(|problem| signed(problem)));
        for more in &answer.accounts {
            let all = accounts
                .entry(&more.name)
                .or_insert_with(|| WantedAccount { name: more.name.clone(), ..Default::default() });
            let mut lose = |what: &str, has: &dyn Fn(&WantedAccount) -> bool| {
                loses(format!("{what} on account {}", more.name), &|it| {
                    it.account(&more.name).is_some_and(has)
                });
            };
            for key in join(&mut all.labels, &more.labels) {
                lose(&format!("label {key}"), &|it| it.labels.get(key).is_some());
            }
            for key in join(&mut all.annotations, &more.annotations) {
                lose(&format!("annotation {key}"), &|it| it.annotations.get(key).is_some());
            }
            all.automount = all.automount.or(more.automount);
            if more.automount.is_some() && more.automount != all.automount {
                lose("automountServiceAccountToken", &|it| it.automount.is_some());
            }
            all.create |= more.create;
            extend(&mut all.pull_secrets, &more.pull_secrets);
            extend(&mut all.roles, &more.roles);
            all.reason += if all.reason.is_empty() { "" } else { "; " };
            all.reason += &signed(&more.reason);
        }
        for more in &answer.bindings {
            let first = bindings.entry(&more.name).or_insert_with(|| (more, signed(&more.reason)));
            if !first.0.means_the_same(more) {
                loses(format!("RoleBinding {}", more.name), &|it| {
                    it.bindings.iter().any(|it| it.name == more.name)
                });
            }
        }
        for more in &answer.secrets {
            let first = secrets.entry(&more.name).or_insert_with(|| (more, signed(&more.reason)));
            if first.0.source != more.source {
                loses(format!("Secret {}", more.name), &|it| {
                    it.secrets.iter().any(|it| it.name == more.name)
                });
            }
        }
    }
    let mut wanted = Wanted {
        out_of_scope: reasons
            .map(|all| if all.is_empty() { "no policy answers".into() } else { all.join("; ") }),
        accounts: accounts.into_values().collect(),
        problems,
        ..Wanted::default()
    };
    for (binding, reason) in bindings.into_values() {
        wanted.bindings.push(WantedBinding { reason, ..binding.clone() });
    }
    for (copy, reason) in secrets.into_values() {
        wanted.secrets.push(WantedSecret { reason, ..copy.clone() });
    }
    Decision { wanted: Arc::new(wanted), notes }
}

/// Adds the keys that are new, and returns those that have another value already.
fn join<'a>(all: &mut StringMap, more: &'a StringMap) -> Vec<&'a String> {
    let mut lost = Vec::new();
    for (key, value) in more.pairs() {
        match all.get(key) {
            None => _ = all.set(key, Some(value.clone())),
            Some(first) => lost.extend((first != value).then_some(key)),
        }
    }
    lost
}

fn extend<T: Clone + PartialEq>(all: &mut Vec<T>, more: &[T]) {
    let new = Vec::from_iter(more.iter().filter(|item| !all.contains(item)).cloned());
    all.extend(new);
}
