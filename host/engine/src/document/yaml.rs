//! The one place where YAML and JSON text is read.
//!
//! A file's size says little about its cost: `{k: v}` is 6 bytes as text and 700 once it is read,
//! and a policy's settings are copied several times. So values, maps and text are limited too.

use super::advice;
use super::booleans::{self, AmbiguousWord, UnquotedWords};
use crate::model::Size;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;
use serde_saphyr::granit_parser::{Event, Parser};

pub use super::encoding::decode;

/// Keys, scalars, lists and maps, with aliases written out. The parser stops at this many.
const MOST_VALUES: usize = 200_000;
const MOST_MAPS: usize = 35_000;
const MOST_TEXT: Size = Size(4 << 20);
const MOST_OBJECTS: usize = 1000;
/// How many values aliases may add to a file.
const ALIASED_VALUES: usize = 100_000;
/// Enough for one object with as many labels as etcd takes.
const MOST_EXPORTED_VALUES: usize = 400_000;
/// What each object in an export adds to that.
const VALUES_PER_EXPORTED_OBJECT: usize = 1000;
/// Limits on what is inside `<<` merges, and inside keys that are themselves lists or maps.
const BUFFERED_VALUES: usize = 50_000;
const BUFFERED_LEVELS: usize = 2;

const TOO_LARGE: &str = "it is too large or too deeply nested";

/// What the parser may read from one file.
#[derive(Clone, Copy)]
struct Budget {
    values: usize,
    text: Size,
}

const WRITTEN_BY_HAND: Budget = Budget { values: MOST_VALUES, text: MOST_TEXT };

#[derive(Default)]
pub(super) struct Parsed {
    pub documents: Vec<Value>,
    pub ambiguous_words: Vec<AmbiguousWord>,
}

/// Which unquoted words are booleans.
#[derive(PartialEq)]
enum Version {
    Yaml1_1,
    Yaml1_2,
}

/// The non-empty documents in a file that a person writes.
pub fn documents(bytes: &[u8]) -> Result<Vec<Value>, String> {
    let documents = parse(&decode(bytes)?, WRITTEN_BY_HAND)?.documents;
    check_maps(documents.iter().map(count_maps).sum())?;
    Ok(documents)
}

/// The warnings about such a file. One that cannot be read has none.
pub fn ambiguous_words(bytes: &[u8]) -> Vec<AmbiguousWord> {
    let text = decode(bytes).unwrap_or_default();
    match scan(&text, WRITTEN_BY_HAND) {
        Ok(words) if !words.is_empty() => {
            parse(&text, WRITTEN_BY_HAND).unwrap_or_default().ambiguous_words
        }
        _ => Vec::new(),
    }
}

/// The documents, with the items of each `List` in its place.
pub fn objects(bytes: &[u8]) -> Result<Vec<Value>, String> {
    let mut all = Vec::new();
    for mut document in documents(bytes)? {
        if document["kind"] == "List"
            && let Some(Value::Array(items)) = document.get_mut("items")
        {
            all.append(items);
        } else {
            all.push(document);
        }
    }
    if all.len() > MOST_OBJECTS {
        return Err(format!("it has more than {MOST_OBJECTS} objects; split it"));
    }
    Ok(all)
}

/// The documents in what `kubectl get` prints, which may be as large as its objects are many.
pub(super) fn exported_documents(bytes: &[u8]) -> Result<Parsed, String> {
    let text = decode(bytes)?;
    // Every object has this key, so the count is never too low.
    let objects = text.matches("metadata").count();
    let budget = Budget {
        values: MOST_EXPORTED_VALUES + objects * VALUES_PER_EXPORTED_OBJECT,
        text: Size(MOST_TEXT.0 + 2 * text.len()),
    };
    parse(&text, budget)
}

fn parse(text: &str, budget: Budget) -> Result<Parsed, String> {
    let words = scan(text, budget)?;
    let mut documents = match parse_yaml(text, budget, Version::Yaml1_2) {
        Ok(documents) => documents,
        Err(error) => {
            let why = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
            if let Some(limit) = exceeded_limit(&error, budget) {
                return Err(format!(
                    "{TOO_LARGE}: {limit}; use fewer aliases, or split it ({why})"
                ));
            }
            parse_json_sequence(text, budget)?
                .ok_or_else(|| format!("not valid YAML or JSON: {why}"))?
        }
    };
    let mut ambiguous_words = Vec::new();
    if !words.is_empty()
        && let Ok(yaml_1_1) = parse_yaml(text, budget, Version::Yaml1_1)
    {
        ambiguous_words = booleans::resolve(&mut documents, &yaml_1_1, &words);
    }
    documents.retain(|document| !document.is_null());
    Ok(Parsed { documents, ambiguous_words })
}

fn parse_yaml(
    text: &str,
    budget: Budget,
    version: Version,
) -> Result<Vec<Value>, serde_saphyr::Error> {
    let options = serde_saphyr::options! {
        strict_booleans: version == Version::Yaml1_2,
        // `007` stays the text that was typed.
        leading_zero_numbers_as_strings: true,
        with_snippet: false,
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: ALIASED_VALUES },
        budget: serde_saphyr::budget! {
            max_documents: usize::MAX,
            max_events: usize::MAX,
            max_nodes: budget.values,
            max_total_scalar_bytes: budget.text.0,
            max_recorded_anchor_events: MOST_VALUES,
            max_recorded_anchor_bytes: budget.text.0,
            enforce_alias_anchor_ratio: false,
        },
    };
    serde_saphyr::from_str_multiple_with_options(text, options)
}

/// A list or a map that has begun and not yet ended.
struct OpenCollection {
    next: Position,
    /// How many merges and keys it is inside.
    buffered_levels: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Position {
    Item,
    Key,
    Value,
    MergedValue,
}

/// Notes the unquoted words, and checks what the parser would buffer.
///
/// The parser copies a key or a merged value whole before it reads it, again at each level, and
/// outside its budget. So `{<<: {<<: {<<: ...}}}` could take any amount of memory.
fn scan(text: &str, budget: Budget) -> Result<UnquotedWords, String> {
    let mut words = UnquotedWords::default();
    let mut open: Vec<OpenCollection> = Vec::new();
    let mut values = 0;
    let mut buffered_values = 0;
    // A syntax error, or too many values, is for the real parse to report.
    for (event, span) in Parser::new_from_str(text).map_while(Result::ok) {
        let (first_position, may_be_merge_key) = match &event {
            Event::MappingStart { .. } => (Some(Position::Key), false),
            Event::SequenceStart { .. } => (Some(Position::Item), false),
            Event::Scalar { value, .. } => (None, value == "<<"),
            Event::Alias { .. } => (None, true),
            Event::MappingEnd { .. } | Event::SequenceEnd { .. } => {
                open.pop();
                continue;
            }
            _ => continue,
        };
        let mut buffered_levels = 0;
        if let Some(parent) = open.last_mut() {
            if let Event::Scalar { value, style, .. } = &event {
                words.add(value, style, parent.next == Position::Key);
            }
            buffered_levels = parent.buffered_levels;
            let is_buffered = matches!(parent.next, Position::Key | Position::MergedValue);
            if is_buffered && first_position.is_some() {
                buffered_levels += 1;
            }
            parent.next = match parent.next {
                Position::Item => Position::Item,
                Position::Key if may_be_merge_key => Position::MergedValue,
                Position::Key => Position::Value,
                Position::Value | Position::MergedValue => Position::Key,
            };
        }
        if let Some(next) = first_position {
            open.push(OpenCollection { next, buffered_levels });
        }
        if buffered_levels > 0 {
            buffered_values += 1;
        }
        if buffered_values > BUFFERED_VALUES || buffered_levels > BUFFERED_LEVELS {
            return Err(format!(
                "{TOO_LARGE}: at line {}, its `<<` merges and its keys hold more than \
                 {BUFFERED_VALUES} values or {BUFFERED_LEVELS} levels; write them as plain fields",
                span.start.line()
            ));
        }
        values += 1;
        if values > budget.values {
            break;
        }
    }
    Ok(words)
}

/// `None` if the error is not about a limit.
fn exceeded_limit(error: &serde_saphyr::Error, budget: Budget) -> Option<String> {
    use serde_saphyr::Error;
    use serde_saphyr::budget::BudgetBreach;
    let limit = match error.original_error() {
        Error::Budget { breach: BudgetBreach::Nodes { .. }, .. } => {
            format!("{} values", budget.values)
        }
        Error::Budget { breach: BudgetBreach::ScalarBytes { .. }, .. } => {
            format!("{} of text", budget.text)
        }
        Error::Budget { breach: BudgetBreach::Depth { depth }, .. } => {
            format!("{} levels", depth.saturating_sub(1))
        }
        Error::AliasReplayLimitExceeded { .. } => format!("{ALIASED_VALUES} aliased values"),
        Error::Budget { .. } | Error::AliasReplayStackDepthExceeded { .. } => {
            "the parser allows".to_owned()
        }
        _ => return None,
    };
    Some(format!("with its aliases written out, it has more than {limit}"))
}

/// Several JSON values in a row, as from two kubectl commands, which are not YAML. `None` if the
/// text is not that.
fn parse_json_sequence(text: &str, budget: Budget) -> Result<Option<Vec<Value>>, String> {
    // serde_json has no budget, so the text is measured before anything is built from it.
    let mut documents = 0;
    for document in serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>() {
        if document.is_err() {
            return Ok(None);
        }
        documents += 1;
    }
    if documents < 2 {
        return Ok(None);
    }
    // One of these comes before each value in a document.
    if documents + text.matches(['{', '[', ':', ',']).count() > budget.values {
        return Err(format!("{TOO_LARGE}: it has more than {} values; split it", budget.values));
    }
    if text.len() > budget.text.0 {
        return Err(format!("{TOO_LARGE}: it has more than {} of text; split it", budget.text));
    }
    let parsed: Result<Vec<Value>, _> =
        serde_json::Deserializer::from_str(text).into_iter().collect();
    Ok(parsed.ok())
}

/// An empty map takes no memory of its own, so it does not count.
fn count_maps(value: &Value) -> usize {
    match value {
        Value::Array(items) => items.iter().map(count_maps).sum(),
        Value::Object(fields) if !fields.is_empty() => {
            1 + fields.values().map(count_maps).sum::<usize>()
        }
        _ => 0,
    }
}

/// The same for JSON as the API server writes it, without parsing it. It may count a few too many.
pub fn count_maps_in_json(json: &[u8]) -> usize {
    json.windows(2).filter(|pair| pair == b"{\"").count()
}

pub fn check_maps(maps: usize) -> Result<(), String> {
    if maps > MOST_MAPS {
        return Err(format!("{TOO_LARGE}: it has more than {MOST_MAPS} maps; split it"));
    }
    Ok(())
}

/// Converts a value, naming the field that does not fit. `at` is where the value itself is.
pub fn typed<T: DeserializeOwned>(value: &Value, at: &str) -> Result<T, String> {
    // A value from the cluster has passed no limit yet, and converting it makes a copy.
    check_maps(count_maps(value))?;
    serde_path_to_error::deserialize(value).map_err(|error| {
        let advice = advice::for_value_at(value, error.path());
        let path = format!("{at}.{}", error.path());
        match path.trim_matches('.') {
            "" => format!("{}{advice}", error.inner()),
            path => format!("{path}: {}{advice}", error.inner()),
        }
    })
}

/// Fails if one of the object's own keys has no value.
pub fn refuse_empty_keys(object: &Value, at: &str) -> Result<(), String> {
    let Some(fields) = object.as_object() else { return Ok(()) };
    for (key, value) in fields {
        if value.is_null() {
            let path = format!("{at}.{key}");
            let path = path.trim_start_matches('.');
            return Err(format!("{path} has no value; give it one or remove it"));
        }
    }
    Ok(())
}
