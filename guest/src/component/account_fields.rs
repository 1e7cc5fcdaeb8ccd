//! The annotations in which the host passes an account's fields to a policy that asks for them.

/// `true` or `false`.
pub const AUTOMOUNT: &str = "field.sakeeper.dev/automountServiceAccountToken";
/// Names, separated by commas.
pub const PULL_SECRETS: &str = "field.sakeeper.dev/imagePullSecrets";
