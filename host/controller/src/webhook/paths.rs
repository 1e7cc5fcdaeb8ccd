//! The last segment of each webhook's URL. It is also in the webhook's name and in its metric.

/// Gives a ServiceAccount the policies' fields as it is written.
pub const MUTATE: &str = "mutate";
/// The same, after it has undone what a tenant did to the record.
pub const DISOWN: &str = "disown";
/// Warns of, or denies, a change to what a policy manages.
pub const PROTECT: &str = "protect";
/// Denies a ServiceAccountPolicy that the controller is sure to refuse.
pub const CHECK_POLICY: &str = "check-policy";
/// Marks the Event by which the leader finds out whether the webhook is reached.
pub const PROBE: &str = "probe";
