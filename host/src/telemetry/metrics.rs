//! Every metric. No label takes its values from a namespace or from an error's text.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};
use std::sync::LazyLock;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

pub static METRICS: LazyLock<Metrics> = LazyLock::new(Metrics::new);

type By<const N: usize, M> = Family<[(&'static str, &'static str); N], M>;
type ByText<const N: usize, M> = Family<[(&'static str, String); N], M>;
type Seconds = Gauge<f64, AtomicU64>;

pub struct Metrics {
    registry: Registry,
    pub queue_depth: By<1, Gauge>,
    pub queue_adds: By<1, Counter>,
    pub queue_retries: By<1, Counter>,
    pub queue_wait: By<1, Histogram>,
    pub queue_work: By<1, Histogram>,
    pub queue_unfinished: By<1, Seconds>,
    pub queue_longest: By<1, Seconds>,
    pub leader: ByText<1, Gauge>,
    pub api_requests: ByText<3, Counter>,
    pub stale_watches: Gauge,
    evaluation_time: Histogram,
    evaluation_failures: By<1, Counter>,
    pub compilations: Counter,
    pub swaps: By<1, Counter>,
    pub policy: ByText<3, Gauge>,
    pub policy_refused: Gauge,
    pub changes: By<2, Counter>,
    pub in_scope: Gauge,
    pub failing: Gauge,
    pub held_removals: Gauge,
    pub admissions: By<2, Counter>,
}

impl Metrics {
    #[rustfmt::skip]
    fn new() -> Self {
        fn add<M: Metric + Clone>(registry: &mut Registry, metric: M, name: &str, help: &str) -> M {
            registry.register(name, help, metric.clone());
            metric
        }
        let decades = || -> By<1, Histogram> {
            Family::new_with_constructor(|| Histogram::new(exponential_buckets(1e-6, 10.0, 9)))
        };
        let mut registry = Registry::default();
        let r = &mut registry;
        let metrics = Self {
            queue_depth: add(r, Family::default(), "workqueue_depth", "Keys waiting"),
            queue_adds: add(r, Family::default(), "workqueue_adds", "Keys added"),
            queue_retries: add(r, Family::default(), "workqueue_retries", "Retries scheduled"),
            queue_wait: add(r, decades(), "workqueue_queue_duration_seconds", "Time a key waited"),
            queue_work: add(r, decades(), "workqueue_work_duration_seconds", "Time spent on a key"),
            queue_unfinished: add(r, Family::default(), "workqueue_unfinished_work_seconds", "Total age of running work"),
            queue_longest: add(r, Family::default(), "workqueue_longest_running_processor_seconds", "Age of the oldest running work"),
            leader: add(r, Family::default(), "leader_election_master_status", "1 while this replica holds the Lease"),
            api_requests: add(r, Family::default(), "sakeeper_api_requests", "Calls to the API server"),
            stale_watches: add(r, Gauge::default(), "sakeeper_stale_watches", "Watches that are down"),
            evaluation_time: add(r, Histogram::new(exponential_buckets(25e-6, 2.0, 15)), "sakeeper_evaluation_duration_seconds", "Time to evaluate one namespace"),
            evaluation_failures: add(r, Family::default(), "sakeeper_evaluation_failures", "Evaluations with no answer"),
            compilations: add(r, Counter::default(), "sakeeper_module_compilations", "Modules compiled, or loaded already compiled"),
            swaps: add(r, Family::default(), "sakeeper_policy_swaps", "Candidates for replacing the policy"),
            policy: add(r, Family::default(), "sakeeper_policy_info", "The active module"),
            policy_refused: add(r, Gauge::default(), "sakeeper_policy_refused", "1 while the latest candidate stands refused"),
            changes: add(r, Family::default(), "sakeeper_changes", "Writes to accounts and bindings"),
            in_scope: add(r, Gauge::default(), "sakeeper_namespaces_in_scope", "Namespaces that the policy serves"),
            failing: add(r, Gauge::default(), "sakeeper_namespaces_failing", "Namespaces that lack something they should have"),
            held_removals: add(r, Gauge::default(), "sakeeper_held_removals", "Objects whose removals maxRemovals holds"),
            admissions: add(r, Family::default(), "sakeeper_admission_requests", "Webhook calls"),
            registry,
        };
        // An alert on a rate misses a series that first appears at 1.
        for result in ["accepted", "refused"] {
            drop(metrics.swaps.get_or_create(&[("result", result)]));
        }
        for fault in ["guest", "host"] {
            drop(metrics.evaluation_failures.get_or_create(&[("fault", fault)]));
        }
        metrics
    }

    /// `guest_fault` is absent if the evaluation succeeded.
    pub fn evaluated(&self, took: Duration, guest_fault: Option<bool>) {
        self.evaluation_time.observe(took.as_secs_f64());
        if let Some(guest_fault) = guest_fault {
            let fault = if guest_fault { "guest" } else { "host" };
            self.evaluation_failures.get_or_create(&[("fault", fault)]).inc();
        }
    }

    /// In the OpenMetrics text format.
    pub fn encode(&self) -> String {
        let mut text = String::new();
        // Writing to a String cannot fail.
        let _ = prometheus_client::encoding::text::encode(&mut text, &self.registry);
        text
    }
}
