//! Why an API call failed, in words that are safe to print.

use super::request_info::ResourcePath;
use sakeeper_engine::model::printable;
use serde_json::Value;
use std::error::Error;
use std::time::Duration;

const QUOTAS: &str = "resourcequotas";
const WITHHELD: &str = "(its message is left out, because it may quote the Secret)";

/// A failed API call. Its text is safe to print.
#[derive(Clone, Debug, thiserror::Error)]
#[error("cannot {verb} {target}: {failure}")]
pub struct ApiError {
    verb: &'static str,
    target: Box<ResourcePath>,
    pub failure: Failure,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum Failure {
    #[error("the API server at {server} is unreachable: {cause}")]
    Unreachable { server: String, cause: String },
    #[error("the API server at {server} was silent for {after:.0?}")]
    Silent { server: String, after: Duration },
    #[error(
        "the API server rejected the credentials; check the kubeconfig or the token, which is sent only over https"
    )]
    Unauthorized,
    #[error("cannot get credentials: {0}")]
    NoCredentials(String),
    #[error("{}{}", .0.message, .0.cause.advice())]
    Forbidden(Denial),
    #[error("the namespace is being deleted")]
    NamespaceTerminating,
    #[error("{0}")]
    NotFound(String),
    #[error("there is no such namespace")]
    NoNamespace,
    #[error("it already exists")]
    AlreadyExists,
    #[error("it was changed by someone else")]
    Conflict,
    #[error("the server no longer has that resourceVersion")]
    Expired,
    #[error(
        "the server has gone back from resourceVersion {from} to {to}, as when etcd is restored"
    )]
    WentBack { from: u64, to: u64 },
    /// Admission answered with a code other than 403. A webhook or a policy chooses that code, so it
    /// says nothing of the server, the credentials or the object.
    #[error("the server answered {code}: {message}")]
    Admission { code: u16, message: String },
    #[error("the server answered {code}: {message}")]
    Status { code: u16, message: String },
    /// All that is wrong with an update is that it changes fields that cannot be changed.
    #[error(
        "{0}; use ifNotPresent if others fill in its fields. Deleting the object has it made again, but \
         loses what it holds, such as a claim's volume"
    )]
    Immutable(String),
    #[error("the answer is unreadable: {0}")]
    Unreadable(String),
    #[error("it cannot be read, so it is left alone")]
    UnreadableObject,
    /// It was not sent, as for a name with a slash.
    #[error("{0}")]
    InvalidRequest(String),
    #[error("this replica no longer holds the Lease")]
    NotLeader,
}

/// What the server said with a 403.
#[derive(Clone, Debug)]
pub struct Denial {
    pub message: String,
    pub cause: DenialCause,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DenialCause {
    /// RBAC lets nobody grant a role that they neither hold nor may `bind`.
    MissingBind,
    MissingVerb,
    Quota,
    AdmissionWebhook,
    Other,
}

impl ApiError {
    pub fn new(verb: &'static str, target: impl ToString, failure: Failure) -> Self {
        let path = ResourcePath { resource: target.to_string(), ..ResourcePath::default() };
        Self::at(verb, path, failure)
    }

    pub(super) fn at(verb: &'static str, path: ResourcePath, failure: Failure) -> Self {
        Self { verb, target: Box::new(path), failure }
    }

    /// Names the object, for a call whose URI does not: a create, or a list by name.
    pub fn about(mut self, name: &str) -> Self {
        self.target.name = Some(name.to_owned());
        self
    }

    /// Whether the same call may succeed soon with nobody stepping in.
    pub fn is_transient(&self) -> bool {
        match &self.failure {
            _ if self.is_invalid() => false,
            Failure::Unauthorized | Failure::Forbidden(_) | Failure::InvalidRequest(_) => false,
            Failure::NotFound(_) | Failure::NoNamespace | Failure::UnreadableObject => false,
            Failure::Admission { code, .. } => matches!(code, 409 | 429 | 500..),
            Failure::Status { code, .. } => *code == 429 || *code >= 500,
            _ => true,
        }
    }

    /// Whether the server itself rejected what was sent.
    pub fn is_invalid(&self) -> bool {
        match &self.failure {
            Failure::Status { code: 400 | 422, .. } | Failure::Immutable(_) => true,
            Failure::Status { code: 500, message } => is_invalid_apply(message),
            _ => false,
        }
    }

    pub fn is_about_an_unknown_field(&self) -> bool {
        matches!(&self.failure, Failure::Status { message, .. } if names_an_unknown_field(message))
    }

    pub fn is_overload(&self) -> bool {
        matches!(self.failure, Failure::Status { code: 429, .. })
    }

    /// Whether it was refused for reasons of that object or its namespace. How long that took says
    /// nothing of the server's load.
    pub fn is_refusal(&self) -> bool {
        matches!(
            self.failure,
            Failure::Admission { .. } | Failure::Forbidden(_) | Failure::UnreadableObject
        )
    }

    pub fn is_not_found(&self) -> bool {
        matches!(self.failure, Failure::NotFound(_) | Failure::NoNamespace)
    }

    pub fn is_namespace_gone(&self) -> bool {
        matches!(self.failure, Failure::NamespaceTerminating | Failure::NoNamespace)
    }

    /// Whether someone else wrote the object first.
    pub fn is_lost_race(&self) -> bool {
        matches!(self.failure, Failure::AlreadyExists | Failure::Conflict)
    }

    /// Turns "not found" into `None`.
    pub fn unless_gone<T>(result: Result<T, impl Into<Self>>) -> Result<Option<T>, Self> {
        match result.map_err(Into::into) {
            Ok(found) => Ok(Some(found)),
            Err(error) if error.is_not_found() => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// For a call that sent a Secret. An admission check or a proxy may quote what it was sent,
    /// so only what the server itself says of rights and quotas is kept.
    pub fn without_quotes(mut self) -> Self {
        match &mut self.failure {
            Failure::Forbidden(denial) if denial.is_servers_own_about_secret() => {}
            Failure::Forbidden(denial) => *denial = withhold(&denial.message).into(),
            Failure::NotFound(message)
            | Failure::Unreadable(message)
            | Failure::Immutable(message)
            | Failure::Admission { message, .. }
            | Failure::Status { message, .. } => *message = withhold(message),
            _ => {}
        }
        self
    }
}

/// Recovers the error that the client's layers made. Any other is kube's own.
impl From<kube::Error> for ApiError {
    fn from(error: kube::Error) -> Self {
        if let Some(ours) = find_cause::<Self>(&error) {
            return ours.clone();
        }
        match error {
            kube::Error::BuildRequest(why) => {
                Self::new("ask for", "an object", Failure::invalid_request(why))
            }
            other => Self::new("read", "an object", Failure::unreadable(other)),
        }
    }
}

/// The error and its causes, outermost first.
pub(super) fn causes<'a>(
    error: &'a (dyn Error + 'static),
) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&error| error.source())
}

pub(super) fn find_cause<E: Error + 'static>(error: &kube::Error) -> Option<&E> {
    causes(error).find_map(|cause| cause.downcast_ref())
}

impl Failure {
    pub(super) fn unreadable(why: impl ToString) -> Self {
        Self::Unreadable(printable(&why.to_string()))
    }

    pub(super) fn invalid_request(why: impl ToString) -> Self {
        Self::InvalidRequest(printable(&why.to_string()))
    }

    /// Reads the error response to a call on `resource`. Its body is a Status unless a proxy sent it.
    pub(super) fn from_status(code: u16, body: &[u8], resource: &str) -> Self {
        let text = String::from_utf8_lossy(body);
        let status: Value = serde_json::from_str(&text).unwrap_or_default();
        let causes = status["details"]["causes"].as_array();
        let caused_by =
            |reason: &str| causes.into_iter().flatten().any(|cause| cause["reason"] == reason);
        let whole_message = status["message"].as_str().unwrap_or(text.trim());
        let message = printable(whole_message);
        // A quota that two writes charge at once answers with a conflict of its own.
        let is_quotas = status["details"]["kind"] == QUOTAS && resource != QUOTAS;
        let is_admissions = is_quotas || is_from_admission(whole_message);
        match code {
            403 if is_admissions => Self::Forbidden(message.into()),
            _ if is_admissions => Self::Admission { code, message },
            401 => Self::Unauthorized,
            403 if caused_by("NamespaceTerminating") => Self::NamespaceTerminating,
            403 => Self::Forbidden(message.into()),
            404 if status["details"]["kind"] == "namespaces" => Self::NoNamespace,
            404 => Self::NotFound(message),
            409 if status["reason"] == "AlreadyExists" => Self::AlreadyExists,
            409 => Self::Conflict,
            410 => Self::Expired,
            422 if causes.is_some_and(|causes| are_all_immutable(causes)) => {
                Self::Immutable(message)
            }
            _ if caused_by("ResourceVersionTooLarge") => Self::Expired,
            _ => Self::Status { code, message },
        }
    }
}

impl<S: Into<String>> From<S> for Denial {
    fn from(message: S) -> Self {
        let message = message.into();
        Self { cause: DenialCause::of(&message), message }
    }
}

// RBAC, quotas and admission all answer with the same codes and reasons, and only their words tell
// them apart. What follows is all the code that reads those words.

/// The server puts these words before whatever a webhook or an admission policy says.
fn is_from_admission(message: &str) -> bool {
    ["admission webhook \"", "failed calling webhook \"", "' denied request: "]
        .iter()
        .any(|words| message.contains(words))
}

/// An apply that does not fit the kind's schema is answered with a 500.
fn is_invalid_apply(message: &str) -> bool {
    message.starts_with("failed to create typed patch object")
}

fn names_an_unknown_field(message: &str) -> bool {
    message.contains("strict decoding error: unknown field")
        || message.contains("field not declared in schema")
}

fn are_all_immutable(causes: &[Value]) -> bool {
    let is_immutable = |cause: &Value| {
        cause["message"].as_str().is_some_and(|text| text.contains(" is immutable"))
    };
    !causes.is_empty() && causes.iter().all(is_immutable)
}

impl DenialCause {
    fn of(message: &str) -> Self {
        // First, because a webhook chooses the rest of its message.
        if message.contains("admission webhook") {
            Self::AdmissionWebhook
        } else if message.contains("is attempting to grant RBAC permissions") {
            Self::MissingBind
        } else if message.contains("forbidden: User \"") && message.contains(" cannot ") {
            Self::MissingVerb
        } else if message.contains("forbidden: exceeded quota") {
            Self::Quota
        } else {
            Self::Other
        }
    }

    fn advice(self) -> &'static str {
        match self {
            Self::MissingBind => "; grant `bind` on that role",
            Self::MissingVerb => "; grant that verb on that resource",
            Self::Quota => "; raise the quota, or delete what is not needed",
            Self::AdmissionWebhook | Self::Other => "",
        }
    }
}

impl Denial {
    /// An admission policy's message starts the same way, but goes on with "denied".
    fn is_servers_own_about_secret(&self) -> bool {
        !matches!(self.cause, DenialCause::AdmissionWebhook | DenialCause::Other)
            && self.message.starts_with("secrets ")
            && !self.message.contains(" denied ")
    }
}

/// Keeps only the name of the admission webhook or policy that denied the call.
fn withhold(message: &str) -> String {
    match message.split_once(" denied ") {
        Some((who, _)) if who.starts_with("admission webhook ") || who.starts_with("secrets ") => {
            format!("{who} denied it {WITHHELD}")
        }
        _ => WITHHELD.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn a_code_that_admission_chose_is_only_a_refusal() {
        for (message, kind) in [
            (r#"admission webhook "w" denied the request without explanation"#, "namespaces"),
            (r#"Internal error occurred: failed calling webhook "w": EOF"#, ""),
            ("ValidatingAdmissionPolicy 'p' with binding 'b' denied request: no", ""),
            (r#"Operation cannot be fulfilled on resourcequotas "q""#, "resourcequotas"),
        ] {
            let details = json!({"kind": kind, "causes": [{"reason": "NamespaceTerminating"}]});
            let body = json!({"message": message, "details": details}).to_string();
            for code in [401, 403, 404, 409, 410, 429, 500] {
                let failure = Failure::from_status(code, body.as_bytes(), "secrets");
                let error = ApiError::new("create", "x", failure);
                assert!(error.is_refusal(), "{code}: {message}");
            }
        }
    }
}
