//! What may not or cannot be written to an account.

use super::{Fields, fields};
use crate::model::limits::MOST_CLAIMS;
use crate::model::names::{is_key, is_label_value, is_object_name};
use crate::model::ownership::{ANNOTATION, Ownership};
use crate::model::{DEFAULT_ACCOUNT, LAST_APPLIED, Wanted, WantedAccount, distinct};

/// Kubernetes' own limit on an object's annotations; we apply it to all of an account's fields.
const MOST_BYTES: usize = 256 << 10;
const MOST_PULL_SECRETS: usize = 1000;

/// Takes out the accounts that cannot be written, and adds a problem for each.
pub(crate) fn authorize(decision: &mut Wanted) {
    let mut asked_for = std::mem::take(&mut decision.accounts);
    asked_for.sort_by(|a, b| a.name.cmp(&b.name));
    for mut account in asked_for {
        distinct(&mut account.pull_secrets);
        let is_repeated = decision.accounts.last().is_some_and(|last| last.name == account.name);
        if is_repeated {
            refuse(account, "it is listed twice", decision);
        } else if let Err(why) = validate(&account) {
            // Pods need it, whatever else was wanted of it.
            if account.name == DEFAULT_ACCOUNT && account.create {
                decision.accounts.push(without_fields(&account));
            }
            refuse(account, &why, decision);
        } else {
            decision.accounts.push(account);
        }
    }
}

/// A refusal removes nothing, so what the account has of these fields is protected.
fn refuse(account: WantedAccount, why: &str, decision: &mut Wanted) {
    decision.problems.push(format!("account {:?} is refused: {why}", account.name));
    decision.protected.keep_fields_by_name(account);
}

fn without_fields(account: &WantedAccount) -> WantedAccount {
    WantedAccount {
        name: account.name.clone(),
        create: account.create,
        reason: account.reason.clone(),
        ..WantedAccount::default()
    }
}

fn require(valid: bool, text: &str, fault: &str) -> Result<(), String> {
    if valid { Ok(()) } else { Err(format!("{text:?} is {fault}")) }
}

fn validate(account: &WantedAccount) -> Result<(), String> {
    require(is_object_name(&account.name), &account.name, "not a valid name")?;
    validate_fields(account)
}

pub fn validate_fields(account: &WantedAccount) -> Result<(), String> {
    for (key, value) in account.labels.pairs() {
        require(is_key(key), key, "not a valid label key")?;
        require(is_label_value(value), value, "not a valid label value")?;
    }
    for key in account.annotations.keys() {
        require(is_key(&key.to_ascii_lowercase()), key, "not a valid annotation key")?;
    }
    for key in account.labels.keys().chain(account.annotations.keys()) {
        require(!is_reserved(key), key, "a reserved key; choose another")?;
    }
    for secret in &account.pull_secrets {
        require(is_object_name(secret), secret, "not a valid name for a pull secret")?;
    }
    validate_size(account)
}

fn validate_size(account: &WantedAccount) -> Result<(), String> {
    let bytes = account.labels.bytes() + account.annotations.bytes();
    let pull_secrets = account.pull_secrets.len();
    if bytes > MOST_BYTES || pull_secrets > MOST_PULL_SECRETS {
        return Err(format!("it has over 256 KiB of metadata or {MOST_PULL_SECRETS} pull secrets"));
    }
    // Escaping makes the record's copy six times as long at the most, so a small one always fits.
    let entries = account.labels.pairs().len() + account.annotations.pairs().len();
    let upper_bound = 7 * bytes + 16 * entries + 256 * (pull_secrets + 2);
    if upper_bound <= MOST_BYTES && entries + pull_secrets <= MOST_CLAIMS {
        return Ok(());
    }
    let longest_namespace = "n".repeat(63);
    let record = Ownership::new(&longest_namespace, &account.name, true);
    let blank = Fields { ownership: Some(Box::new(record)), ..Fields::default() };
    check_size(&fields::grant(&longest_namespace, &blank, account), 0)
}

/// `others` is the size of the annotations that `fields` leaves out.
pub fn check_size(fields: &Fields, others: usize) -> Result<(), String> {
    let mut bytes = others + fields.annotations.bytes();
    if let Some(record) = &fields.ownership {
        if record.claim_count() > MOST_CLAIMS {
            return Err(format!("sakeeper would set over {MOST_CLAIMS} things on it; set fewer"));
        }
        bytes += ANNOTATION.len() + record.to_annotation().len();
    }
    if bytes <= MOST_BYTES {
        return Ok(());
    }
    Err(format!(
        "with sakeeper's record, which repeats what it sets, its annotations would be {} KiB, \
         and Kubernetes allows 256 KiB; make them smaller",
        bytes.div_ceil(1024)
    ))
}

fn is_reserved(key: &str) -> bool {
    let key = key.to_ascii_lowercase();
    let prefix = key.split_once('/').map_or("", |(prefix, _)| prefix);
    prefix == "sakeeper.dev"
        || prefix.ends_with(".sakeeper.dev")
        || key == LAST_APPLIED
        || key.starts_with("kubernetes.io/service-account.")
}
