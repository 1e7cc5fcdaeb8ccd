//! Joins the policies' answers into one.
//!
//! Lists are joined. Where two policies want different values for one key, or different objects
//! under one name, the one that comes first in [`Results`] wins, and the other gets a note.
//!
//! Say `platform` wants the account `ci` with the label `tier=gold` and the pull secret `a`, and
//! `shop` wants it with `tier=free` and `b`. The account gets `tier=gold` and both pull secrets.
//! `shop` is told `Overridden` if `platform` has a higher priority, and otherwise `Conflict`.

use crate::model::{
    ManifestKey, NameSet, Note, Reason, Role, StringMap, Wanted, WantedAccount, WantedBinding,
    WantedCopy, WantedManifest,
};
use crate::planning::{PolicyResult, Results};
use std::collections::BTreeMap;
use std::sync::Arc;

/// What the policies want together.
pub struct Decision {
    pub wanted: Arc<Wanted>,
    /// One for each thing that a policy loses to another, and for each policy that failed.
    pub notes: Vec<Note>,
}

pub fn compose(results: &Results) -> Decision {
    let mut composer = Composer::new(results);
    for policy in &results.all {
        if let Some(answer) = policy.answer {
            composer.add_answer(policy, answer);
        }
    }
    let wanted = Wanted {
        out_of_scope: out_of_scope_for_all(results),
        accounts: composer.accounts.into_values().collect(),
        bindings: composer.bindings.into_values().collect(),
        expired: composer.expired,
        secrets: composer.secrets.into_values().collect(),
        config_maps: composer.config_maps.into_values().collect(),
        objects: composer.objects.into_values().collect(),
        problems: composer.problems,
        ..Wanted::default()
    };
    Decision { wanted: Arc::new(wanted), notes: composer.notes }
}

/// Every policy's reason why the namespace is out of its scope. `None` if it is in any scope.
fn out_of_scope_for_all(results: &Results) -> Option<String> {
    let mut reasons = Vec::new();
    for policy in &results.all {
        let Some(answer) = policy.answer else { continue };
        let Some(reason) = &answer.out_of_scope else { return None };
        reasons.push(with_policy_name(policy, reason));
    }
    if reasons.is_empty() {
        return Some("no policy answers".into());
    }
    Some(reasons.join("; "))
}

/// The answers that are joined so far. Objects are filed by name.
struct Composer<'a> {
    accounts: BTreeMap<&'a str, WantedAccount>,
    bindings: BTreeMap<&'a str, WantedBinding>,
    expired: Vec<WantedBinding>,
    secrets: BTreeMap<&'a str, WantedCopy>,
    config_maps: BTreeMap<ManifestKey<'a>, WantedCopy>,
    objects: BTreeMap<ManifestKey<'a>, WantedManifest>,
    problems: Vec<String>,
    notes: Vec<Note>,
    results: &'a Results<'a>,
}

impl<'a> Composer<'a> {
    fn new(results: &'a Results<'a>) -> Self {
        Self {
            accounts: BTreeMap::new(),
            bindings: BTreeMap::new(),
            expired: Vec::new(),
            secrets: BTreeMap::new(),
            config_maps: BTreeMap::new(),
            objects: BTreeMap::new(),
            problems: Vec::new(),
            notes: Vec::new(),
            results,
        }
    }

    fn add_answer(&mut self, policy: &PolicyResult, answer: &'a Wanted) {
        for problem in &answer.problems {
            self.problems.push(with_policy_name(policy, problem));
        }
        for account in &answer.accounts {
            self.add_account(policy, account);
        }
        for binding in &answer.bindings {
            self.add_binding(policy, binding);
        }
        for binding in &answer.expired {
            let reason = with_policy_name(policy, &binding.reason);
            self.expired.push(WantedBinding { reason, ..binding.clone() });
        }
        for secret in &answer.secrets {
            self.add_secret(policy, secret);
        }
        for copy in &answer.config_maps {
            self.add_config_map(policy, copy);
        }
        for object in &answer.objects {
            self.add_object(policy, object);
        }
    }

    /// An account is joined field by field.
    fn add_account(&mut self, policy: &PolicyResult, account: &'a WantedAccount) {
        let name = &account.name;
        let blank = || WantedAccount { name: name.clone(), ..WantedAccount::default() };
        let joined = self.accounts.entry(name).or_insert_with(blank);
        joined.create |= account.create;
        add_new_pull_secrets(&mut joined.pull_secrets, &account.pull_secrets);
        add_new_roles(&mut joined.roles, &account.roles);
        if !joined.reason.is_empty() {
            joined.reason += "; ";
        }
        joined.reason += &with_policy_name(policy, &account.reason);

        let lost_labels = add_new_keys(&mut joined.labels, &account.labels);
        let lost_annotations = add_new_keys(&mut joined.annotations, &account.annotations);
        joined.automount = joined.automount.or(account.automount);
        let loses_automount = account.automount.is_some() && account.automount != joined.automount;

        for key in lost_labels {
            let sets_label = |other: &WantedAccount| other.labels.get(key).is_some();
            self.note_lost_field(policy, name, &format!("label {key}"), sets_label);
        }
        for key in lost_annotations {
            let sets_annotation = |other: &WantedAccount| other.annotations.get(key).is_some();
            self.note_lost_field(policy, name, &format!("annotation {key}"), sets_annotation);
        }
        if loses_automount {
            let sets_automount = |other: &WantedAccount| other.automount.is_some();
            self.note_lost_field(policy, name, "automountServiceAccountToken", sets_automount);
        }
    }

    /// The first policy that names a binding has it whole.
    fn add_binding(&mut self, policy: &PolicyResult, binding: &'a WantedBinding) {
        let name = &binding.name;
        let first = self.bindings.entry(name).or_insert_with(|| WantedBinding {
            reason: with_policy_name(policy, &binding.reason),
            ..binding.clone()
        });
        if !first.means_the_same(binding) {
            let wants = |answer: &Wanted| answer.bindings.iter().any(|other| other.name == *name);
            self.note_loss(policy, &format!("RoleBinding {name}"), wants);
        }
    }

    /// The first policy that names a copy has it whole.
    fn add_secret(&mut self, policy: &PolicyResult, secret: &'a WantedCopy) {
        let name = &secret.name;
        let first = self.secrets.entry(name).or_insert_with(|| WantedCopy {
            reason: with_policy_name(policy, &secret.reason),
            ..secret.clone()
        });
        if !first.means_the_same(secret) {
            let wants = |answer: &Wanted| answer.secrets.iter().any(|other| other.name == *name);
            self.note_loss(policy, &format!("Secret {name}"), wants);
        }
    }

    /// A ConfigMap is a copy or an object, whichever the first policy that names it says.
    fn add_config_map(&mut self, policy: &PolicyResult, copy: &'a WantedCopy) {
        let key = ManifestKey::of_config_map(&copy.name);
        let with_reason =
            || WantedCopy { reason: with_policy_name(policy, &copy.reason), ..copy.clone() };
        let has_it = !self.objects.contains_key(&key)
            && self.config_maps.entry(key).or_insert_with(with_reason).means_the_same(copy);
        if !has_it {
            self.note_lost_object(policy, key);
        }
    }

    /// The first policy that names an object has it whole.
    fn add_object(&mut self, policy: &PolicyResult, object: &'a WantedManifest) {
        let key = object.key();
        let with_reason = || WantedManifest {
            reason: with_policy_name(policy, &object.reason),
            ..object.clone()
        };
        let has_it = !self.config_maps.contains_key(&key)
            && self.objects.entry(key).or_insert_with(with_reason).means_the_same(object);
        if !has_it {
            self.note_lost_object(policy, key);
        }
    }

    fn note_lost_object(&mut self, loser: &PolicyResult, key: ManifestKey) {
        self.note_loss(loser, &format!("{} {}", key.kind, key.name), |answer| answer.wants(key));
    }

    fn note_lost_field(
        &mut self,
        loser: &PolicyResult,
        account: &str,
        field: &str,
        sets_field: impl Fn(&WantedAccount) -> bool,
    ) {
        let wants = |answer: &Wanted| answer.account(account).is_some_and(&sets_field);
        self.note_loss(loser, &format!("{field} on account {account}"), wants);
    }

    /// Tells `loser` that it loses `what` to the first policy that `wants` it.
    fn note_loss(&mut self, loser: &PolicyResult, what: &str, wants: impl Fn(&Wanted) -> bool) {
        let first = self.results.all.iter().find(|policy| policy.answer.is_some_and(&wants));
        let winner = first.unwrap_or(loser);
        // A team is told nothing of other policies.
        let loss = match loser.boundary {
            Some(_) => format!("it loses {what} to another policy"),
            None => format!("it loses {what} to policy {}", winner.name()),
        };
        let note = if loser.boundary.is_some() && winner.boundary.is_none() {
            Note::new(Reason::Overridden, format!("{loss}, which has no boundary"))
        } else if winner.priority > loser.priority {
            Note::new(Reason::Overridden, format!("{loss}, which has a higher priority"))
        } else {
            Note::new(Reason::Conflict, format!("{loss}; make them agree, or change a priority"))
        };
        self.notes.push(note.of(std::slice::from_ref(loser.name())));
    }
}

fn with_policy_name(policy: &PolicyResult, text: &str) -> String {
    if text.is_empty() {
        format!("policy {}", policy.name())
    } else {
        format!("policy {}: {text}", policy.name())
    }
}

/// Adds the keys that are new, and returns those that have another value already.
fn add_new_keys<'a>(joined: &mut StringMap, more: &'a StringMap) -> Vec<&'a String> {
    let mut new = Vec::new();
    let mut lost = Vec::new();
    for (key, value) in more.pairs() {
        match joined.get(key) {
            None => new.push((key.clone(), Some(value.clone()))),
            Some(first) if first != value => lost.push(key),
            Some(_) => {}
        }
    }
    joined.set_all(new);
    lost
}

fn add_new_pull_secrets(joined: &mut Vec<String>, more: &[String]) {
    let present = NameSet::new(joined);
    let new: Vec<String> = more.iter().filter(|name| !present.contains(name)).cloned().collect();
    joined.extend(new);
}

fn add_new_roles(joined: &mut Vec<Role>, more: &[Role]) {
    let new: Vec<Role> = more.iter().filter(|role| !joined.contains(role)).cloned().collect();
    joined.extend(new);
}
