//! Seeded property tests: random foreign objects, then a random series of decisions.

use super::*;
use crate::model::{Meta, Namespace, StringMap};
use fastrand::Rng;

const NAMES: [&str; 4] = ["app", "ci", "default", "job"];
const KEYS: [&str; 3] = ["a", "b", "c"];

fn subset(rng: &mut Rng, of: &[&str]) -> Vec<String> {
    of.iter().filter(|_| rng.bool()).map(|item| item.to_string()).collect()
}

fn map(rng: &mut Rng) -> StringMap {
    let pairs = subset(rng, &KEYS).into_iter().map(|key| (key, rng.u8(..3).to_string()));
    pairs.collect::<Vec<_>>().into()
}

fn fields(rng: &mut Rng) -> Fields {
    let mut pull_secrets = subset(rng, &KEYS);
    rng.shuffle(&mut pull_secrets);
    let automount = rng.bool().then(|| rng.bool());
    Fields { labels: map(rng), annotations: map(rng), pull_secrets, automount, ownership: None }
}

fn foreign_objects(rng: &mut Rng) -> Observed {
    let accounts = subset(rng, &NAMES).into_iter();
    let accounts = accounts.map(|name| Account { meta: Meta::named(name), fields: fields(rng) });
    let accounts = accounts.map(Arc::new).collect();
    let role = Role::Role("a".into());
    let bindings = subset(rng, &NAMES).into_iter().map(|account| Binding {
        meta: Meta::named(Binding::name_for(&account, &role)),
        role: role.clone(),
        subjects: vec![Subject::account("ns", "someone")],
        created_by_us: false,
    });
    let namespace = Namespace::new(Meta::named("ns"), StringMap::default(), StringMap::default());
    Observed {
        namespace: Arc::new(namespace),
        accounts,
        bindings: bindings.map(Arc::new).collect(),
    }
}

fn decision(rng: &mut Rng) -> Decision {
    let accounts = subset(rng, &NAMES).into_iter().map(|name| {
        let Fields { labels, annotations, pull_secrets, automount, .. } = fields(rng);
        let roles = subset(rng, &KEYS).into_iter().map(Role::Role).collect();
        let (create, reason) = (rng.bool(), String::new());
        WantedAccount { name, create, labels, annotations, pull_secrets, automount, roles, reason }
    });
    Decision::InScope { accounts: accounts.collect(), problems: Vec::new() }
}

fn apply(observed: &mut Observed, changes: Vec<Change>) {
    for change in changes {
        let id = change.object();
        observed.accounts.retain(|account| id != ObjectId::Account(account.meta.name.clone()));
        observed.bindings.retain(|binding| id != ObjectId::Binding(binding.meta.name.clone()));
        let meta = Meta::named(id.name());
        let ours = |role, subject| Binding {
            meta: meta.clone(),
            role,
            subjects: vec![subject],
            created_by_us: true,
        };
        match change {
            Change::CreateAccount { fields, .. } | Change::UpdateAccount { after: fields, .. } => {
                // The record passes through its stored form, as it does in a cluster.
                let stored = fields.ownership.as_ref().map(|record| record.to_annotation());
                let ownership = stored.and_then(|text| Ownership::read(&text, "ns", id.name()));
                let fields = Fields { ownership: ownership.map(Box::new), ..fields };
                observed.accounts.push(Arc::new(Account { meta, fields }));
            }
            Change::CreateBinding { account, role } => {
                observed.bindings.push(Arc::new(ours(role, Subject::account("ns", &account))));
            }
            Change::UpdateBinding { before, subject } => {
                observed.bindings.push(Arc::new(ours(before.role.clone(), subject)));
            }
            Change::DeleteAccount(_) | Change::DeleteBinding(_) => {}
        }
    }
    observed.accounts.sort_by_key(|account| account.meta.name.clone());
    observed.bindings.sort_by_key(|binding| binding.meta.name.clone());
}

/// Every account is exactly its foreign fields with the wanted ones laid over them.
fn assert_overlay(original: &Observed, now: &Observed, decision: &Decision, seed: u64) {
    for wanted in decision.accounts() {
        let expected = wanted.create || original.account(&wanted.name).is_some();
        assert!(!expected || now.account(&wanted.name).is_some(), "seed {seed}");
    }
    for account in &now.accounts {
        let name = &account.meta.name;
        let foreign = original.account(name).map(|a| a.fields.clone()).unwrap_or_default();
        let wanted = decision.account(name).cloned().unwrap_or_default();
        let over = |a: &StringMap, b: &StringMap| StringMap::from([a.pairs(), b.pairs()].concat());
        let fields = &account.fields;
        assert_eq!(fields.labels, over(&foreign.labels, &wanted.labels), "seed {seed}");
        assert_eq!(
            fields.annotations,
            over(&foreign.annotations, &wanted.annotations),
            "seed {seed}"
        );
        assert_eq!(fields.automount, wanted.automount.or(foreign.automount), "seed {seed}");
        assert!(fields.pull_secrets.starts_with(&foreign.pull_secrets), "seed {seed}");
        let mut expected = [foreign.pull_secrets, wanted.pull_secrets].concat();
        expected.sort();
        expected.dedup();
        let mut found = fields.pull_secrets.clone();
        found.sort();
        assert_eq!(found, expected, "seed {seed}");
    }
    assert!(original.bindings.iter().all(|binding| now.bindings.contains(binding)), "seed {seed}");
}

#[test]
fn plans_converge_in_one_step_spare_foreign_data_and_withdraw_to_the_original() {
    let none = HashSet::new();
    for seed in 0..1000 {
        let mut rng = Rng::with_seed(seed);
        let original = foreign_objects(&mut rng);
        let mut now = original.clone();
        for _ in 0..4 {
            let (decision, prune) = (decision(&mut rng), rng.bool());
            let changes = plan(&decision, &now, prune, &none).changes;
            apply(&mut now, changes);
            assert_eq!(plan(&decision, &now, prune, &none).changes, [], "seed {seed}");
            assert_overlay(&original, &now, &decision, seed);
        }
        let out = Decision::OutOfScope { reason: String::new() };
        assert_eq!(plan(&out, &now, false, &none), Plan::default(), "seed {seed}");
        let changes = plan(&out, &now, true, &none).changes;
        apply(&mut now, changes);
        if original.account(DEFAULT_ACCOUNT).is_none() {
            now.accounts
                .retain(|a| a.meta.name != DEFAULT_ACCOUNT || a.fields != Fields::default());
        }
        assert_eq!(now.accounts, original.accounts, "seed {seed}");
        assert_eq!(now.bindings, original.bindings, "seed {seed}");
    }
}

#[test]
fn holds_and_problems_stop_removals_and_nothing_else() {
    let none = HashSet::new();
    for seed in 0..1000 {
        let mut rng = Rng::with_seed(seed);
        let mut now = foreign_objects(&mut rng);
        let changes = plan(&decision(&mut rng), &now, true, &none).changes;
        apply(&mut now, changes);

        let next = decision(&mut rng);
        let free = plan(&next, &now, true, &none).changes;
        let removals: HashSet<_> =
            free.iter().filter(|c| c.removes()).map(Change::object).collect();
        let held = plan(&next, &now, true, &removals);
        assert!(!held.changes.iter().any(Change::removes), "seed {seed}");
        assert_eq!(held.held.len(), removals.len(), "seed {seed}");

        let problems = vec!["incomplete".to_owned()];
        let troubled = Decision::InScope { accounts: next.accounts().to_vec(), problems };
        assert_eq!(plan(&troubled, &now, true, &none).changes, held.changes, "seed {seed}");

        let mut at_once = now.clone();
        apply(&mut at_once, free);
        apply(&mut now, [held.changes, held.held].concat());
        assert_eq!(
            (now.accounts, now.bindings),
            (at_once.accounts, at_once.bindings),
            "seed {seed}"
        );
    }
}
