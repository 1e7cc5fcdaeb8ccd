use super::StringMap;
use derive_more::Display;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::str::FromStr;

/// A policy's answer for one namespace, after the host's checks.
#[derive(Clone, Debug, PartialEq)]
pub enum Decision {
    OutOfScope {
        reason: String,
    },
    InScope {
        /// Sorted by name, each name once.
        accounts: Vec<WantedAccount>,
        problems: Vec<String>,
    },
}

impl Decision {
    pub fn in_scope(&self) -> bool {
        matches!(self, Self::InScope { .. })
    }

    pub fn accounts(&self) -> &[WantedAccount] {
        match self {
            Self::OutOfScope { .. } => &[],
            Self::InScope { accounts, .. } => accounts,
        }
    }

    pub fn problems(&self) -> &[String] {
        match self {
            Self::OutOfScope { .. } => &[],
            Self::InScope { problems, .. } => problems,
        }
    }

    pub fn account(&self, name: &str) -> Option<&WantedAccount> {
        let accounts = self.accounts();
        accounts.get(accounts.binary_search_by(|account| account.name.as_str().cmp(name)).ok()?)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct WantedAccount {
    pub name: String,
    /// False: amend it only if it is there.
    pub create: bool,
    pub labels: StringMap,
    pub annotations: StringMap,
    pub pull_secrets: Vec<String>,
    pub automount: Option<bool>,
    pub roles: Vec<Role>,
    pub reason: String,
}

/// An account that someone else created, as it would be without our changes.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ExistingAccount {
    pub name: String,
    #[serde(default)]
    pub labels: StringMap,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema, Display)]
#[display("{}/{}", self.kind(), self.name())]
#[serde(rename_all = "camelCase")]
pub enum Role {
    ClusterRole(String),
    Role(String),
}

impl Role {
    pub fn kind(&self) -> &'static str {
        match self {
            Self::ClusterRole(_) => "ClusterRole",
            Self::Role(_) => "Role",
        }
    }

    pub fn name(&self) -> &str {
        let (Self::ClusterRole(name) | Self::Role(name)) = self;
        name
    }

    /// RBAC names may be anything that fits in a URL's path segment.
    pub fn has_valid_name(&self) -> bool {
        let name = self.name();
        (1..=253).contains(&name.len())
            && !matches!(name, "." | "..")
            && !name.contains(|c: char| c == '/' || c == '%' || c.is_control())
    }
}

impl FromStr for Role {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let role = text.split_once('/').and_then(|(kind, name)| {
            match kind.to_ascii_lowercase().as_str() {
                "clusterrole" => Some(Self::ClusterRole(name.to_owned())),
                "role" => Some(Self::Role(name.to_owned())),
                _ => None,
            }
        });
        role.filter(Self::has_valid_name).ok_or("write ClusterRole/NAME or Role/NAME")
    }
}
