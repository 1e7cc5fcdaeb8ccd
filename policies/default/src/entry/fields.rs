//! Reads the fields that several kinds of entries have.

use crate::error::{FieldError, FieldResult};
use crate::expression::Text;
use crate::reader::FieldReader;
use sakeeper_guest::{StringMap, names};
use std::collections::BTreeMap;

/// Kubernetes allows 256 KiB, and sakeeper's record repeats them.
const MAX_ANNOTATION_BYTES: usize = 128 << 10;

/// Labels or annotations as the settings have them.
pub type TextMap = BTreeMap<String, Text>;

/// The check for a field that may hold any text.
pub fn accept_any(_: &str) -> Result<(), String> {
    Ok(())
}

pub fn read_labels<'a>(labels: &'a TextMap, reader: FieldReader<'_, 'a>) -> FieldResult<StringMap> {
    let mut rendered = StringMap::new();
    for (key, text) in labels {
        reader.validate("labels", |_| names::check_label_key(key))?;
        let value = reader.text(format_args!("labels.{key}"), text, names::check_label_value)?;
        rendered.insert(key.clone(), value);
    }
    Ok(rendered)
}

pub fn read_annotations<'a>(
    annotations: &'a TextMap,
    reader: FieldReader<'_, 'a>,
) -> FieldResult<StringMap> {
    let mut rendered = StringMap::new();
    let mut computed_bytes = 0;
    for (key, text) in annotations {
        reader.validate("annotations", |_| names::check_annotation_key(key))?;
        let value = reader.text(format_args!("annotations.{key}"), text, accept_any)?;
        if !text.is_literal() {
            computed_bytes += value.len();
        }
        // The host would refuse the whole object, with what other entries want of it.
        if computed_bytes > MAX_ANNOTATION_BYTES {
            let message =
                format!("with {key} its annotations pass 128 KiB, the most that sakeeper can set");
            return Err(FieldError::new("annotations", message));
        }
        rendered.insert(key.clone(), value);
    }
    Ok(rendered)
}
