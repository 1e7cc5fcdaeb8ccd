//! Every metric. No label takes its values from a namespace or from an error's text.

use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::metrics::{counter::Counter, family::Family, gauge::Gauge};
use prometheus_client::registry::Registry;
use sakeeper_engine::model::names::is_object_name;
use sakeeper_sandbox::PolicyError;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

type By<const N: usize, M> = Family<[(&'static str, &'static str); N], M>;
type ByText<const N: usize, M> = Family<[(&'static str, String); N], M>;
type Seconds = Gauge<f64, AtomicU64>;

/// Declares and registers each: its field, its type, any buckets, its name and its help.
macro_rules! metrics {
    () => { Default::default() };
    ($new:expr) => { $new };
    ($($field:ident: $type:ty $(= $new:expr)?, $name:literal, $help:literal;)*) => {
        pub struct Metrics { registry: Registry, $(pub $field: $type,)* }

        fn register() -> Metrics {
            let mut registry = Registry::default();
            $(let $field: $type = metrics!($($new)?);)*
            $(registry.register($name, $help, $field.clone());)*
            Metrics { registry, $($field),* }
        }
    };
}

metrics! {
    queue_depth: By<1, Gauge>, "workqueue_depth", "Keys waiting";
    workers: By<1, Gauge>, "sakeeper_workers", "Reconciles that a sweep may run at once, as the server allows";
    queue_adds: By<1, Counter>, "workqueue_adds", "Keys added";
    queue_retries: By<1, Counter>, "workqueue_retries", "Retries scheduled";
    queue_wait: By<1, Histogram> = decades(), "workqueue_queue_duration_seconds", "Time a key waited";
    queue_work: By<1, Histogram> = decades(), "workqueue_work_duration_seconds", "Time spent on a key";
    queue_unfinished: By<1, Seconds>, "workqueue_unfinished_work_seconds", "Total age of running work";
    queue_longest: By<1, Seconds>, "workqueue_longest_running_processor_seconds", "Age of the oldest running work";
    leader: ByText<1, Gauge>, "leader_election_master_status", "1 while this replica holds the Lease";
    api_requests: ByText<3, Counter>, "sakeeper_api_requests", "Calls to the API server";
    stale_watches: Gauge, "sakeeper_stale_watches", "Watches that are down";
    evaluation_time: Histogram = Histogram::new(exponential_buckets(25e-6, 2.0, 15)), "sakeeper_evaluation_duration_seconds", "Time to evaluate one namespace";
    evaluation_failures: By<1, Counter>, "sakeeper_evaluation_failures", "Evaluations with no answer";
    compilations: Counter, "sakeeper_module_compilations", "Modules compiled, or loaded already compiled";
    swaps: By<1, Counter>, "sakeeper_policy_swaps", "Candidates for replacing the policy";
    policy: ByText<4, Gauge>, "sakeeper_policy_info", "The active module of each policy";
    policies_loaded: Gauge, "sakeeper_policies_loaded", "Policies of which some version is serving";
    policy_ready: ByText<1, Gauge>, "sakeeper_policy_ready", "1 while a policy's latest version is serving";
    policy_in_scope: ByText<1, Gauge>, "sakeeper_policy_in_scope", "Namespaces that a policy serves";
    policy_failing: ByText<1, Gauge>, "sakeeper_policy_failing", "Namespaces that lack something of a policy's";
    policy_held: ByText<1, Gauge>, "sakeeper_policy_held", "Objects on which a policy's maxRemovals holds a removal or an overwrite";
    policy_evaluations: Family<[(&'static str, Arc<str>); 1], Counter>, "sakeeper_policy_evaluations", "Evaluations of a policy in reconciles and trials";
    policy_refused: Gauge, "sakeeper_policy_refused", "1 while any policy's latest candidate stands refused";
    changes: By<2, Counter>, "sakeeper_changes", "Writes to accounts, bindings and copies";
    in_scope: Gauge, "sakeeper_namespaces_in_scope", "Namespaces that the policy serves";
    failing: Gauge, "sakeeper_namespaces_failing", "Namespaces that lack something they should have";
    held_removals: Gauge, "sakeeper_held_removals", "Objects on which maxRemovals holds a removal or an overwrite";
    leftovers: Gauge, "sakeeper_leftovers", "Objects that keep something of ours that is not wanted";
    missing_sources: Gauge, "sakeeper_missing_secret_sources", "Secrets that are to be copied and cannot be";
    fights: By<1, Counter>, "sakeeper_fights", "Writes that were slowed because something keeps undoing them";
    webhook_unreachable: Gauge, "sakeeper_webhook_unreachable", "1 while the API server does not reach the webhook";
    admissions: By<2, Counter>, "sakeeper_admission_requests", "Webhook calls";
}

/// Whether the API server reaches the webhook.
#[derive(Clone, Default, PartialEq)]
pub enum WebhookState {
    /// It does, or the webhook is off.
    #[default]
    Fine,
    /// This replica has yet to find out, so what the last leader said stands.
    Unknown,
    /// With what to do about it.
    Unreachable(String),
}

fn decades() -> By<1, Histogram> {
    Family::new_with_constructor(|| Histogram::new(exponential_buckets(1e-6, 10.0, 9)))
}

impl Metrics {
    pub fn new() -> Arc<Self> {
        let metrics = register();
        // An alert on a rate misses a series that first appears at 1.
        for result in ["accepted", "refused"] {
            drop(metrics.swaps.get_or_create(&[("result", result)]));
        }
        for fault in ["guest", "host"] {
            drop(metrics.evaluation_failures.get_or_create(&[("fault", fault)]));
        }
        Arc::new(metrics)
    }

    pub fn evaluated(&self, took: Duration, failure: Option<&PolicyError>) {
        self.evaluation_time.observe(took.as_secs_f64());
        if let Some(error) = failure {
            let fault = if error.is_guest_fault() { "guest" } else { "host" };
            self.evaluation_failures.get_or_create(&[("fault", fault)]).inc();
        }
    }

    pub fn asked(&self, policy: &Arc<str>) {
        // Only a name that the API server would take is sure to need no escaping.
        let name = if is_object_name(policy) { policy.clone() } else { "".into() };
        self.policy_evaluations.get_or_create(&[("policy", name)]).inc();
    }

    /// In the OpenMetrics text format.
    pub fn encode(&self) -> String {
        let mut text = String::new();
        // Writing to a String cannot fail.
        let _ = prometheus_client::encoding::text::encode(&mut text, &self.registry);
        text
    }
}
