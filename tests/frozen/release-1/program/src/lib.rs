//! A program on release 1's `sakeeper` library. It uses every public item, in the ways that a
//! change would break: struct literals, and matches with no wildcard.

use clap::Parser;
use sakeeper::model::ownership::{ANNOTATION, Claim, FIELD_MANAGER, Ownership};
use sakeeper::model::wire::{self, Metadata, Trimmed, Whole};
use sakeeper::model::{self, names, text};
use sakeeper::model::{Account, Binding, Decision, ExistingAccount, Fields, Meta, Namespace};
use sakeeper::model::{Observed, Role, StringMap, Subject, WantedAccount};
use sakeeper::sandbox::{self, AllowedRoles, Description, Evaluation, Evaluator, Limits, LogLine};
use sakeeper::sandbox::{Module, Phase, PolicyError, Runtime, Size, Usage};
use serde_json::{from_value, json};
use std::sync::Arc;

#[derive(Parser)]
struct Flags {
    #[command(flatten)]
    limits: Limits,
}

/// What the program prints.
pub fn main() -> String {
    let mut lines = Vec::new();
    let observed = objects(&mut lines);
    policy(&observed, &mut lines);
    helpers(&mut lines);
    lines.join("\n") + "\n"
}

fn objects(lines: &mut Vec<String>) -> Observed {
    let mut record = Ownership::new("a", "app", false);
    lines.push(format!("blank {}", record.is_blank()));
    record.labels.insert("team".into(), Claim { set: "new".into(), was: Some("old".into()) });
    record.annotations.clear();
    record.image_pull_secrets.push("registry".into());
    record.automount = Some(Claim { set: false, was: None });
    assert_eq!(Ownership::read(&record.to_annotation(), "a", "app").as_ref(), Some(&record));
    let metadata = |name: &str, record: &Ownership, manager: &str| {
        let fields = json!({"f:metadata": {"f:annotations": {format!("f:{ANNOTATION}"): {}}}});
        json!({"name": name, "namespace": "a", "uid": "u", "resourceVersion": "7",
            "labels": {"team": "new"}, "annotations": {ANNOTATION: record.to_annotation()},
            "managedFields": [{"manager": manager, "fieldsV1": fields}]})
    };
    let mut accounts = Vec::new();
    for (name, record, manager) in [
        ("app", record, FIELD_MANAGER),
        ("ours", Ownership::new("a", "ours", true), FIELD_MANAGER),
        ("restored", Ownership::new("a", "restored", true), "kubectl-create"),
    ] {
        let json = json!({"metadata": metadata(name, &record, manager), "imagePullSecrets": [{"name": "registry"}]});
        let wire: wire::AccountWire = from_value(json).unwrap();
        assert_eq!(wire.metadata.name, Account::metadata(&wire).name);
        let Account { meta, fields } = Account::trim(wire).unwrap();
        let Fields { labels, annotations, pull_secrets, automount, ownership } = fields;
        let stored = ownership.as_ref().map(|record| (record.created, record.to_annotation()));
        lines.push(format!("{meta:?} {labels:?} {annotations:?} {pull_secrets:?} {stored:?}"));
        let fields = Fields { labels, annotations, pull_secrets, automount, ownership };
        let account = Account { meta, fields };
        lines.push(format!("{} {:?}", account.created_by_us(), account.as_existing()));
        accounts.push(Arc::new(account));
    }

    let name = Binding::name_for("ours", &Role::Role("r".into()));
    assert!(name.starts_with(Binding::NAME_PREFIX));
    let json = json!({"metadata": metadata(&name, &Ownership::new("a", &name, true), FIELD_MANAGER),
        "roleRef": {"kind": "Role", "name": "r"}, "subjects": [{"kind": "ServiceAccount", "name": "ours"}]});
    let wire: wire::BindingWire = from_value(json).unwrap();
    let Binding { meta, role, subjects, created_by_us } = Binding::trim(wire).unwrap();
    let subject = Subject { kind: "ServiceAccount".into(), name: "ours".into(), namespace: "a".into() };
    assert_eq!((&subjects[0], &subject), (&subject, &Subject::account("a", "ours")));
    let binding = Binding { meta, role, subjects, created_by_us };
    lines.push(format!("{binding:?} {}", binding.meta().name));

    let json = json!({"metadata": {"name": "a", "labels": {"ci": "x"}}});
    let whole: wire::WholeWire = from_value(json.clone()).unwrap();
    let Whole { meta: Meta { name, uid, version, terminating }, json } = Whole::trim(whole).unwrap();
    let mut metadata: Metadata = from_value(json["metadata"].clone()).unwrap();
    let Metadata { namespace, resource_version, labels, annotations, .. } = &metadata;
    lines.push(format!("{namespace:?} {resource_version} {labels:?} {annotations:?} {:?}", metadata.uid));
    assert_eq!(metadata.take_meta(), Meta { name, uid, version, terminating });
    let Namespace { meta, labels, annotations } =
        Namespace::trim(wire::NamespaceWire { metadata: from_value(json["metadata"].clone()).unwrap() }).unwrap();
    let namespace = Namespace { meta, labels: labels.clone(), annotations };
    assert_eq!(namespace, Namespace::new(Meta::named("a"), labels, StringMap::default()));

    let observed = Observed { namespace: Arc::new(namespace), accounts, bindings: vec![Arc::new(binding)] };
    let found = observed.account("app").is_some();
    lines.push(format!("{} {found} {}", observed.name(), observed.has_anything_of_ours()));
    observed
}

fn policy(observed: &Observed, lines: &mut Vec<String>) {
    let parsed = Flags::parse_from(["program", "--max-accounts", "2", "--max-memory", "64Mi"]).limits;
    let limits = Limits {
        max_module_size: Limits::DEFAULT.max_module_size,
        max_settings_size: "1KiB".parse().unwrap(),
        max_memory: parsed.max_memory,
        max_decision_size: Size(1 << 20),
        max_accounts: parsed.max_accounts,
        max_fuel: parsed.max_fuel,
        max_table_elements: parsed.max_table_elements,
        max_log_lines: parsed.max_log_lines,
    };
    let runtime: Arc<Runtime> = Runtime::new(limits, None).unwrap();
    lines.push(format!("{:?} {}", runtime.limits(), runtime.limits().max_memory));
    let module: Arc<Module> = runtime.compile(sandbox::BUILTIN).unwrap();
    assert_eq!((&module.digest, module.size), (&text::digest(sandbox::BUILTIN), sandbox::BUILTIN.len()));
    assert!(module.imports.iter().all(|name| name.starts_with("sakeeper:policy/")));
    let Description { name, version: _, scope } = module.describe().unwrap();
    lines.push(format!("{name} {scope:?}"));

    let settings = json!({"scope": {"selector": "ci"}, "rules": [{"accounts": [
        {"name": "ci", "labels": {"a": "b"}, "roleBindings": [{"clusterRole": "edit"}, {"role": "r"}]},
        {"name": "*", "imagePullSecrets": ["registry"]}]}]});
    let existing: Vec<ExistingAccount> = observed.existing();
    let tokio = tokio::runtime::Builder::new_current_thread().build().unwrap();
    for allowed in [AllowedRoles::Any, AllowedRoles::Only(vec!["Role/r".parse().unwrap()])] {
        match &allowed {
            AllowedRoles::Any => lines.push("any".into()),
            AllowedRoles::Only(roles) => lines.push(roles[0].to_string()),
        }
        let evaluator: Arc<Evaluator> = Arc::new(module.configure(&settings, allowed).unwrap());
        assert!(Arc::ptr_eq(&evaluator.module, &module) && evaluator.description.scope.is_some());
        let Evaluation { result, usage } = evaluator.evaluate(&observed.namespace, &existing);
        let Usage { fuel, memory, log } = usage;
        assert!(fuel > 0 && memory > 0 && log.is_empty());
        assert_eq!(tokio.block_on(evaluator.decide(&observed.namespace, &existing)), result);
        let decision = result.unwrap();
        let (found, problems) = (decision.account("ci").is_some(), decision.problems().len());
        lines.push(format!("{} {found} {} {problems}", decision.in_scope(), decision.accounts().len()));
        match decision {
            Decision::OutOfScope { reason } => lines.push(reason),
            Decision::InScope { accounts, problems } => {
                lines.extend(problems);
                for account in accounts {
                    let WantedAccount { name, create, labels, annotations, pull_secrets, automount, roles, reason } = account;
                    lines.push(format!("{name} {create} {labels:?} {annotations:?} {pull_secrets:?} {automount:?} {roles:?} {reason}"));
                }
            }
        }
    }
    assert_eq!(tokio.block_on(runtime.offload(|| 7)), Ok(7));
    let three = json!({"rules": [{"accounts": [{"name": "x"}, {"name": "y"}]}]});
    let stranger = ExistingAccount { name: "z".into(), labels: StringMap::default() };
    let many = module.configure(&three, AllowedRoles::Any).unwrap().evaluate(&observed.namespace, &[stranger]);
    for error in [many.result.unwrap_err(), runtime.compile(b"\0asm\x01\0\0\0").err().unwrap()] {
        lines.push(format!("{error:?} {}", error.is_guest_fault()));
    }
}

fn helpers(lines: &mut Vec<String>) {
    for phase in [Phase::Instantiate, Phase::Configure, Phase::Describe, Phase::Evaluate] {
        let (Phase::Instantiate | Phase::Configure | Phase::Describe | Phase::Evaluate) = phase;
        lines.push(phase.to_string());
    }
    let (phase, size, why) = (Phase::Evaluate, Size(1), String::new);
    let errors = [
        PolicyError::ModuleTooLarge(size), PolicyError::InvalidModule(why()), PolicyError::ForbiddenImport(why()),
        PolicyError::UnsupportedVersion(why()), PolicyError::NotAPolicy(why()), PolicyError::SettingsTooLarge(size),
        PolicyError::SettingsRefused(why()), PolicyError::OutOfFuel(phase, 1), PolicyError::OutOfMemory(phase, size),
        PolicyError::TableTooLarge(phase, 1), PolicyError::StackOverflow(phase), PolicyError::LogFlood(phase, 1),
        PolicyError::OutputTooLarge(phase, size), PolicyError::Crashed(phase, why()), PolicyError::InvalidScope(why()),
        PolicyError::Host(why()),
    ];
    lines.push(format!("{:?}", errors.map(|error| error.is_guest_fault())));
    lines.push(LogLine { level: "info", message: "line".into() }.to_string());
    assert!(sandbox::componentize(b"").is_err() && !sandbox::INTERFACE_VERSION.is_empty());
    let _: (fn() -> std::process::ExitCode, Option<std::path::PathBuf>) = (sakeeper::cli::main, sandbox::default_cache_dir());

    let mut map = StringMap::from(vec![("b".to_owned(), "1".to_owned())]);
    map.set("a", Some("2".into()));
    lines.push(format!("{:?} {:?} {}", map.pairs(), map.get("b"), map.is_empty()));
    let role = Role::ClusterRole("edit".into());
    let (Role::ClusterRole(name) | Role::Role(name)) = &role;
    lines.push(format!("{} {} {name} {}", role.kind(), role.name(), role.has_valid_name()));
    lines.push([model::NAME_LABEL, model::LAST_APPLIED, model::DEFAULT_ACCOUNT].join(" "));
    let checks = [names::is_namespace_name, names::is_object_name, names::is_key, names::is_label_value];
    lines.push(format!("{:?} {}", checks.map(|check| check("a.b")), names::check_namespace_name("A").is_err()));
    let causes = text::with_causes(&std::io::Error::other("cause"));
    lines.push([text::printable("a\nb"), causes, text::counted(2, "cat"), text::short_hash(b"", 8)].join(" "));
    lines.push(format!("{:?}", wire::version(json!("12"))));
}
