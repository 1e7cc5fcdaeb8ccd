//! An expression as the settings hold it: its source, and the tree that was parsed from it.

use super::parse::parse;
use super::tree::Node;
use serde::{Deserialize, Deserializer, Serialize};

/// A CEL expression.
#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(with = "String"))]
pub struct Expression {
    pub root: Node,
    pub source: String,
}

// A binary format holds the tree beside the source, so that no evaluation parses anything.
impl<'de> Deserialize<'de> for Expression {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            let source = String::deserialize(deserializer)?;
            let root = parse(&source, 0..source.len());
            Ok(Self { root, source })
        } else {
            let (root, source) = Deserialize::deserialize(deserializer)?;
            Ok(Self { root, source })
        }
    }
}
