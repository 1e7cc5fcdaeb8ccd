//! A `template` of a GeneratingPolicy: YAML documents, in whose values `(( ))` holds CEL.
//!
//! A value that is one placeholder and nothing else takes the expression's type, so
//! `labels: (( variables.labels ))` is a map. A backslash makes text of the parentheses: `\((`.

use super::library::Applied;
use super::program::Field;
use crate::json::{self, into_text};
use crate::template::Part;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::BTreeMap;

#[derive(Serialize, Deserialize)]
pub struct YamlTemplate {
    /// The list of documents, as JSON.
    documents: String,
    /// The placeholders by their text. `None`: the documents are taken as they are.
    placeholders: Option<BTreeMap<String, Field>>,
}

/// Gives the value of a placeholder.
type Evaluate<'f, 'a> = &'f mut dyn FnMut(&'a Field) -> Result<Value, String>;

impl YamlTemplate {
    /// `path` is where the template is in its policy.
    pub fn parse(yaml: &str, has_placeholders: bool, path: &str) -> Result<Self, String> {
        let in_template = |why| format!("{path}: {why}");
        let mut documents = json::from_yaml(yaml).map_err(in_template)?;
        documents.retain(|document| !document.is_null());
        if documents.is_empty() {
            return Err(in_template("it has no document".to_owned()));
        }
        let documents = Value::Array(documents);
        let mut placeholders = None;
        if has_placeholders {
            collect(&documents, path, placeholders.insert(BTreeMap::new())).map_err(in_template)?;
        }
        Ok(Self { documents: documents.to_string(), placeholders })
    }

    pub fn fields(&self) -> impl Iterator<Item = &Field> {
        self.placeholders.iter().flat_map(BTreeMap::values)
    }

    /// Each document goes to the namespace in its own metadata.
    pub fn render<'a>(&'a self, evaluate: Evaluate<'_, 'a>) -> Result<Vec<Applied>, String> {
        let documents: Vec<Value> =
            serde_json::from_str(&self.documents).map_err(|error| error.to_string())?;
        let mut applied = Vec::new();
        for mut object in documents {
            if let Some(placeholders) = &self.placeholders {
                fill(&mut object, placeholders, evaluate)?;
            }
            applied.push(Applied { namespace: object["metadata"]["namespace"].clone(), object });
        }
        Ok(applied)
    }
}

fn collect(value: &Value, path: &str, found: &mut BTreeMap<String, Field>) -> Result<(), String> {
    match value {
        Value::String(text) => {
            for part in split(text)? {
                if let Part::Variable(source) = part {
                    let title = format!("{path}: (( {source} ))");
                    found.insert(source.to_owned(), Field::parse(title, source));
                }
            }
        }
        Value::Array(items) => {
            for item in items {
                collect(item, path, found)?;
            }
        }
        Value::Object(map) => {
            for (key, item) in map {
                if key.contains("((") {
                    return Err(format!("the key {key:?} cannot have a placeholder"));
                }
                collect(item, path, found)?;
            }
        }
        _ => {}
    }
    Ok(())
}

fn fill<'a>(
    value: &mut Value,
    placeholders: &'a BTreeMap<String, Field>,
    evaluate: Evaluate<'_, 'a>,
) -> Result<(), String> {
    match value {
        Value::String(text) => *value = fill_text(text, placeholders, evaluate)?,
        Value::Array(items) => {
            for item in items {
                fill(item, placeholders, evaluate)?;
            }
        }
        Value::Object(map) => {
            for item in map.values_mut() {
                fill(item, placeholders, evaluate)?;
            }
        }
        _ => {}
    }
    Ok(())
}

fn fill_text<'a>(
    text: &str,
    placeholders: &'a BTreeMap<String, Field>,
    evaluate: Evaluate<'_, 'a>,
) -> Result<Value, String> {
    let parts = split(text)?;
    let mut filled = String::new();
    for part in &parts {
        match part {
            Part::Text(text) => filled.push_str(text),
            Part::Variable(source) => {
                let field = placeholders.get(*source).ok_or("a placeholder was not parsed")?;
                match evaluate(field)? {
                    whole if parts.len() == 1 => return Ok(whole),
                    Value::Null | Value::Array(_) | Value::Object(_) => {
                        let title = &field.title;
                        return Err(format!("{title}: within text it must give text or a number"));
                    }
                    scalar => filled.push_str(&into_text(scalar)),
                }
            }
        }
    }
    Ok(Value::String(filled))
}

fn split(mut text: &str) -> Result<Vec<Part<'_>>, String> {
    let mut parts = Vec::new();
    while let Some((before, rest)) = text.split_once("((") {
        if let Some(before) = before.strip_suffix('\\') {
            parts.extend([Part::Text(before), Part::Text("((")]);
            text = rest;
            continue;
        }
        let (source, closing) = rest.split_at(expression_length(rest));
        let Some(after) = closing.strip_prefix("))") else {
            return Err(format!("{text:?} has no closing ))"));
        };
        parts.extend([Part::Text(before), Part::Variable(source.trim())]);
        text = after;
    }
    parts.push(Part::Text(text));
    parts.retain(|part| *part != Part::Text(""));
    Ok(parts)
}

/// The bytes before the first `)` that is in no string and closes no `(` of the expression.
fn expression_length(text: &str) -> usize {
    let mut depth = 0;
    let mut open_quote = None;
    let mut characters = text.char_indices();
    while let Some((position, character)) = characters.next() {
        match (open_quote, character) {
            (Some(_), '\\') => drop(characters.next()),
            (Some(quote), _) if quote == character => open_quote = None,
            (None, '\'' | '"') => open_quote = Some(character),
            (None, '(') => depth += 1,
            (None, ')') if depth == 0 => return position,
            (None, ')') => depth -= 1,
            _ => {}
        }
    }
    text.len()
}
