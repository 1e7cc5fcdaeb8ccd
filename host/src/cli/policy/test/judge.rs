//! Runs one case and compares the result with what it expects.

use super::Subject;
use crate::document::cases::{Case, Expectation};
use crate::document::{ShownAccount, ShownBinding, ShownSecret, Spec};
use crate::engine::{Engine, Member};
use crate::kinds::Snapshot;
use crate::model::{Grants, Wanted, printable};
use crate::rollout::configure;
use crate::sandbox::{LogLine, PolicyError};

pub struct Verdict {
    /// Why the case fails. Empty if it passes.
    pub complaint: Vec<String>,
    /// What `--update` may record. A crash or a surprise refusal is nothing to record.
    pub recording: Option<Expectation>,
}

pub async fn judge(subject: &Subject, case: &Case, grants: Grants) -> Verdict {
    let failed = |why: &str| Verdict { complaint: vec![why.to_owned()], recording: None };
    let home = case.namespace.as_ref().map_or("", |namespace| &namespace.name);
    let expected = sorted(case.expect.clone().unwrap_or_default(), home);
    let settings = case.settings.as_ref().unwrap_or(&subject.spec.settings).clone();
    let spec = Spec { settings, ..subject.spec.clone() };
    let (actual, log) = match configure(subject.module.clone(), spec).await {
        Err(PolicyError::SettingsRefused(message))
            if expected.settings_error.is_some() || case.namespace.is_none() =>
        {
            (Expectation { settings_error: Some(message), ..Expectation::default() }, Vec::new())
        }
        Err(error) => return failed(&error.to_string()),
        Ok(policy) => match &case.namespace {
            None if expected.settings_error.is_some() => {
                return failed("the settings were accepted");
            }
            None => return failed("the case has no `namespace`; add one, such as {name: a}"),
            Some(namespace) => {
                let snapshot = Snapshot::of_existing(
                    namespace.to_namespace().into(),
                    case.existing.iter().cloned(),
                );
                let members = vec![Member::serving(&"".into(), policy)];
                let outcome =
                    Engine::new(members, Default::default(), grants.into()).run(&snapshot);
                let log =
                    outcome.worst().map(|answer| answer.usage.log.clone()).unwrap_or_default();
                match outcome.failures().next() {
                    None => (sorted(observed(&outcome.decision, &expected), home), log),
                    Some(error) => {
                        let complaint = with_log(vec![error.to_string()], &log);
                        return Verdict { complaint, recording: None };
                    }
                }
            }
        },
    };
    let comparable = in_terms_of(&expected, actual.clone());
    let complaint = if expects_nothing(&expected) {
        let fix = "give it an `expect`, or record one with --update";
        vec![format!("the case expects nothing; {fix}")]
    } else if comparable == expected {
        Vec::new()
    } else {
        with_log(diff(&expected, &comparable), &log)
    };
    Verdict { complaint, recording: Some(actual) }
}

fn expects_nothing(expected: &Expectation) -> bool {
    let mut parts = expected.problems.iter().flatten().chain(&expected.settings_error);
    *expected == Expectation::default() || parts.any(|part| part.trim().is_empty())
}

fn sorted(mut expected: Expectation, namespace: &str) -> Expectation {
    expected.bindings.iter_mut().flatten().for_each(|binding| binding.normalize(namespace));
    expected.bindings.iter_mut().for_each(|all| all.sort_by(|a, b| a.name.cmp(&b.name)));
    expected.secrets.iter_mut().for_each(|all| all.sort_by(|a, b| a.name.cmp(&b.name)));
    expected.accounts.iter_mut().for_each(|accounts| accounts.sort_by(|a, b| a.name.cmp(&b.name)));
    expected
}

/// The whole decision, with `create` and `reason` only where the case gives them.
fn observed(decision: &Wanted, expected: &Expectation) -> Expectation {
    let accounts = decision.accounts.iter().map(|account| {
        let mut shown = ShownAccount::new(account, true);
        let asked = expected.accounts.iter().flatten().find(|asked| asked.name == account.name);
        shown.create.take_if(|_| asked.is_none_or(|asked| asked.create.is_none()));
        shown.reason.take_if(|_| asked.is_none_or(|asked| asked.reason.is_none()));
        shown
    });
    let bindings = decision.bindings.iter().map(|binding| {
        let mut asked = expected.bindings.iter().flatten();
        ShownBinding::new(binding, asked.any(|it| it.name == binding.name && it.reason.is_some()))
    });
    let secrets = decision.secrets.iter().map(|copy| {
        let mut asked = expected.secrets.iter().flatten();
        ShownSecret::new(copy, asked.any(|it| it.name == copy.name && it.reason.is_some()))
    });
    Expectation {
        bindings: (bindings.len() > 0 || expected.bindings.is_some()).then(|| bindings.collect()),
        secrets: (secrets.len() > 0 || expected.secrets.is_some()).then(|| secrets.collect()),
        in_scope: Some(decision.in_scope()),
        accounts: (decision.in_scope() || expected.accounts.is_some()).then(|| accounts.collect()),
        problems: Some(decision.problems.clone()).filter(|problems| !problems.is_empty()),
        settings_error: None,
    }
}

/// Drops what the case does not ask about, and shortens messages to the parts that it quotes.
fn in_terms_of(expected: &Expectation, mut actual: Expectation) -> Expectation {
    if expected.settings_error.is_none() {
        actual.in_scope.take_if(|_| expected.in_scope.is_none());
        actual.accounts.take_if(|_| expected.accounts.is_none());
        actual.bindings.take_if(|_| expected.bindings.is_none());
        actual.secrets.take_if(|_| expected.secrets.is_none());
    }
    if let (Some(part), Some(message)) = (&expected.settings_error, &mut actual.settings_error)
        && message.contains(part)
    {
        message.clone_from(part);
    }
    if let Some(parts) = &expected.problems {
        let mut unclaimed = actual.problems.take().unwrap_or_default();
        let mut claims = |part: &&String| {
            let found = unclaimed.iter().position(|problem| problem.contains(*part));
            found.map(|index| unclaimed.remove(index)).is_some()
        };
        let claimed: Vec<String> = parts.iter().filter(|part| claims(part)).cloned().collect();
        actual.problems = Some([claimed, unclaimed].concat());
    }
    actual
}

fn diff(expected: &Expectation, actual: &Expectation) -> Vec<String> {
    let [expected, actual] =
        [expected, actual].map(|side| serde_saphyr::to_string(side).unwrap_or_default());
    let diff = similar::TextDiff::from_lines(&expected, &actual);
    let lines = diff
        .iter_all_changes()
        .map(|line| format!("{} {}", line.tag(), printable(line.value().trim_end())));
    std::iter::once("(- expected, + actual)".to_owned()).chain(lines).collect()
}

fn with_log(mut complaint: Vec<String>, log: &[LogLine]) -> Vec<String> {
    complaint.extend(log.iter().map(|line| format!("log {line}")));
    complaint
}
