//! Spreads a namespace's accounts over several calls, so that their number or size fails none.
//!
//! Each call is given a range of names, and only its answer about that range counts. With accounts
//! `a000` to `a199`, one call decides about the namespace itself, one about the names before
//! `a128`, and one about the rest. If the last fails, only the accounts from `a128` stay as they are.

use crate::error::PolicyError;
use crate::instance::Usage;
use sakeeper_engine::model::{Batch, Existing, Size, Wanted};

const MAX_BATCH_ACCOUNTS: usize = 128;
const MAX_BATCH_BYTES: usize = 1 << 20;
/// All batches together may return so many times the limit on one decision.
const TOTAL_OUTPUT_FACTOR: usize = 16;
const MIN_BATCH_OUTPUT: Size = Size(64 << 10);
/// No account's name sorts before this, so the first batch is about the namespace alone.
const FIRST_NAME: &str = "0";

type Answer = (Result<Wanted, PolicyError>, Usage);

pub fn are_needed(existing: &[Existing]) -> bool {
    existing.len() > MAX_BATCH_ACCOUNTS
        || existing.iter().map(weight).sum::<usize>() > MAX_BATCH_BYTES
}

/// A label or an annotation costs the guest work, however short it is.
fn weight(account: &Existing) -> usize {
    let pairs = account.labels.pairs().iter().chain(account.annotations.pairs());
    pairs.map(|(key, value)| 64 + key.len() + value.len()).sum()
}

/// How many of these accounts go into the next batch. One always does, however large it is.
fn batch_length(accounts: &[Existing]) -> usize {
    let mut bytes = 0;
    for (index, account) in accounts.iter().enumerate() {
        bytes += weight(account);
        if index == MAX_BATCH_ACCOUNTS || bytes > MAX_BATCH_BYTES {
            return index.max(1);
        }
    }
    accounts.len()
}

/// The usage is that of the costliest call, because the limits are on each.
pub fn evaluate(
    existing: &[Existing],
    limit: Size,
    call: impl Fn(&[Existing], Option<&Batch>, Size) -> Answer,
) -> Answer {
    let mut batch = Batch { start: String::new(), end: Some(FIRST_NAME.into()) };
    let (mut all, mut costliest) = match call(&[], Some(&batch), limit) {
        (Ok(first), usage) if first.in_scope() => (first, usage),
        other => return other,
    };
    all.accounts.retain(|account| batch.covers(&account.name));
    let mut remaining = existing;
    while let (Some(start), Some(first)) = (batch.end, remaining.first()) {
        let (accounts, later) = remaining.split_at(batch_length(remaining));
        remaining = later;
        batch = Batch { start, end: later.first().map(|next| next.name.clone()) };
        let share = (limit.0 / existing.len()).saturating_mul(TOTAL_OUTPUT_FACTOR * accounts.len());
        let max_output = Size(share).max(MIN_BATCH_OUTPUT).min(limit);
        let (result, usage) = call(accounts, Some(&batch), max_output);
        match result {
            Ok(Wanted { accounts, problems, protected, .. }) => {
                let covered = accounts.into_iter().filter(|account| batch.covers(&account.name));
                all.accounts.extend(covered);
                all.problems.extend(problems);
                all.protected.join(protected);
            }
            Err(error) if error.is_guest_fault() => {
                let others = accounts.len() - 1;
                all.problems.push(format!(
                    "account {} and the {others} after it stay as they are: {error}",
                    first.name
                ));
                all.protected.accounts = true;
                all.protected.unanswered.push(batch.clone());
            }
            Err(error) => return (Err(error), usage),
        }
        if usage.fuel > costliest.fuel {
            costliest = usage;
        }
    }
    all.problems.sort();
    all.problems.dedup();
    (Ok(all), costliest)
}
