//! Runs one case and compares the result with what it expects.

use sakeeper_controller::metrics::Metrics;
use sakeeper_controller::policy_set::{Policy, PolicySet, configure};
use sakeeper_engine::document::cases::{Case, Expectation};
use sakeeper_engine::document::{ShownAccount, ShownBinding, ShownCopy, ShownObject, Spec};
use sakeeper_engine::existing::snapshot_with;
use sakeeper_engine::model::{
    Grants, Wanted, WantedAccount, WantedBinding, WantedCopy, WantedManifest, printable,
};
use sakeeper_engine::planning::Peers;
use sakeeper_sandbox::{LogLine, Module, PolicyError};
use std::sync::Arc;

/// The module and the spec that all cases of a folder share.
pub struct PolicyUnderTest {
    pub module: Arc<Module>,
    pub spec: Spec,
    pub metrics: Arc<Metrics>,
}

pub struct Verdict {
    /// Why the case fails. Empty if it passes.
    pub complaint: Vec<String>,
    /// What the policy printed.
    pub log: Vec<LogLine>,
    /// What `--update` may record. A crash or a surprise refusal is nothing to record.
    pub recording: Option<Expectation>,
}

impl Verdict {
    fn failed(why: impl ToString, log: &[LogLine]) -> Self {
        Self { complaint: vec![why.to_string()], log: log.to_vec(), recording: None }
    }
}

pub async fn judge(policy: &PolicyUnderTest, case: &Case, grants: Grants) -> Verdict {
    let namespace_name = case.namespace.as_ref().map_or("", |namespace| &namespace.name);
    let expected = sorted(case.expect.clone().unwrap_or_default(), namespace_name);
    let mut spec = policy.spec.clone();
    if let Some(settings) = &case.settings {
        spec.settings = settings.clone().into();
    }

    let guest = match configure(policy.module.clone(), &spec).await {
        Ok(guest) => guest,
        Err(PolicyError::SettingsRefused(message))
            if expected.settings_error.is_some() || case.namespace.is_none() =>
        {
            let actual = Expectation { settings_error: Some(message), ..Expectation::default() };
            return compare(&expected, actual, &[]);
        }
        Err(error) => return Verdict::failed(error, &[]),
    };
    let Some(namespace) = &case.namespace else {
        if expected.settings_error.is_some() {
            return Verdict::failed("the settings were accepted", &[]);
        }
        return Verdict::failed("the case has no `namespace`; add one, such as {name: a}", &[]);
    };

    let mut set = PolicySet::empty(Peers::default(), Arc::new(grants), policy.metrics.clone());
    set.set_boundary(&"".into(), spec.boundary.clone());
    set.insert(Policy::loaded(&"".into(), spec, guest));
    let mut snapshot = snapshot_with(Arc::new(namespace.to_namespace()), &case.existing);
    if let Some(now) = case.now {
        snapshot.now = now;
    }
    let outcome = set.preview(&snapshot).await;
    let log = outcome.worst().map(|answer| answer.usage.log.as_slice()).unwrap_or_default();
    if let Some(error) = outcome.failures().next() {
        return Verdict::failed(error, log);
    }
    let actual = sorted(observed(&outcome.decision.wanted, &expected), namespace_name);
    compare(&expected, actual, log)
}

fn compare(expected: &Expectation, actual: Expectation, log: &[LogLine]) -> Verdict {
    let comparable = in_terms_of(expected, actual.clone());
    let complaint = if expects_nothing(expected) {
        let fix = "give it an `expect`, or record one with --update";
        vec![format!("the case expects nothing; {fix}")]
    } else if comparable == *expected {
        Vec::new()
    } else {
        diff(expected, &comparable)
    };
    Verdict { complaint, log: log.to_vec(), recording: Some(actual) }
}

fn expects_nothing(expected: &Expectation) -> bool {
    let mut parts = expected.problems.iter().flatten().chain(&expected.settings_error);
    *expected == Expectation::default() || parts.any(|part| part.trim().is_empty())
}

fn sorted(mut expected: Expectation, namespace: &str) -> Expectation {
    if let Some(accounts) = &mut expected.accounts {
        accounts.sort_by(|a, b| a.name.cmp(&b.name));
    }
    if let Some(bindings) = &mut expected.bindings {
        for binding in bindings.iter_mut() {
            binding.normalize(namespace);
        }
        bindings.sort_by(|a, b| a.name.cmp(&b.name));
    }
    for copies in [&mut expected.secrets, &mut expected.config_maps].into_iter().flatten() {
        copies.iter_mut().for_each(ShownCopy::normalize);
        copies.sort_by(|a, b| a.name.cmp(&b.name));
    }
    if let Some(objects) = &mut expected.objects {
        objects.iter_mut().for_each(ShownObject::normalize);
        objects.sort_by(|a, b| a.key().cmp(&b.key()));
    }
    expected
}

/// The whole decision, with `create` and `reason` only where the case gives them.
fn observed(wanted: &Wanted, expected: &Expectation) -> Expectation {
    let mut actual = Expectation { in_scope: Some(wanted.in_scope()), ..Expectation::default() };
    if wanted.in_scope() || expected.accounts.is_some() {
        let shown = wanted.accounts.iter().map(|account| observed_account(account, expected));
        actual.accounts = Some(shown.collect());
    }
    if !wanted.bindings.is_empty() || expected.bindings.is_some() {
        let shown = wanted.bindings.iter().map(|binding| observed_binding(binding, expected));
        actual.bindings = Some(shown.collect());
    }
    actual.secrets = observed_copies(&wanted.secrets, expected.secrets.as_deref());
    actual.config_maps = observed_copies(&wanted.config_maps, expected.config_maps.as_deref());
    if !wanted.objects.is_empty() || expected.objects.is_some() {
        let shown = wanted.objects.iter().map(|object| observed_object(object, expected));
        actual.objects = Some(shown.collect());
    }
    if !wanted.problems.is_empty() {
        actual.problems = Some(wanted.problems.clone());
    }
    actual
}

fn observed_account(account: &WantedAccount, expected: &Expectation) -> ShownAccount {
    let asked = expected.accounts.iter().flatten().find(|asked| asked.name == account.name);
    let mut shown = ShownAccount::new(account, true);
    if asked.is_none_or(|asked| asked.create.is_none()) {
        shown.create = None;
    }
    if asked.is_none_or(|asked| asked.reason.is_none()) {
        shown.reason = None;
    }
    shown
}

fn observed_binding(binding: &WantedBinding, expected: &Expectation) -> ShownBinding {
    let mut all = expected.bindings.iter().flatten();
    let with_reason = all.any(|asked| asked.name == binding.name && asked.reason.is_some());
    ShownBinding::new(binding, with_reason)
}

/// `None` if there are none, and the case does not ask.
fn observed_copies(
    copies: &[WantedCopy],
    expected: Option<&[ShownCopy]>,
) -> Option<Vec<ShownCopy>> {
    if copies.is_empty() && expected.is_none() {
        return None;
    }
    let shown = copies.iter().map(|copy| {
        let mut all = expected.into_iter().flatten();
        let with_reason = all.any(|asked| asked.name == copy.name && asked.reason.is_some());
        ShownCopy::new(copy, with_reason)
    });
    Some(shown.collect())
}

fn observed_object(object: &WantedManifest, expected: &Expectation) -> ShownObject {
    let is_it =
        |asked: &&ShownObject| asked.kind == object.kind && asked.metadata.name == object.name;
    let asked = expected.objects.iter().flatten().find(is_it);
    ShownObject::new(object, asked.is_some_and(|asked| asked.reason.is_some()))
}

/// Drops what the case does not ask about, and shortens messages to the parts that it quotes.
fn in_terms_of(expected: &Expectation, mut actual: Expectation) -> Expectation {
    if expected.settings_error.is_none() {
        if expected.in_scope.is_none() {
            actual.in_scope = None;
        }
        if expected.accounts.is_none() {
            actual.accounts = None;
        }
        if expected.bindings.is_none() {
            actual.bindings = None;
        }
        if expected.secrets.is_none() {
            actual.secrets = None;
        }
        if expected.config_maps.is_none() {
            actual.config_maps = None;
        }
        if expected.objects.is_none() {
            actual.objects = None;
        }
    }
    if let Some(part) = &expected.settings_error
        && let Some(message) = &mut actual.settings_error
        && message.contains(part)
    {
        message.clone_from(part);
    }
    if let Some(parts) = &expected.problems {
        // Each quoted part stands for one problem.
        let mut unmatched = actual.problems.take().unwrap_or_default();
        let mut matched = Vec::new();
        for part in parts {
            if let Some(index) = unmatched.iter().position(|problem| problem.contains(part)) {
                unmatched.remove(index);
                matched.push(part.clone());
            }
        }
        actual.problems = Some([matched, unmatched].concat());
    }
    actual
}

fn diff(expected: &Expectation, actual: &Expectation) -> Vec<String> {
    let expected = serde_saphyr::to_string(expected).unwrap_or_default();
    let actual = serde_saphyr::to_string(actual).unwrap_or_default();
    let mut lines = vec!["(- expected, + actual)".to_owned()];
    for line in similar::TextDiff::from_lines(&expected, &actual).iter_all_changes() {
        lines.push(format!("{} {}", line.tag(), printable(line.value().trim_end())));
    }
    lines
}
