//! What may not or cannot be written to an account.

use super::{Fields, fields};
use crate::model::names::{is_key, is_label_value, is_object_name};
use crate::model::ownership::{ANNOTATION, Ownership};
use crate::model::{DEFAULT_ACCOUNT, LAST_APPLIED, Wanted, WantedAccount, distinct};

/// Kubernetes' own limit on an object's annotations; we apply it to all of an account's fields.
const ACCOUNT_BYTES: usize = 256 << 10;
const PULL_SECRETS: usize = 1000;

/// Takes out the accounts that cannot be written, and adds a problem for each.
pub(crate) fn authorize(decision: &mut Wanted) {
    let mut asked_for = std::mem::take(&mut decision.accounts);
    asked_for.sort_by(|a, b| a.name.cmp(&b.name));
    for mut account in asked_for {
        distinct(&mut account.pull_secrets);
        let is_repeated = decision.accounts.last().is_some_and(|last| last.name == account.name);
        let verdict =
            if is_repeated { Err("it is listed twice".to_owned()) } else { validate(&account) };
        let Err(why) = verdict else {
            decision.accounts.push(account);
            continue;
        };
        decision.problems.push(format!("account {:?} is refused: {why}", account.name));
        // Pods need it, whatever else was wanted of it.
        if account.name == DEFAULT_ACCOUNT && account.create && !is_repeated {
            decision.accounts.push(WantedAccount {
                name: account.name.clone(),
                create: true,
                reason: account.reason.clone(),
                ..WantedAccount::default()
            });
        }
        decision.protected.fields.entry(account.name.clone()).or_default().push(account);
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
    for (key, _) in account.annotations.pairs() {
        require(is_key(&key.to_ascii_lowercase()), key, "not a valid annotation key")?;
    }
    let mut bytes = 0;
    for (key, value) in account.labels.pairs().iter().chain(account.annotations.pairs()) {
        require(!is_reserved(key), key, "a reserved key; choose another")?;
        bytes += key.len() + value.len();
    }
    for secret in &account.pull_secrets {
        require(is_object_name(secret), secret, "not a valid name for a pull secret")?;
    }
    if bytes > ACCOUNT_BYTES || account.pull_secrets.len() > PULL_SECRETS {
        return Err(format!("it has over 256 KiB of metadata or {PULL_SECRETS} pull secrets"));
    }
    // Escaping makes the record's copy six times as long at the most, so a small one always fits.
    let entries = account.labels.pairs().len() + account.annotations.pairs().len();
    if 7 * bytes + 16 * entries + 256 * (account.pull_secrets.len() + 2) <= ACCOUNT_BYTES {
        return Ok(());
    }
    let longest_namespace = "n".repeat(63);
    let ownership = Some(Ownership::new(&longest_namespace, &account.name, true).into());
    check_size(&fields::grant("", &Fields { ownership, ..Fields::default() }, account), 0)
}

/// `others` is the size of the annotations that `fields` leaves out.
pub fn check_size(fields: &Fields, others: usize) -> Result<(), String> {
    let annotations = fields.annotations.pairs().iter().map(|(key, value)| key.len() + value.len());
    let record =
        fields.ownership.iter().map(|record| ANNOTATION.len() + record.to_annotation().len());
    match others + annotations.chain(record).sum::<usize>() {
        ..=ACCOUNT_BYTES => Ok(()),
        bytes => Err(format!(
            "with sakeeper's record, which repeats what it sets, its annotations would be {} KiB, \
             and Kubernetes allows 256 KiB; make them smaller",
            bytes.div_ceil(1024)
        )),
    }
}

fn is_reserved(key: &str) -> bool {
    let key = key.to_ascii_lowercase();
    let prefix = key.split_once('/').map_or("", |(prefix, _)| prefix);
    prefix == "sakeeper.dev"
        || prefix.ends_with(".sakeeper.dev")
        || key == LAST_APPLIED
        || key.starts_with("kubernetes.io/service-account.")
}
