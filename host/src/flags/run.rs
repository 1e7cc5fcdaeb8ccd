//! The flags that only `run` has.

use super::grants::GrantFlags;
use super::values::{duration, namespace_name, object_name};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use sakeeper_controller::http::ListenAddress;
use sakeeper_controller::manager::{LeaderOptions, RunOptions, check_controller};
use sakeeper_controller::tokens::TokenOptions;
use sakeeper_controller::webhook::{Protection, WebhookOptions};
use sakeeper_engine::model::Grants;
use std::path::PathBuf;
use std::time::Duration;
use url::Url;

#[derive(Clone, clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Controller")]
pub struct RunFlags {
    /// Converge and exit; the status is 1 if anything is left failing or held
    #[arg(long)]
    once: bool,
    /// Log the changes and make none
    #[arg(long)]
    dry_run: bool,
    /// Most namespaces to work on at a time; below that, the server's latency and its 429s decide
    #[arg(long, value_name = "N", default_value = "128")]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=1024))]
    workers: u16,
    /// NAME enables a controller, -NAME disables it, and * enables the rest: serviceaccount-controller,
    /// serviceaccount-token-controller
    #[arg(long, value_name = "LIST", value_delimiter = ',', default_value = "*")]
    #[arg(allow_hyphen_values = true, value_parser = check_controller)]
    controllers: Vec<String>,
    /// Where to serve /healthz, /readyz and /metrics [default: 127.0.0.1:8080]
    #[arg(long, value_name = "HOST:PORT")]
    admin_address: Option<ListenAddress>,
    /// How often watches are renewed, and so how soon a silent connection is noticed
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = duration)]
    watch_timeout: Duration,
    /// How often to look at every namespace again, which writes nothing when all is well
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = duration)]
    resync_period: Duration,
    /// At the start, replace an older definition of ServiceAccountPolicy
    #[arg(long)]
    upgrade_crd: bool,
    /// In advice, name the chart's values and not these flags
    #[arg(long)]
    installed_by_chart: bool,
    #[command(flatten)]
    grants: GrantFlags,
    #[command(flatten)]
    leader: LeaderFlags,
    #[command(flatten)]
    tokens: TokenFlags,
    #[command(flatten)]
    webhook: WebhookFlags,
}

impl RunFlags {
    pub fn into_options(self) -> RunOptions {
        RunOptions {
            once: self.once,
            dry_run: self.dry_run,
            workers: self.workers,
            controllers: self.controllers,
            admin_address: self.admin_address,
            watch_timeout: self.watch_timeout,
            resync_period: self.resync_period,
            upgrade_crd: self.upgrade_crd,
            grants: Grants { is_from_chart: self.installed_by_chart, ..self.grants.into_grants() },
            leader: self.leader.into_options(),
            tokens: self.tokens.into_options(),
            webhook: self.webhook.into_options(),
        }
    }
}

#[derive(Clone, clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Leader election")]
struct LeaderFlags {
    /// Write only while holding a Lease, so that several replicas can run
    #[arg(long, value_name = "BOOL", action = clap::ArgAction::Set, default_value = "false")]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    leader_elect: bool,
    /// How long a standby waits for a silent leader
    #[arg(long = "leader-elect-lease-duration", value_name = "DURATION")]
    #[arg(default_value = "15s", value_parser = duration)]
    lease_duration: Duration,
    /// How long a leader keeps writing without a successful renewal
    #[arg(long = "leader-elect-renew-deadline", value_name = "DURATION")]
    #[arg(default_value = "10s", value_parser = duration)]
    renew_deadline: Duration,
    /// The time between attempts to take or renew the Lease
    #[arg(long = "leader-elect-retry-period", value_name = "DURATION")]
    #[arg(default_value = "2s", value_parser = duration)]
    retry_period: Duration,
    /// The Lease's name
    #[arg(long = "leader-elect-resource-name", value_name = "NAME")]
    #[arg(default_value = "sakeeper", value_parser = object_name)]
    resource_name: String,
    /// The Lease's namespace [default: the pod's, or the context's]
    #[arg(long = "leader-elect-resource-namespace", value_name = "NAME")]
    #[arg(value_parser = namespace_name)]
    resource_namespace: Option<String>,
    /// The kind of lock
    #[arg(long = "leader-elect-resource-lock", value_name = "KIND")]
    #[arg(default_value = "leases", value_parser = ["leases"])]
    resource_lock: String,
}

impl LeaderFlags {
    fn into_options(self) -> LeaderOptions {
        LeaderOptions {
            leader_elect: self.leader_elect,
            lease_duration: self.lease_duration,
            renew_deadline: self.renew_deadline,
            retry_period: self.retry_period,
            resource_name: self.resource_name,
            resource_namespace: self.resource_namespace,
            resource_lock: self.resource_lock,
        }
    }
}

#[derive(Clone, clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Token controller")]
struct TokenFlags {
    /// An RSA or ECDSA key in PEM, to sign legacy tokens; without it this controller is off
    #[arg(long, value_name = "FILE")]
    service_account_private_key_file: Option<PathBuf>,
    /// The ca.crt to put in token Secrets [default: the kubeconfig's]
    #[arg(long, value_name = "FILE")]
    root_ca_file: Option<PathBuf>,
}

impl TokenFlags {
    fn into_options(self) -> TokenOptions {
        TokenOptions {
            service_account_private_key_file: self.service_account_private_key_file,
            root_ca_file: self.root_ca_file,
        }
    }
}

#[derive(Clone, clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Webhook")]
struct WebhookFlags {
    /// Turn the admission webhook on, and serve it here
    #[arg(long = "webhook-address", value_name = "HOST:PORT")]
    #[arg(conflicts_with_all = ["once", "dry_run"])]
    address: Option<ListenAddress>,
    /// The https:// URL at which the API server reaches it
    #[arg(long = "webhook-url", value_name = "URL", requires = "address")]
    url: Option<Url>,
    /// Or the Service through which it does, on port 443
    #[arg(long = "webhook-service", value_name = "NAMESPACE/NAME", requires = "address")]
    #[arg(conflicts_with = "url")]
    service: Option<String>,
    /// The name of the two webhook configurations and, with -tls, of the certificate's Secret
    #[arg(long = "webhook-name", value_name = "NAME")]
    #[arg(default_value = "sakeeper", value_parser = object_name)]
    name: String,
    /// The answer to someone deleting or changing what the policy wants
    #[arg(long = "webhook-protection", default_value = "warn")]
    #[arg(value_parser = PossibleValuesParser::new(["warn", "deny"]).map(protection))]
    protection: Protection,
    /// How long the API server waits before it goes on without an answer
    #[arg(long = "webhook-timeout", value_name = "DURATION")]
    #[arg(default_value = "2s", value_parser = duration)]
    timeout: Duration,
    /// A certificate chain in PEM, reloaded when it changes [default: a self-managed certificate]
    #[arg(long = "webhook-cert-file", value_name = "FILE", requires = "key_file")]
    cert_file: Option<PathBuf>,
    /// Its key
    #[arg(long = "webhook-key-file", value_name = "FILE", requires = "cert_file")]
    key_file: Option<PathBuf>,
    /// What the API server should trust it by [default: the chain itself]
    #[arg(long = "webhook-ca-file", value_name = "FILE", requires = "cert_file")]
    ca_file: Option<PathBuf>,
    /// How long each self-managed certificate serves
    #[arg(long = "webhook-cert-period", value_name = "DURATION")]
    #[arg(default_value = "90d", value_parser = duration)]
    cert_period: Duration,
}

impl WebhookFlags {
    fn into_options(self) -> WebhookOptions {
        WebhookOptions {
            address: self.address,
            url: self.url,
            service: self.service,
            name: self.name,
            protection: self.protection,
            timeout: self.timeout,
            cert_file: self.cert_file,
            key_file: self.key_file,
            ca_file: self.ca_file,
            cert_period: self.cert_period,
        }
    }
}

fn protection(name: String) -> Protection {
    if name == "deny" { Protection::Deny } else { Protection::Warn }
}
