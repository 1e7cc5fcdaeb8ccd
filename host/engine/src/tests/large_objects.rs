//! Objects that a tenant has inflated. Little of them is cached, and nothing of theirs is lost.

use super::fixtures::{NO_CHANGES, shown};
use super::properties::{plan, reconciled};
use crate::kinds::account::fields;
use crate::kinds::{RoleBinding, ServiceAccount};
use crate::model::limits::{MOST_BYTES, MOST_ENTRIES, MOST_RECORD_ENTRIES};
use crate::model::ownership::ANNOTATION;
use crate::model::{Role, Subject, Wanted, WantedAccount, WantedBinding};
use crate::testing::{ACCOUNT, BINDING, Key, Objects, key};
use serde_json::{Value, json};

fn wanted() -> Wanted {
    let account = WantedAccount {
        name: "app".into(),
        create: true,
        labels: vec![("ours".into(), "x".into())].into(),
        annotations: vec![("role".into(), "x".into())].into(),
        pull_secrets: vec!["registry".into()],
        ..WantedAccount::default()
    };
    let binding = WantedBinding {
        expires_at: None,
        name: "team".into(),
        role: Role::Role("edit".into()),
        subjects: vec![Subject::new("Group", "team".into(), None, "ns")],
        labels: Default::default(),
        annotations: Default::default(),
        reason: String::new(),
    };
    Wanted { accounts: vec![account], bindings: vec![binding], ..Wanted::default() }
}

fn app() -> Key {
    key(ACCOUNT, "ns", "app")
}

fn team() -> Key {
    key(BINDING, "ns", "team")
}

/// With a tenant's account `app`, which has these fields.
fn namespace_with(account: Value) -> Objects {
    let mut objects = Objects::default();
    objects.label("ns", "");
    objects.put(&app(), &account, "tenant");
    objects
}

/// It checks that one plan is enough.
fn settled(decision: &Wanted, objects: &Objects) -> Objects {
    let after = reconciled(decision, objects);
    assert_eq!(shown(&plan(decision, &after, true)), NO_CHANGES);
    after
}

fn many_keys(count: usize, value: Value) -> Value {
    (0..count).map(|number| (format!("k{number}"), value.clone())).collect()
}

#[test]
fn a_long_list_of_pull_secrets_is_never_written_and_ours_goes_once_it_is_short() {
    let ours = json!({"name": "registry"});
    for padding in [
        vec![json!({}); MOST_ENTRIES + 1],
        vec![ours.clone(); MOST_ENTRIES + 1],
        vec![json!({"name": "n".repeat(MOST_BYTES + 1)})],
    ] {
        let mut objects = settled(&wanted(), &namespace_with(json!({})));
        let before = objects.snapshot("ns").get::<ServiceAccount>("app").unwrap().fields.clone();
        objects.put(&app(), &json!({"imagePullSecrets": padding}), "tenant");
        let after = objects.snapshot("ns").get::<ServiceAccount>("app").unwrap().fields.clone();
        let list = json!([padding, vec![ours.clone()]].concat());
        if after.omitted.pull_secrets {
            assert_eq!(fields::refill(&before, &after, &wanted().accounts[0]), after);
        }

        objects.put(&app(), &json!({"imagePullSecrets": list}), "tenant");
        let snapshot = objects.snapshot("ns");
        assert_eq!(
            snapshot.get::<ServiceAccount>("app").unwrap().fields.pull_secrets,
            ["registry"]
        );
        objects = settled(&Wanted::default(), &objects);
        assert_eq!(objects.all[&app()]["imagePullSecrets"], list);
        assert!(objects.all[&app()]["metadata"]["annotations"]["role"].is_null());

        objects.put(&app(), &json!({"imagePullSecrets": [{"name": "a"}, ours]}), "tenant");
        objects = settled(&Wanted::default(), &objects);
        assert_eq!(objects.all[&app()]["imagePullSecrets"], json!([{"name": "a"}]));
    }
}

#[test]
fn our_own_entries_do_not_count_towards_the_limit() {
    let list = vec![json!({"name": "a"}); MOST_ENTRIES];
    let labels = many_keys(MOST_ENTRIES, json!(""));
    let objects = namespace_with(json!({"imagePullSecrets": list, "metadata": {"labels": labels}}));
    let granted = settled(&wanted(), &objects);
    assert_eq!(granted.all[&app()]["imagePullSecrets"][MOST_ENTRIES]["name"], "registry");
    let withdrawn = settled(&Wanted::default(), &granted);
    assert_eq!(withdrawn.all[&app()]["imagePullSecrets"], json!(list));
    assert_eq!(withdrawn.all[&app()]["metadata"]["labels"], labels);
}

#[test]
fn among_too_many_keys_ours_are_put_back_as_they_were_and_no_new_one_is_set() {
    for (map, our_key) in [("labels", "ours"), ("annotations", "role")] {
        let mut theirs = many_keys(MOST_ENTRIES + 1, json!(""));
        let padding = json!({"metadata": {map: theirs}});
        let original = namespace_with(json!({"metadata": {map: {our_key: "old"}}}));

        let mut objects = settled(&wanted(), &original);
        objects.put(&app(), &padding, "tenant");
        objects = settled(&Wanted::default(), &objects);
        theirs[our_key] = "old".into();
        assert_eq!(objects.all[&app()]["metadata"][map], theirs);

        objects = settled(&wanted(), &objects);
        assert_eq!(objects.all[&app()]["metadata"][map][our_key], "old");
    }
}

#[test]
fn a_binding_with_too_many_subjects_is_repaired_also_while_a_problem_keeps_it() {
    let mut problem = Wanted::default();
    problem.protected.everything = true;
    for decision in [wanted(), problem] {
        let mut objects = settled(&wanted(), &namespace_with(json!({})));
        let ours = objects.all[&team()]["subjects"].clone();
        let mut subjects = ours.as_array().unwrap().clone();
        subjects
            .extend((0..20_000).map(|number| json!({"kind": "User", "name": number.to_string()})));
        objects.put(&team(), &json!({"subjects": subjects}), "tenant");
        let snapshot = objects.snapshot("ns");
        assert_eq!(snapshot.get::<RoleBinding>("team").unwrap().content.subjects.len(), 2);
        assert_eq!(settled(&decision, &objects).all[&team()]["subjects"], ours);
    }
}

#[test]
fn a_padded_record_keeps_no_access() {
    let count = MOST_RECORD_ENTRIES + 1;
    for padding in [
        json!({"labels": many_keys(count, json!({"set": ""}))}),
        json!({"policies": many_keys(count, json!(["created", "annotations/role"]))}),
        json!({"imagePullSecrets": vec![""; count]}),
        json!({"subjects": vec![""; count]}),
    ] {
        let mut objects = settled(&wanted(), &namespace_with(json!({})));
        for object in [app(), team()] {
            let text = objects.all[&object]["metadata"]["annotations"][ANNOTATION].as_str();
            let mut record: Value = serde_json::from_str(text.unwrap()).unwrap();
            json_patch::merge(&mut record, &padding);
            let patch = json!({"metadata": {"annotations": {ANNOTATION: record.to_string()}}});
            objects.put(&object, &patch, "sakeeper");
        }
        settled(&wanted(), &objects);
        objects = settled(&Wanted::default(), &objects);
        assert_eq!(objects.all[&app()]["metadata"]["annotations"], json!({}));
        assert!(!objects.all.contains_key(&team()));
    }
}

#[test]
fn a_record_that_its_owners_would_make_too_large_names_none() {
    let mut decision = wanted();
    let labels = (0..2500).map(|number| (format!("k{number}"), String::new()));
    decision.accounts[0].labels = labels.collect::<Vec<_>>().into();
    let granted = settled(&decision, &namespace_with(json!({})));
    assert_eq!(granted.all[&app()]["metadata"]["labels"]["k2499"], "");
    let withdrawn = settled(&Wanted::default(), &granted);
    assert_eq!(withdrawn.all[&app()]["metadata"]["labels"], json!({}));
}
