//! An expression as the settings hold it: its source, and the tree that was parsed from it.

use crate::error::{EvalResult, Position};
use crate::fuel::Fuel;
use crate::pattern::{self, PatternVariables};
use crate::reads::{self, Read};
use crate::tree::{Node, Op};
use crate::types::{Declaration, Type};
use crate::value::Value;
use crate::variables::Variables;
use crate::{check, evaluate, syntax};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use std::ops::Range;

/// A CEL expression.
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(with = "String"))]
pub struct Expression {
    root: Node,
    source: String,
}

impl Expression {
    /// A syntax error is reported by [`Self::check`].
    pub fn parse(source: &str) -> Self {
        Self::parse_within(source, 0..source.len())
    }

    /// Parses a part of a field's text, such as the inside of a `${…}`. Positions count from the
    /// start of the field.
    pub fn parse_within(field_text: &str, range: Range<usize>) -> Self {
        let source = field_text[range.clone()].to_owned();
        Self { root: syntax::parse(field_text, range), source }
    }

    pub fn source(&self) -> &str {
        &self.source
    }

    /// Where to report an error about the result.
    pub fn position(&self) -> Position {
        self.root.position
    }

    /// Refuses what Kubernetes refuses and what could never work, and gives the result's type.
    /// Call it before the expression is stored or evaluated.
    pub fn check(&self, variables: &[Declaration]) -> EvalResult<Type> {
        check::check(&self.root, variables)
    }

    /// Like [`Self::check`], for a policy that builds manifests: a list or a map may mix
    /// types, `Object{…}` is a map, and a value may be compared with `null`. A function's
    /// declaration gives the type of its result.
    pub fn check_as_manifest(&self, variables: &[Declaration]) -> EvalResult<Type> {
        check::check_as_manifest(&self.root, variables)
    }

    /// The result fits one of these. In them, `*` stands for what is not known.
    pub fn patterns(
        &self,
        variables: &mut dyn PatternVariables,
    ) -> EvalResult<Vec<serde_json::Value>> {
        pattern::patterns(&self.root, variables)
    }

    pub fn reads(&self) -> Vec<Read<'_>> {
        let mut reads = Vec::new();
        reads::collect(&self.root, &mut reads);
        reads
    }

    pub fn reads_variable(&self, variable: &str) -> bool {
        reads::reads_variable(&self.root, variable)
    }

    /// The variable and its keys, if the expression is nothing but those.
    pub fn as_path(&self) -> Option<Vec<&str>> {
        let Op::Path(_) = self.root.op else { return None };
        Some(self.reads().pop()?.path)
    }

    pub fn evaluate<'a>(
        &'a self,
        variables: &dyn Variables<'a>,
        fuel: &Fuel,
    ) -> EvalResult<Value<'a>> {
        evaluate::evaluate(&self.root, variables, Vec::new(), fuel)
    }
}

// A binary format holds the tree beside the source, so that no evaluation parses anything.
impl Serialize for Expression {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            self.source.serialize(serializer)
        } else {
            (&self.root, &self.source).serialize(serializer)
        }
    }
}

impl<'de> Deserialize<'de> for Expression {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            Ok(Self::parse(&String::deserialize(deserializer)?))
        } else {
            let (root, source) = Deserialize::deserialize(deserializer)?;
            Ok(Self { root, source })
        }
    }
}
