//! The variables that a rule has, and how they fill in its `{{ }}`.
//!
//! As in Kyverno, a variable that cannot be computed is an error only where it is used. For
//! example, a `context` entry that reads a missing label does no harm until `{{ }}` names it.

use crate::expression::{self, error_in};
use crate::json::{into_jmespath, into_text};
use crate::kind::Kind;
use crate::manifest::ManifestReader;
use crate::object::Object;
use crate::pattern::{ANY, PatternTrigger};
use crate::reads::{DELETION, Reads};
use crate::template::{self, Part};
use jmespath::Rcvar;
use sakeeper_guest::v2::Kept;
use serde_json::{Map, Value, json};
use std::collections::BTreeMap;

#[derive(Clone, Default)]
pub struct Variables {
    trigger_kind: Kind,
    values: BTreeMap<String, Rcvar>,
    /// Why each of the other variables has no value.
    errors: BTreeMap<String, String>,
    /// Set when a [pattern](crate::pattern) is rendered.
    pattern_trigger: Option<PatternTrigger>,
    /// What is rendered in place of an expression that fails. `None`: rendering fails.
    placeholder: Option<&'static str>,
}

impl Variables {
    /// The variables of a request to create `trigger`.
    pub fn for_trigger(trigger: &Object, namespace: &str) -> Self {
        let request = json!({
            "operation": "CREATE",
            "name": trigger.name,
            "namespace": namespace,
            "object": trigger.to_json(namespace),
        });
        let mut variables = Self { trigger_kind: trigger.kind, ..Self::default() };
        variables.set("request", request);
        variables
    }

    /// Variables that render a [pattern](crate::pattern).
    pub fn for_pattern(trigger_kind: Kind, namespace: &str) -> Self {
        let trigger = PatternTrigger { kind: trigger_kind, namespace: namespace.to_owned() };
        let mut variables = Self {
            trigger_kind,
            pattern_trigger: Some(trigger),
            placeholder: Some(ANY),
            ..Self::default()
        };
        variables.set_unknown("request");
        variables
    }

    /// A copy that renders past an expression that fails, to find what can be computed without it.
    pub fn ignoring_errors(&self) -> Self {
        Self { placeholder: Some(Kept::UNKNOWN), ..self.clone() }
    }

    pub fn is_for_pattern(&self) -> bool {
        self.pattern_trigger.is_some()
    }

    /// The reader for what these variables render.
    pub fn manifest_reader(&self) -> ManifestReader {
        ManifestReader { is_pattern: self.is_for_pattern() }
    }

    pub fn set(&mut self, name: &str, value: Value) {
        match into_jmespath(value) {
            Ok(value) => {
                self.errors.remove(name);
                self.values.insert(name.to_owned(), value);
            }
            Err(why) => self.set_error(name, why),
        }
    }

    /// Makes each expression that uses the variable fail with this message.
    pub fn set_error(&mut self, name: &str, why: String) {
        self.values.remove(name);
        self.errors.insert(name.to_owned(), why);
    }

    /// For a pattern, which shows `*` and so needs no message.
    pub fn set_unknown(&mut self, name: &str) {
        self.set_error(name, String::new());
    }

    /// Fills in each `{{ }}` in a value, also in the keys of its maps.
    pub fn render(&self, value: &Value) -> Result<Value, String> {
        self.render_value(value, self.placeholder)
    }

    /// Like [`Self::render`], but an expression that fails is always an error.
    pub fn render_strictly(&self, value: &Value) -> Result<Value, String> {
        self.render_value(value, None)
    }

    fn render_value(&self, value: &Value, placeholder: Option<&str>) -> Result<Value, String> {
        match value {
            Value::String(text) => self.render_text(text, placeholder),
            Value::Array(items) => {
                items.iter().map(|item| self.render_value(item, placeholder)).collect()
            }
            Value::Object(map) => {
                let mut rendered = Map::new();
                for (key, item) in map {
                    let key = self.render_text(key, placeholder)?;
                    let item = self.render_value(item, placeholder)?;
                    rendered.insert(into_text(key), item);
                }
                Ok(Value::Object(rendered))
            }
            other => Ok(other.clone()),
        }
    }

    fn render_text(&self, text: &str, placeholder: Option<&str>) -> Result<Value, String> {
        let parts = template::parse(text)?;
        // A text that is one variable and nothing else keeps that variable's type.
        if let [Part::Variable(expression)] = parts[..] {
            return match (self.evaluate(expression), placeholder) {
                (Err(_), Some(placeholder)) => Ok(Value::from(placeholder)),
                // What was computed from the stand-in for a namespace may come to nothing.
                (Ok(Value::Null), Some(ANY)) => Ok(Value::from(ANY)),
                (result, _) => result,
            };
        }
        let mut rendered = String::new();
        for part in parts {
            match part {
                Part::Text(text) => rendered.push_str(&template::unescape_references(text)),
                Part::Variable(expression) => match (self.evaluate_text(expression), placeholder) {
                    (Ok(text), _) => rendered.push_str(&text),
                    (Err(_), Some(placeholder)) => rendered.push_str(placeholder),
                    (Err(why), None) => return Err(why),
                },
            }
        }
        Ok(Value::String(rendered))
    }

    /// For a variable within other text, where null is an error.
    fn evaluate_text(&self, expression: &str) -> Result<String, String> {
        match self.evaluate(expression)? {
            Value::Null => Err(format!("{{{{ {expression} }}}} is null")),
            value => Ok(into_text(value)),
        }
    }

    /// The value of an expression, which is given without its braces.
    pub fn evaluate(&self, written: &str) -> Result<Value, String> {
        if let Some(trigger) = &self.pattern_trigger
            && trigger.gives_namespace(written)
        {
            return Ok(json!(trigger.namespace));
        }
        let filled = self.fill_nested(written)?;
        let ast = expression::parse(&filled).map_err(|why| error_in(written, why))?;
        self.check_variables_have_values(&filled)?;
        let all = Rcvar::new(jmespath::Variable::Object(self.values.clone()));
        search(&all, &ast, written)
    }

    /// Applies an expression to `data`. Only its nested `{{ }}` see the variables.
    pub fn evaluate_on(&self, written: &str, data: &Rcvar) -> Result<Value, String> {
        let filled = self.fill_nested(written)?;
        let ast = expression::parse(&filled).map_err(|why| error_in(written, why))?;
        search(data, &ast, written)
    }

    /// Text from a tenant must stay text, where Kyverno would let it change the expression.
    fn fill_nested(&self, expression: &str) -> Result<String, String> {
        template::fill_nested(expression, |nested, is_quoted| {
            let text = into_text(self.evaluate(nested)?);
            if !text.chars().all(|character| is_safe_to_insert(character, is_quoted)) {
                return Err(format!(
                    "{{{{ {nested} }}}} has a character that would change the expression around it"
                ));
            }
            Ok(text)
        })
    }

    /// If the expression uses a variable that has no value, fails with that variable's error.
    fn check_variables_have_values(&self, expression: &str) -> Result<(), String> {
        if self.errors.is_empty() {
            return Ok(());
        }
        let mut reads = Reads { trigger_kind: self.trigger_kind, ..Reads::default() };
        for name in self.values.keys().chain(self.errors.keys()) {
            if name != "request" {
                reads.variable_names.push(name.clone());
            }
        }
        reads.add_expression(expression)?;
        for prefix in &reads.path_prefixes {
            let name = if prefix == DELETION {
                "request"
            } else {
                prefix.split('.').next().unwrap_or(prefix)
            };
            if let Some(why) = self.errors.get(name) {
                return Err(why.clone());
            }
        }
        Ok(())
    }
}

/// `written` is the expression as the rule has it, for the message.
fn search(data: &Rcvar, ast: &jmespath::ast::Ast, written: &str) -> Result<Value, String> {
    let found = expression::evaluate(data, ast).map_err(|why| error_in(written, why))?;
    serde_json::to_value(&*found).map_err(|why| error_in(written, why))
}

/// Between quotes, all is safe that cannot end them. Elsewhere only the characters of a name are.
fn is_safe_to_insert(character: char, is_quoted: bool) -> bool {
    if is_quoted {
        !matches!(character, '\'' | '"' | '`' | '\\')
    } else {
        character.is_ascii_alphanumeric() || character == '_'
    }
}
