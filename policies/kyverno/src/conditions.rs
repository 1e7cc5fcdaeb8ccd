//! `preconditions`, and Kyverno's operators.

use crate::Outcome;
use crate::objects::Object;
use crate::reads::Reads;
use crate::scope::{Scope, as_text};
use sakeeper_guest::v2::Glob;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::cmp::Ordering;

#[derive(Default, Serialize, Deserialize)]
#[serde(try_from = "Value")]
pub struct Conditions {
    any: Vec<Condition>,
    all: Vec<Condition>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Condition {
    key: Value,
    operator: String,
    #[serde(default)]
    value: Value,
    #[serde(default, skip_serializing, rename = "message")]
    _message: Value,
}

/// The older form is a bare list, all of which must hold.
impl TryFrom<Value> for Conditions {
    type Error = String;

    fn try_from(written: Value) -> Outcome<Self> {
        #[derive(Default, Deserialize)]
        #[serde(default, deny_unknown_fields)]
        struct Both {
            any: Vec<Condition>,
            all: Vec<Condition>,
        }
        let written = if written.is_array() { json!({"all": written}) } else { written };
        crate::document::typed(&written).map(|Both { any, all }| Self { any, all })
    }
}

impl Conditions {
    pub fn check(&self, reads: &mut Reads) -> Outcome<()> {
        for (list, is_any) in [(&self.any, true), (&self.all, false)] {
            // How those come out that ask only for the operation.
            let mut on_creation = Vec::new();
            for condition in list {
                let earlier = std::mem::take(&mut reads.roots);
                reads.value(&condition.key).and_then(|()| reads.value(&condition.value))?;
                holds(&Value::Null, &condition.operator, &Value::Null)?;
                if reads.roots.iter().eq(["request.operation"]) {
                    on_creation.push(condition.holds(&Scope::new(&Object::default(), ""))?);
                }
                reads.roots.extend(earlier);
            }
            if on_creation.contains(&false) && !(is_any && on_creation.contains(&true)) {
                return Err("a precondition needs request.operation to be other than CREATE, and an object is judged as if it were being created".into());
            }
        }
        Ok(())
    }

    /// The condition that fails. As in Kyverno, evaluation stops once the answer is known.
    pub fn unmet(&self, scope: &Scope) -> Outcome<Option<String>> {
        let first = |list: &'_ [Condition], wanted: bool| {
            let found = list
                .iter()
                .enumerate()
                .map(|(index, it)| Ok((it.holds(scope)? == wanted).then_some(index)));
            found.filter_map(Outcome::transpose).next().transpose()
        };
        if !self.any.is_empty() && first(&self.any, true)?.is_none() {
            return Ok(Some(
                Vec::from_iter(self.any.iter().map(Condition::is_false)).join(", and "),
            ));
        }
        Ok(first(&self.all, false)?.map(|index| self.all[index].is_false()))
    }
}

impl Condition {
    fn holds(&self, scope: &Scope) -> Outcome<bool> {
        holds(&scope.render(&self.key)?, &self.operator, &scope.render(&self.value)?)
    }

    fn is_false(&self) -> String {
        format!("`{} {} {}` is false", as_text(self.key.clone()), self.operator, self.value)
    }
}

pub fn holds(key: &Value, operator: &str, value: &Value) -> Outcome<bool> {
    let lower = operator.to_lowercase();
    let hits = || membership(key, value, lower == "in" || lower == "notin");
    let (ordering, order) = match lower.strip_prefix("duration") {
        Some(rest) => (rest, seconds(key).zip(seconds(value)).and_then(|(a, b)| a.partial_cmp(&b))),
        None => (&*lower, order(key, value)),
    };
    let answer = match (&*lower, ordering) {
        ("equal" | "equals", _) => equals(key, value),
        ("notequal" | "notequals", _) => equals(key, value).map(|it| !it),
        ("anyin", _) => hits().map(|all| all.contains(&true)),
        ("allin" | "in", _) => hits().map(|all| !all.contains(&false)),
        ("anynotin" | "notin", _) => hits().map(|all| all.contains(&false)),
        ("allnotin", _) => hits().map(|all| !all.contains(&true)),
        (_, "greaterthan") => order.map(Ordering::is_gt),
        (_, "greaterthanorequals") => order.map(Ordering::is_ge),
        (_, "lessthan") => order.map(Ordering::is_lt),
        (_, "lessthanorequals") => order.map(Ordering::is_le),
        _ => return Err(format!("the operator {operator} is not supported")),
    };
    // What cannot be compared meets neither an operator nor its opposite.
    Ok(answer.unwrap_or(false))
}

fn equals(key: &Value, value: &Value) -> Option<bool> {
    match (key, value) {
        (Value::Null, _) => None,
        (Value::Number(key), _) => {
            Some(key.as_f64() == value.as_f64().or_else(|| value.as_str()?.parse().ok()))
        }
        (Value::String(_), _) if let Some(order) = order_of_durations(key, value) => {
            Some(order.is_eq())
        }
        (Value::String(key), Value::String(value)) => {
            match quantity(key).filter(|_| !value.is_empty()) {
                Some(key) => Some(key == quantity(value)?),
                None => Some(Glob::new(value).matches(key)),
            }
        }
        _ => Some(key == value),
    }
}

/// For each key, whether it is among the values. `is_old` is for `In` and `NotIn`.
fn membership(key: &Value, value: &Value, is_old: bool) -> Option<Vec<bool>> {
    let keys = match key {
        Value::Null | Value::Object(_) => return None,
        Value::Array(keys) => keys.clone(),
        one => vec![one.clone()],
    };
    let has_wildcards = !(is_old && key.is_array());
    let is_hit = |key: Value| {
        let text = as_text(key.clone());
        let same = |other: String| {
            other == text
                || (has_wildcards
                    && (Glob::new(&other).matches(&text) || Glob::new(&text).matches(&other)))
        };
        match value {
            Value::Array(values) => Some(values.iter().cloned().map(as_text).any(same)),
            Value::String(one) if Glob::new(one).matches(&text) => Some(true),
            Value::String(json) if let Ok(all) = serde_json::from_str::<Vec<String>>(json) => {
                Some(all.contains(&text))
            }
            Value::String(other) if !is_old => Some(is_in_range(&key, other)),
            _ => None,
        }
    };
    keys.into_iter().map(is_hit).collect()
}

/// For a range such as `1-10` or `1Gi-2Gi`.
fn is_in_range(key: &Value, range: &str) -> bool {
    range.split_once('-').is_some_and(|(least, most)| {
        order(key, &least.into()).is_some_and(Ordering::is_ge)
            && order(key, &most.into()).is_some_and(Ordering::is_le)
    })
}

fn order(key: &Value, value: &Value) -> Option<Ordering> {
    let amount = |it: &Value| it.as_f64().or_else(|| quantity(it.as_str()?));
    let version = |it: &Value| {
        let parts = it.as_str()?.split('.').map(|part| part.parse::<u64>().ok());
        parts.collect::<Option<Vec<_>>>().filter(|parts| parts.len() == 3)
    };
    order_of_durations(key, value)
        .or_else(|| amount(key)?.partial_cmp(&amount(value)?))
        .or_else(|| Some(version(key)?.cmp(&version(value)?)))
}

/// One may be a number of seconds.
fn order_of_durations(key: &Value, value: &Value) -> Option<Ordering> {
    seconds(key)?.partial_cmp(&seconds(value)?).filter(|_| key.is_string() || value.is_string())
}

fn seconds(value: &Value) -> Option<f64> {
    const UNITS: [(&str, f64); 7] = [
        ("ns", 1e-9),
        ("us", 1e-6),
        ("µs", 1e-6),
        ("ms", 1e-3),
        ("s", 1.0),
        ("m", 60.0),
        ("h", 3600.0),
    ];
    let Some(text) = value.as_str().filter(|text| !text.is_empty()) else { return value.as_f64() };
    let (mut rest, mut total) = (text.strip_prefix(['+', '-']).unwrap_or(text), 0.0);
    while !rest.is_empty() {
        let (number, after) = split_number(rest)?;
        let (unit, factor) = UNITS.iter().find(|(unit, _)| after.starts_with(unit))?;
        (rest, total) = (&after[unit.len()..], total + number * factor);
    }
    Some(if text.starts_with('-') { -total } else { total })
}

fn quantity(text: &str) -> Option<f64> {
    let (number, suffix) = split_number(text.strip_prefix(['+', '-']).unwrap_or(text))?;
    let binary =
        ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"].iter().zip(1..).find(|(it, _)| **it == suffix);
    let decimal = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"]
        .iter()
        .zip(-3..)
        .find(|(it, _)| **it == suffix);
    let amount = match (binary, decimal) {
        (Some((_, power)), _) => number * 1024_f64.powi(power),
        // Through text, so that 100m is exactly what 0.1 is.
        (_, Some((_, power))) => format!("{number}e{}", 3 * power).parse().ok()?,
        _ => format!("{number}e{}", suffix.strip_prefix(['e', 'E'])?.parse::<i16>().ok()?)
            .parse()
            .ok()?,
    };
    Some(if text.starts_with('-') { -amount } else { amount })
}

fn split_number(text: &str) -> Option<(f64, &str)> {
    let (number, rest) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    Some((number.parse().ok()?, rest))
}
