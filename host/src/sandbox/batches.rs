//! Spreads a namespace's accounts over several calls, so that their number or size fails none.

use super::{PolicyError, Size, Usage};
use crate::model::{Batch, Existing, Wanted};

const ACCOUNTS: usize = 128;
const BYTES: usize = 1 << 20;
/// All batches together may return so many times the limit on one decision.
const DECISIONS: usize = 16;
const LEAST_OUTPUT: Size = Size(64 << 10);
/// No account's name sorts before this, so the first batch is about the namespace alone.
const FIRST_NAME: &str = "0";

type Answer = (Result<Wanted, PolicyError>, Usage);

pub fn are_needed(existing: &[Existing]) -> bool {
    existing.len() > ACCOUNTS || existing.iter().map(weight).sum::<usize>() > BYTES
}

/// A pair costs the guest work, however short it is.
fn weight(account: &Existing) -> usize {
    let pairs = account.labels.pairs().iter().chain(account.annotations.pairs());
    pairs.map(|(key, value)| 64 + key.len() + value.len()).sum()
}

/// The usage is that of the costliest call, because the limits are on each.
pub fn evaluate(
    existing: &[Existing],
    limit: Size,
    call: impl Fn(&[Existing], Option<&Batch>, Size) -> Answer,
) -> Answer {
    let mut batch = Batch { start: String::new(), end: Some(FIRST_NAME.into()) };
    let (mut all, mut usage) = match call(&[], Some(&batch), limit) {
        (Ok(first), usage) if first.in_scope() => (first, usage),
        other => return other,
    };
    all.accounts.retain(|account| batch.covers(&account.name));
    let mut rest = existing;
    while let Some(start) = batch.end {
        let mut bytes = 0;
        let fits = |account: &&Existing| {
            bytes += weight(account);
            bytes <= BYTES
        };
        let accounts;
        (accounts, rest) =
            rest.split_at(rest.iter().take(ACCOUNTS).take_while(fits).count().max(1));
        batch = Batch { start, end: rest.first().map(|next| next.name.clone()) };
        let share = (limit.0 / existing.len()).saturating_mul(DECISIONS * accounts.len());
        let (result, used) = call(accounts, Some(&batch), Size(share).max(LEAST_OUTPUT).min(limit));
        match result {
            Ok(Wanted { accounts, problems, protected, .. }) => {
                all.accounts.extend(accounts.into_iter().filter(|it| batch.covers(&it.name)));
                all.problems.extend(problems);
                all.protected.join(protected);
            }
            Err(error) if error.is_guest_fault() => {
                let (first, more) = (&accounts[0].name, accounts.len() - 1);
                all.problems.push(format!(
                    "account {first} and the {more} after it stay as they are: {error}"
                ));
                all.protected.accounts = true;
                all.protected.unanswered.push(batch.clone());
            }
            Err(error) => return (Err(error), used),
        }
        usage = if used.fuel > usage.fuel { used } else { usage };
    }
    all.problems.sort();
    all.problems.dedup();
    (Ok(all), usage)
}
