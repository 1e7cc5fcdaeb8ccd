use super::omitted::{is_placeholder, omit_others};
use crate::kinds::account::{Fields, fields};
use crate::kinds::owned::{Content, Owned, UnderFinalizer};
use crate::model::limits::shortened;
use crate::model::ownership::Ownership;
use crate::model::{
    Boundary, Grants, Metadata, Protected, Reason, Role, Subject, Wanted, WantedAccount,
    WantedBinding, hash,
};
use crate::objects::{Diff, Field, Kind, Reference};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

/// The bindings of an account's own roles are named like this, and no others of ours.
pub(super) const NAME_PREFIX: &str = "sakeeper:";

pub type RoleBinding = Owned<Binding>;

#[derive(Clone, Debug, PartialEq)]
pub struct Binding {
    /// Like the subjects, it is left blank for most of other people's bindings.
    pub role: Role,
    /// Sorted, and each once.
    pub subjects: Vec<Subject>,
    /// The labels, annotations and record of one that a policy named. They are set and withdrawn
    /// as an account's are, so that what others add stays.
    pub fields: Option<Box<Fields>>,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BindingWire {
    metadata: Metadata,
    #[serde(default)]
    role_ref: Reference,
    subjects: Option<Vec<Subject>>,
}

/// The name of the binding of one of an account's own roles. An account's name has no colon.
pub fn name_for(account: &str, role: &Role) -> String {
    let kind = role.kind().to_ascii_lowercase();
    format!("{NAME_PREFIX}{account}:{kind}:{}", role.name())
}

/// The reverse. `None` for a binding that a policy named.
pub(super) fn account_of(binding: &str) -> Option<&str> {
    binding.strip_prefix(NAME_PREFIX)?.split(':').next()
}

/// Whether we put the subject in the binding of this name.
fn is_recorded(subject: &Subject, record: Option<&Ownership>, namespace: &str, name: &str) -> bool {
    match account_of(name) {
        Some(account) => subject.is_account_of(namespace) && subject.name == account,
        None => {
            record.is_some_and(|record| record.subjects.binary_search(&subject.to_string()).is_ok())
        }
    }
}

/// A binding's labels and annotations, in the form that the code for accounts takes.
pub(super) fn metadata_of(binding: &WantedBinding) -> WantedAccount {
    WantedAccount {
        name: binding.name.clone(),
        labels: binding.labels.clone(),
        annotations: binding.annotations.clone(),
        ..WantedAccount::default()
    }
}

impl Binding {
    /// As it would be created at the time `now`.
    pub fn named(wanted: &WantedBinding, namespace: &str, now: Timestamp) -> Self {
        let mut record = Ownership::new(namespace, &wanted.name, true);
        record.expires_at = wanted.expires_at;
        let to_the_second = format!("{now:.0}");
        let since =
            wanted.subjects.iter().map(|subject| (subject.to_string(), to_the_second.clone()));
        record.since = Vec::from_iter(since).into();
        let blank = Fields { ownership: Some(record.into()), ..Fields::default() };
        let fields = fields::grant(namespace, &blank, &metadata_of(wanted));
        Self::recorded(&wanted.role, wanted.subjects.iter(), Some(fields))
    }

    /// With these subjects, recorded as ours.
    fn recorded<'a>(
        role: &Role,
        subjects: impl Iterator<Item = &'a Subject>,
        mut fields: Option<Fields>,
    ) -> Self {
        let subjects = sorted(subjects.cloned().collect());
        if let Some(Fields { ownership: Some(record), .. }) = &mut fields {
            record.subjects = subjects.iter().map(Subject::to_string).collect();
            record.subjects.sort();
            record.since.retain(|subject| {
                record.subjects.binary_search_by(|own| own.as_str().cmp(subject)).is_ok()
            });
        }
        Self { role: role.clone(), subjects, fields: fields.map(Box::new) }
    }

    fn stored_record(&self) -> Option<&Ownership> {
        self.fields.as_ref()?.ownership.as_deref()
    }

    /// Whether the subject is one that we put there.
    pub fn has_recorded(&self, subject: &Subject, namespace: &str, name: &str) -> bool {
        is_recorded(subject, self.stored_record(), namespace, name)
    }

    /// When we put the subject there. `None` if that was when the binding was created, or is not known.
    pub fn since(&self, subject: &Subject) -> Option<Timestamp> {
        self.stored_record()?.since.get(&subject.to_string())?.parse().ok()
    }

    pub(super) fn describe_deletion(&self, namespace: &str) -> Diff {
        let mut diff = Diff::default();
        diff.value(Field::RoleRef, Some(self.role.to_string()), None);
        diff.list(Field::Subjects, &self.shown_subjects(namespace), &[]);
        diff
    }

    /// Without the binding's own namespace, so that equal changes in many can be grouped.
    fn shown_subjects(&self, namespace: &str) -> Vec<String> {
        let shown = |subject: &Subject| match subject.is_account_of(namespace) {
            true => format!("{}/{}", subject.kind, subject.name),
            false => subject.to_string(),
        };
        self.subjects.iter().map(shown).collect()
    }
}

impl RoleBinding {
    pub const KIND: Kind = Kind {
        name: "RoleBinding",
        group: "rbac.authorization.k8s.io",
        version: "v1",
        plural: "rolebindings",
        is_confidential: false,
    };
}

impl Content for Binding {
    const CONFLICT: Reason = Reason::BindingConflict;

    type Wire = BindingWire;
    type Part = Subject;

    fn kind(&self) -> Kind {
        RoleBinding::KIND
    }

    fn under_finalizer(&self) -> UnderFinalizer {
        UnderFinalizer::Empty
    }

    fn goes_first(&self) -> bool {
        false
    }

    fn metadata(wire: &BindingWire) -> &Metadata {
        &wire.metadata
    }

    fn metadata_mut(wire: &mut BindingWire) -> &mut Metadata {
        &mut wire.metadata
    }

    fn read(wire: BindingWire, record: Option<Ownership>) -> Self {
        let was_written_by_us = wire.metadata.was_written_by_us();
        let Metadata { name, namespace, labels, annotations, .. } = wire.metadata;
        let is_named = account_of(&name).is_none();
        if is_named && record.is_none() && !was_written_by_us {
            let role = Role::ClusterRole(String::new());
            return Self { role, subjects: Vec::new(), fields: None };
        }
        let role = match wire.role_ref.kind.as_str() {
            "Role" => Role::Role(shortened(wire.role_ref.name)),
            _ => Role::ClusterRole(shortened(wire.role_ref.name)),
        };
        let as_authorized = |subject: Subject| {
            Subject::new(&subject.kind, subject.name, Some(subject.namespace), &namespace)
        };
        let subjects = sorted(wire.subjects.into_iter().flatten().map(as_authorized).collect());
        let is_ours = |subject: &Subject| is_recorded(subject, record.as_ref(), &namespace, &name);
        let mut binding = Self { role, subjects: omit_others(subjects, is_ours), fields: None };
        if is_named && record.is_some() {
            let ownership = record.map(Box::new);
            let mut fields = Fields { labels, annotations, ownership, ..Fields::default() };
            fields.omit_long_lists();
            binding.fields = Some(Box::new(fields));
        }
        binding
    }

    fn record(&self, namespace: &str, name: &str) -> Ownership {
        self.stored_record().cloned().unwrap_or_else(|| Ownership::new(namespace, name, true))
    }

    fn patch(before: Option<&Self>, after: &Self) -> Value {
        let blank = Fields::default();
        let old = before.and_then(|before| before.fields.as_deref()).unwrap_or(&blank);
        let mut body = fields::patch_without_record(old, after.fields.as_deref().unwrap_or(&blank));
        if before.is_none_or(|before| before.subjects != after.subjects) {
            body["subjects"] = json!(after.subjects);
        }
        if before.is_none() {
            let role = &after.role;
            body["roleRef"] = json!({"apiGroup": RoleBinding::KIND.group, "kind": role.kind(), "name": role.name()});
        }
        body
    }

    fn describe(before: Option<&Self>, after: &Self, namespace: &str) -> Diff {
        let mut diff = Diff::default();
        let old_role = before.map(|before| before.role.to_string());
        diff.value(Field::RoleRef, old_role, Some(after.role.to_string()));
        let old_subjects =
            before.map(|before| before.shown_subjects(namespace)).unwrap_or_default();
        diff.list(Field::Subjects, &old_subjects, &after.shown_subjects(namespace));
        let expiry = |binding: &Self| binding.expires_at().map(|time| time.to_string());
        diff.value(Field::ExpiresAt, before.and_then(expiry), expiry(after));
        if let Some(new) = &after.fields {
            let blank = Fields::default();
            let old = before.and_then(|before| before.fields.as_deref()).unwrap_or(&blank);
            diff.map(Field::Label, &old.labels, &new.labels);
            diff.map(Field::Annotation, &old.annotations, &new.annotations);
        }
        diff
    }

    fn intent(&self) -> u64 {
        self.fields.as_ref().map_or(0, |fields| {
            hash((&self.role, &self.subjects, self.expires_at(), fields.intent()))
        })
    }

    fn is_allowed(&self, _: &str, grants: &Grants) -> bool {
        grants.allows(&self.role)
    }

    fn parts(&self) -> &[Subject] {
        &self.subjects
    }

    fn is_granted(&self, subject: &Subject, namespace: &str, name: &str, grants: &Grants) -> bool {
        !is_placeholder(subject)
            && is_recorded(subject, self.stored_record(), namespace, name)
            && grants.allows_subject(subject, namespace)
    }

    fn expires_at(&self) -> Option<Timestamp> {
        self.stored_record()?.expires_at
    }

    fn expired_in(&self, answer: &Wanted, name: &str) -> Option<Timestamp> {
        let is_it = |expired: &&WantedBinding| expired.name == name && expired.role == self.role;
        answer.expired.iter().find(is_it)?.expires_at
    }

    fn is_within(&self, boundary: &Boundary, subject: &Subject, namespace: &str, _: &str) -> bool {
        boundary.allows_role(&self.role) && boundary.allows_subject(subject, namespace)
    }

    fn is_kept_by(&self, protected: &Protected, name: &str, subject: &Subject) -> bool {
        let Some(account) = account_of(name) else {
            return protected.keeps_subject(name, &self.role, subject);
        };
        let kept = protected.fields_on(account);
        kept.iter().flat_map(|fields| &fields.roles).any(|role| role.matches(&self.role))
    }

    fn is_still_wanted(&self, subject: &Subject, wanted: &Self) -> bool {
        self.role == wanted.role && wanted.subjects.binary_search(subject).is_ok()
    }

    fn was_made_as(&self, wanted: &Self) -> bool {
        let intent = |binding: &Self| binding.fields.as_ref().map(|fields| fields.intent());
        self.role == wanted.role
            && intent(self) == intent(wanted)
            && self.expires_at() == wanted.expires_at()
            && self.stored_record().map(|record| &record.subjects)
                == wanted.stored_record().map(|record| &record.subjects)
    }

    fn needs_replacing(&self, wanted: &Self) -> bool {
        self.role != wanted.role
    }

    fn updated(&self, wanted: &Self, kept: &[&Subject], is_held: bool) -> Self {
        let mut new_fields = None;
        if let (Some(now), Some(wanted)) = (&self.fields, &wanted.fields) {
            let metadata = WantedAccount {
                labels: wanted.labels.clone(),
                annotations: wanted.annotations.clone(),
                ..WantedAccount::default()
            };
            // It has a record already, so `grant` needs no namespace to make one.
            let granted = fields::grant("", now, &metadata);
            new_fields =
                Some(if is_held { granted } else { fields::withdraw(&granted, &metadata) });
        }
        if let Some(Fields { ownership: Some(record), .. }) = &mut new_fields
            && let Some(wanted) = wanted.stored_record()
        {
            record.expires_at = wanted.expires_at;
            // A subject that is there already keeps its `since`.
            let mut since = record.since.pairs().to_vec();
            for (subject, time) in wanted.since.pairs() {
                if record.subjects.binary_search(subject).is_err() {
                    since.push((subject.clone(), time.clone()));
                }
            }
            record.since = since.into();
        }
        // A binding has one expiry. If that moves later, the subjects that only a problem or a hold
        // keeps go now, or they would outlast their own time.
        let is_prolonged =
            self.expires_at().is_some_and(|old| wanted.expires_at().is_none_or(|new| new > old));
        let kept = if is_prolonged { &[] } else { kept };
        Self::recorded(&self.role, kept.iter().copied().chain(&wanted.subjects), new_fields)
    }

    fn loses_anything_else(&self, after: &Self) -> bool {
        match (&self.fields, &after.fields) {
            (Some(before), Some(after)) => fields::is_any_withdrawn(before, after),
            _ => false,
        }
    }

    fn with_only(&self, subjects: &[&Subject]) -> Self {
        Self::recorded(&self.role, subjects.iter().copied(), self.fields.as_deref().cloned())
    }

    fn conflict(&self, name: &str, wanted: &Self) -> Option<String> {
        let does_the_job = self.role == wanted.role
            && wanted.subjects.iter().all(|subject| self.subjects.binary_search(subject).is_ok());
        let fault = match account_of(name) {
            Some(_) if does_the_job => return None,
            Some(account) => format!(" and does not grant {} to {account}", wanted.role),
            None => String::new(),
        };
        Some(format!(
            "RoleBinding {name} was not created by sakeeper{fault}; delete it to let sakeeper create its own"
        ))
    }
}

fn sorted(mut subjects: Vec<Subject>) -> Vec<Subject> {
    subjects.sort();
    subjects.dedup();
    subjects.shrink_to_fit();
    subjects
}
