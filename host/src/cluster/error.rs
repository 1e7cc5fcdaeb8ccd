use crate::model::printable;
use serde_json::Value;
use std::time::Duration;

/// A failed API call. Its text is safe to print.
#[derive(Clone, Debug, thiserror::Error)]
#[error("cannot {verb} {target}: {failure}")]
pub struct ApiError {
    verb: &'static str,
    target: String,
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
    #[error("{message}{advice}", message = .0, advice = advice(.0))]
    Forbidden(String),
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
    #[error("the server answered {code}: {message}")]
    Status { code: u16, message: String },
    #[error("the answer is unreadable: {0}")]
    Unreadable(String),
    #[error("this replica no longer holds the Lease")]
    NotLeader,
}

impl ApiError {
    pub fn new(verb: &'static str, target: impl ToString, failure: Failure) -> Self {
        Self { verb, target: target.to_string(), failure }
    }

    /// Whether the same call may succeed soon with nobody stepping in.
    pub fn is_transient(&self) -> bool {
        match &self.failure {
            Failure::Unauthorized | Failure::Forbidden(_) => false,
            _ if self.is_not_found() => false,
            Failure::Status { code, .. } => *code == 429 || *code >= 500,
            _ => true,
        }
    }

    /// A 429 that a namespace's own admission webhook chose says nothing of the server.
    pub fn is_overload(&self) -> bool {
        matches!(&self.failure, Failure::Status { code: 429, message } if !message.contains("admission webhook"))
    }

    pub fn is_not_found(&self) -> bool {
        matches!(self.failure, Failure::NotFound(_) | Failure::NoNamespace)
    }

    pub fn is_namespace_gone(&self) -> bool {
        matches!(self.failure, Failure::NamespaceTerminating | Failure::NoNamespace)
    }

    /// Turns "not found" into `None`.
    pub fn unless_gone<T>(result: Result<T, impl Into<Self>>) -> Result<Option<T>, Self> {
        let result = result.map(Some).map_err(Into::into);
        result.or_else(|error| if error.is_not_found() { Ok(None) } else { Err(error) })
    }

    /// For a call that sent a Secret. An admission check or a proxy may quote what it was sent,
    /// so only what the server itself says of rights and quotas is kept.
    pub fn without_quotes(mut self) -> Self {
        const WITHHELD: &str = "(its message is left out, because it may quote the Secret)";
        if let Failure::Forbidden(message)
        | Failure::NotFound(message)
        | Failure::Unreadable(message)
        | Failure::Status { message, .. } = &mut self.failure
        {
            match message.split_once(" denied ") {
                Some((who, _))
                    if ["admission webhook ", "secrets "].iter().any(|it| who.starts_with(it)) =>
                {
                    *message = format!("{who} denied it {WITHHELD}")
                }
                None if message.starts_with("secrets ") && !advice(message).is_empty() => {}
                _ => WITHHELD.clone_into(message),
            }
        }
        self
    }

    /// Whether someone else wrote the object first.
    pub fn is_lost_race(&self) -> bool {
        matches!(self.failure, Failure::AlreadyExists | Failure::Conflict)
    }
}

impl Failure {
    /// Reads an error response, whose body is a Status unless a proxy sent it.
    pub(super) fn from_status(code: u16, body: &[u8]) -> Self {
        let status: Value = serde_json::from_slice(body).unwrap_or_default();
        let causes = status["details"]["causes"].as_array();
        let caused_by = |reason: &str| causes.into_iter().flatten().any(|c| c["reason"] == reason);
        let text = String::from_utf8_lossy(body);
        let message = printable(status["message"].as_str().unwrap_or(text.trim()));
        match code {
            401 => Self::Unauthorized,
            403 if caused_by("NamespaceTerminating") => Self::NamespaceTerminating,
            403 => Self::Forbidden(message),
            404 if status["details"]["kind"] == "namespaces" => Self::NoNamespace,
            404 => Self::NotFound(message),
            409 if status["reason"] == "AlreadyExists" => Self::AlreadyExists,
            409 => Self::Conflict,
            410 => Self::Expired,
            _ if caused_by("ResourceVersionTooLarge") => Self::Expired,
            _ => Self::Status { code, message },
        }
    }
}

/// RBAC, quotas and admission policies all answer 403, and only their words tell them apart.
fn advice(message: &str) -> &'static str {
    if message.contains("is attempting to grant RBAC permissions") {
        "; grant `bind` on that role"
    } else if message.contains("forbidden: User \"") && message.contains(" cannot ") {
        "; grant that verb on that resource"
    } else if message.contains("forbidden: exceeded quota") {
        "; raise the quota, or delete what is not needed"
    } else {
        ""
    }
}
