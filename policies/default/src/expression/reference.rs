//! A `${…}` that is only a name or a quoted key, such as `${namespace.labels['team']}`.
//!
//! Most are of this kind, so they are read without CEL, which takes less fuel.

use super::variables::{
    ACCOUNT, NAMESPACE, NAMESPACE_ANNOTATIONS, NAMESPACE_LABELS, ObjectMeta, Variables,
};
use sakeeper_cel::{EvalError, EvalResult, missing_key_error};
use serde::{Deserialize, Serialize};
use std::fmt;

#[derive(Serialize, Deserialize)]
pub enum Reference {
    NamespaceName,
    AccountName,
    Label(String),
    Annotation(String),
}

impl Reference {
    pub fn from_path(path: &[&str]) -> Option<Self> {
        match *path {
            [NAMESPACE, "name"] => Some(Self::NamespaceName),
            [ACCOUNT, "name"] => Some(Self::AccountName),
            [NAMESPACE, "labels", key] => Some(Self::Label(key.to_owned())),
            [NAMESPACE, "annotations", key] => Some(Self::Annotation(key.to_owned())),
            _ => None,
        }
    }

    pub fn path(&self) -> Vec<&str> {
        match self {
            Self::NamespaceName => vec![NAMESPACE, "name"],
            Self::AccountName => vec![ACCOUNT, "name"],
            Self::Label(key) => vec![NAMESPACE, "labels", key],
            Self::Annotation(key) => vec![NAMESPACE, "annotations", key],
        }
    }

    pub fn read<'a>(&self, variables: &Variables<'a>) -> EvalResult<&'a str> {
        let namespace = variables.namespace;
        let (map, origin, key) = match self {
            Self::NamespaceName => return Ok(namespace.name),
            Self::AccountName => {
                return Ok(variables.account.unwrap_or(ObjectMeta::named("")).name);
            }
            Self::Label(key) => (namespace.labels, NAMESPACE_LABELS, key),
            Self::Annotation(key) => (namespace.annotations, NAMESPACE_ANNOTATIONS, key),
        };
        match map.get(key) {
            Some(value) => Ok(value),
            None => Err(missing_key_error(variables, origin, key)),
        }
    }

    pub fn empty_error(&self) -> EvalError {
        match self {
            Self::Label(key) => format!("the namespace's label {key:?} is empty").into(),
            Self::Annotation(key) => format!("the namespace's annotation {key:?} is empty").into(),
            _ => format!("${{{self}}} is empty").into(),
        }
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::NamespaceName => f.write_str("namespace.name"),
            Self::AccountName => f.write_str("account.name"),
            Self::Label(key) => write!(f, "namespace.labels['{key}']"),
            Self::Annotation(key) => write!(f, "namespace.annotations['{key}']"),
        }
    }
}
