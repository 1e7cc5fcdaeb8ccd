//! What was written against release 1, or stored by it, still works.

use crate::NO_WRITES;
use crate::packaging::helm;
use sakeeper_tests::api::{accounts, bindings, name_of};
use sakeeper_tests::policy_resource::POLICIES;
use sakeeper_tests::tools::{free_port, repository};
use sakeeper_tests::{Plane, Workspace, assert_mentions, guests, wait_until, yaml};
use serde_json::{Value, json};
use std::collections::BTreeMap;

const FOLDER: &str = "tests/frozen/release-1";
const ROLES: &str = "--allow-role ClusterRole/edit --allow-role Role/releaser";
const SERVED: [&str; 4] = ["ops", "team-a", "team-b", "team-c"];

fn written(name: &str) -> String {
    std::fs::read_to_string(repository().join(FOLDER).join(name)).unwrap()
}

/// What release 1 made. `record` runs only to freeze it.
fn recorded(name: &str, record: impl FnOnce() -> Value) -> Value {
    let name = format!("recorded/{name}.json");
    let path = repository().join(FOLDER).join(&name);
    if std::env::var_os("FREEZE").is_some() && !path.exists() {
        std::fs::write(path, format!("{:#}\n", record())).unwrap();
    }
    serde_json::from_str(&written(&name)).unwrap()
}

#[track_caller]
fn assert_still(name: &str, now: Value) {
    assert_extends(&now, &recorded(name, || now.clone()), name);
}

/// Equal, except that objects may have gained keys.
#[track_caller]
fn assert_extends(now: &Value, then: &Value, at: &str) {
    match (now, then) {
        (Value::Object(_), Value::Object(then)) => {
            for (key, then) in then {
                assert_extends(&now[key], then, &format!("{at}.{key}"));
            }
        }
        (Value::Array(now), Value::Array(then)) if now.len() == then.len() => {
            for (index, (now, then)) in now.iter().zip(then).enumerate() {
                assert_extends(now, then, &format!("{at}[{index}]"));
            }
        }
        _ => assert_eq!(now, then, "{at}"),
    }
}

/// A command's flags and arguments, each with its default, variable and possible values.
fn flags(files: &Workspace, command: &str) -> Value {
    let mut entries: Vec<(String, String)> = Vec::new();
    for line in files.run(&format!("{command} -h")).exits(0).stdout.lines() {
        let text = line.trim_start();
        let depth = line.len() - text.len();
        if (1..=6).contains(&depth) && text.starts_with(['-', '[', '<']) {
            let (flag, help) = text.split_once("  ").unwrap_or((text, ""));
            entries.push((flag.to_owned(), help.to_owned()));
        } else if let Some((_, help)) = entries.last_mut() {
            *help += &format!(" {text}");
        }
    }
    let facts = |help: &str| {
        let noted = |what: &str| Some(help.split_once(what)?.1.split_once(']')?.0.replace('"', ""));
        let is_value =
            |text: &String| !text.contains(' ') || text.starts_with(|c: char| c.is_ascii_digit());
        let values = noted("[possible values: ").unwrap_or_default();
        let values: BTreeMap<&str, bool> =
            values.split(", ").filter(|value| !value.is_empty()).map(|v| (v, true)).collect();
        json!({
            "default": noted("[default: ").filter(is_value),
            "env": noted("[env: ").map(|text| text.split('=').next().unwrap().to_owned()),
            "values": values,
        })
    };
    let words = |help: &str| help.split_whitespace().collect::<Vec<_>>().join(" ");
    entries.into_iter().map(|(flag, help)| (flag, facts(&words(&help)))).collect()
}

#[test]
fn every_command_has_its_flags_and_their_defaults() {
    let files = Workspace::new();
    let commands = "run,plan,explain,eval,crd,schema,completions,policy new,policy build,\
        policy test,policy inspect,policy push,policy rollback";
    let now: Value = commands.split(',').map(|name| (name, flags(&files, name))).collect();
    let mut then = recorded("flags", || now.clone());
    // The one default that differs: it is only a cap, under which the concurrency finds its level.
    then["run"]["--workers <N>"]["default"] = "128".into();
    assert_extends(&now, &then, "flags");
}

fn with_inputs(files: &Workspace) {
    for name in ["policy.yaml", "original.yaml", "guest/policy.yaml"] {
        files.write(name, written(name));
    }
}

#[test]
fn a_guest_on_its_library_still_builds_and_eval_prints_the_same() {
    let files = Workspace::new();
    with_inputs(&files);
    guests::build(&format!("{FOLDER}/guest"), &files.path("guest/policy.wasm"));
    let eval = |flags: &str| files.run(&format!("eval -f original.yaml -o json {flags}")).json();
    let mut stats = eval("--policy guest --stats")[0]["stats"].take();
    for measured in ["fuel", "memory"] {
        stats[measured] = stats[measured].is_u64().into();
    }
    assert_still(
        "eval",
        json!({
            "plain": eval("--policy ."),
            "reasons": eval("--policy . --reasons --allow-role Role/releaser"),
            "flags": eval("--namespace-selector env=dev --system-namespace ops"),
            "guest": eval("--policy guest --reasons"),
            "stats": stats,
        }),
    );
}

#[test]
fn a_program_on_its_library_still_builds_and_prints_the_same() {
    assert_still("program", release_1_program::main().lines().collect());
}

fn plane_before_sakeeper() -> Plane {
    let plane = Plane::start();
    with_inputs(&plane.files);
    plane.kubectl("create -f original.yaml", "").exits(0);
    plane
}

#[test]
fn plan_and_explain_print_the_same_json() {
    let plane = plane_before_sakeeper();
    let run = |command: &str| plane.files.run(&format!("{command} --policy . {ROLES} -o json"));
    let first = run("plan").exits(1).json();
    let explained =
        ["team-a", "team-c", "team-legacy"].map(|n| run(&format!("explain {n}")).json());
    plane.files.run(&format!("run --once --policy . {ROLES}")).exits(1);
    let withdrawing = |limit: u32| {
        plane.files.policy(&format!(
            "prune: true, maxRemovals: {limit}, settings: {{scope: {{names: [none]}}}}"
        ));
        run("plan").exits(1).json()
    };
    let json = json!({"first": first, "held": withdrawing(1), "withdrawn": withdrawing(100)});
    assert_still("plan", json);
    assert_still("explain", json!(explained));
}

fn objects(plane: &Plane) -> Vec<Value> {
    let lists = SERVED.iter().flat_map(|namespace| [accounts(namespace), bindings(namespace)]);
    lists.flat_map(|path| plane.list(&path)).collect()
}

/// The cluster as release 1 left it, with each object's `managedFields`.
fn plane_after_release_1() -> Plane {
    let stored = recorded("cluster", || {
        let plane = plane_before_sakeeper();
        plane.install_crd();
        plane.set_policy("");
        let controller = plane.files.start(&format!("--policy-name test {ROLES}"));
        plane.wait_for_verdict("Accepted");
        plane.patch(&format!("{POLICIES}/test"), yaml(&written("policy.yaml")));
        plane.wait_for_verdict("Accepted");
        controller.settle(&plane);
        plane.wait_for_status(|status| status["inScope"] == 4);
        json!({"objects": objects(&plane), "policy": plane.policy()})
    });
    let plane = Plane::start();
    for namespace in written("original.yaml").split("---").filter(|d| d.contains("Namespace,")) {
        plane.kubectl("create -f -", namespace).exits(0);
    }
    let put_back = |collection: &str, stored: &Value| {
        let (mut object, path) = (stored.clone(), format!("{collection}/{}", name_of(stored)));
        object["metadata"]["resourceVersion"].take();
        plane.create(collection, object);
        let managers = stored["metadata"].get("managedFields").cloned().unwrap_or(json!([{}]));
        plane.patch(&path, json!({"metadata": {"managedFields": managers}}));
    };
    for object in stored["objects"].as_array().unwrap() {
        let collection = if object["roleRef"].is_object() { bindings } else { accounts };
        put_back(&collection(object["metadata"]["namespace"].as_str().unwrap()), object);
    }
    plane.kubectl("apply -f -", &written("crd.yaml")).exits(0);
    wait_until("the CRD is served", || plane.answers(POLICIES));
    plane.set_policy("");
    let path = format!("{POLICIES}/test");
    plane.patch(&path, json!({"spec": stored["policy"]["spec"]}));
    plane.patch(&format!("{path}/status"), json!({"status": stored["policy"]["status"]}));
    plane
}

#[test]
fn its_objects_need_no_write_and_are_withdrawn_to_their_original_values() {
    let plane = plane_after_release_1();
    let (before, status) = (objects(&plane), plane.policy()["status"].take());
    assert_eq!(before.len(), 11);
    // Its CRD and its status are still in place, as in the middle of an upgrade.
    let controller = plane.files.start(&format!("--policy-name test {ROLES}"));
    controller.settle(&plane);
    assert_eq!((plane.writes(), objects(&plane)), (NO_WRITES.map(String::from).into(), before));
    // It was stored a moment before the namespace with a problem was counted.
    let now = plane.wait_for_status(|status| status["failing"] == 1);
    for (key, then) in status.as_object().unwrap() {
        match key.as_str() {
            "failing" | "failures" => {}
            "conditions" => assert_eq!(now[key][0], then[0]),
            // The built-in module is rebuilt with each release.
            "activeDigest" => assert!(now[key].is_string()),
            _ => assert_extends(&now[key], then, key),
        }
    }

    plane.set_policy("prune: true, settings: {scope: {names: [none]}}");
    plane.wait_for_verdict("Accepted");
    controller.settle(&plane);
    let content = |object: &Value| {
        let metadata = &object["metadata"];
        let place = [&metadata["namespace"], &metadata["name"]].map(Value::to_string).concat();
        let fields = ["imagePullSecrets", "automountServiceAccountToken"].map(|key| &object[key]);
        (place, json!([metadata["labels"], metadata["annotations"], fields]))
    };
    let bare = |namespace| json!({"metadata": {"namespace": namespace, "name": "default"}});
    let original = written("original.yaml");
    let original = original.split("---").filter(|text| text.contains("ServiceAccount")).map(yaml);
    assert_eq!(
        objects(&plane).iter().map(content).collect::<BTreeMap<_, _>>(),
        original.chain(SERVED.map(bare)).map(|object| content(&object)).collect()
    );

    plane.files.run("policy rollback").exits(0);
    assert_eq!(plane.policy()["spec"]["settings"], status["accepted"]["spec"]["settings"]);
}

#[test]
fn its_metrics_have_their_names_types_and_labels() {
    let (plane, port) = (plane_before_sakeeper(), free_port());
    let webhook =
        format!("--webhook-address 127.0.0.1:{port} --webhook-url https://127.0.0.1:{port}");
    let controller = plane.files.start(&format!("--policy . {ROLES} --leader-elect {webhook}"));
    controller.settle(&plane);
    wait_until("the webhook has been called", || {
        plane.kubectl("create sa probe -n ops --dry-run=server", "").exits(0);
        controller.metric(&["sakeeper_admission_requests_total"]) > 0.0
    });
    let mut metrics = json!({});
    for line in controller.page("/metrics").1.lines() {
        if let Some((family, kind)) = line.strip_prefix("# TYPE ").and_then(|l| l.split_once(' ')) {
            metrics["types"][family] = kind.into();
        } else if !line.starts_with('#') {
            let (series, labels) = line.split_once(['{', ' ']).unwrap();
            metrics["series"][series] = json!({});
            for (label, _) in labels.split(',').filter_map(|pair| pair.split_once('=')) {
                metrics["series"][series][label] = true.into();
            }
        }
    }
    assert_still("metrics", metrics);
}

#[test]
fn its_chart_values_have_the_same_effect() {
    let plane = Plane::start();
    for name in ["values", "default-values"] {
        let values = yaml(&written(&format!("{name}.yaml"))).to_string();
        let manifests = helm(&plane, "template", &values[1..values.len() - 1]).exits(0).stdout;
        let mut rendered = json!({});
        for mut object in manifests.split("\n---\n").map(yaml).filter(Value::is_object) {
            let metadata = &mut object["metadata"];
            metadata["labels"]["app.kubernetes.io/version"].take();
            let place = [&metadata["namespace"], &metadata["name"]].map(|part| part.as_str());
            let place = place.into_iter().flatten().collect::<Vec<_>>().join("/");
            rendered[format!("{} {place}", object["kind"].as_str().unwrap())] = object.clone();
        }
        // The one value that differs: private clusters cannot reach the webhook's earlier port.
        let then = recorded(name, || rendered.clone()).to_string().replace("9443", "10250");
        let then: Value = serde_json::from_str(&then).unwrap();
        for (id, then) in then.as_object().unwrap() {
            let (mut now, mut then) = (rendered[id].clone(), then.clone());
            // These lists may grow.
            for list in ["/rules", "/spec/template/spec/containers/0/args"] {
                if let Some(entries) = then.pointer_mut(list).map(Value::take) {
                    let found = now.pointer_mut(list).unwrap().take().to_string();
                    for entry in entries.as_array().unwrap() {
                        assert_mentions(&found, &[&entry.to_string()]);
                    }
                }
            }
            for object in [&mut now, &mut then].into_iter().filter(|_| id.starts_with("Deploy")) {
                let pod = &mut object["spec"]["template"];
                pod["metadata"]["labels"]["app.kubernetes.io/version"].take();
                if name == "default-values" {
                    pod["spec"]["containers"][0]["image"].take();
                }
            }
            assert_extends(&now, &then, id);
        }
    }
}
