use super::descriptors;
use super::leader::LeaderOptions;
use crate::cluster::{ApiError, Caches, Watches};
use crate::controller::tokens::TokenOptions;
use crate::flags;
use crate::model::Role;
use crate::sandbox::{AllowedRoles, PolicyError};
use crate::source::{Loader, LoaderOptions, PolicyOptions};
use crate::webhook::WebhookOptions;
use std::net::SocketAddr;
use std::time::Duration;

/// Where a controller looks and what it may grant. `plan` and `explain` take the same.
#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Reach")]
pub struct Reach {
    /// Watch only these namespaces, which needs rights only in them
    #[arg(long, value_name = "A,B", value_delimiter = ',', value_parser = flags::namespace_name)]
    pub namespaces: Vec<String>,
    /// Let the policy bind this role, such as ClusterRole/edit or Role/releaser (repeatable)
    #[arg(long, value_name = "KIND/NAME")]
    pub allow_role: Vec<Role>,
}

impl Reach {
    pub fn loader(&self, options: &LoaderOptions) -> Result<Loader, PolicyError> {
        Loader::new(options, AllowedRoles::Only(self.allow_role.clone()))
    }

    pub async fn caches(&self, watches: &Watches) -> Result<Caches, ApiError> {
        Caches::fill(watches, &self.namespaces, !self.allow_role.is_empty()).await
    }
}

#[derive(Clone, Debug, clap::Args)]
pub struct RunOptions {
    /// Converge and exit; the status is 1 if anything is left failing or held
    #[arg(long)]
    pub once: bool,
    /// Log the changes and make none
    #[arg(long)]
    pub dry_run: bool,
    /// Namespaces to work on at a time
    #[arg(long, value_name = "N", default_value = "16")]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=1024))]
    pub workers: u16,
    /// NAME enables a controller, -NAME disables it, and * enables the rest: serviceaccount-controller,
    /// serviceaccount-token-controller
    #[arg(long, value_name = "LIST", value_delimiter = ',', default_value = "*")]
    #[arg(allow_hyphen_values = true, value_parser = descriptors::mention)]
    pub controllers: Vec<String>,
    /// Where to serve /healthz, /readyz and /metrics [default: 127.0.0.1:8080]
    #[arg(long, value_name = "HOST:PORT", value_parser = flags::address)]
    pub admin_address: Option<SocketAddr>,
    /// How often watches are renewed, and so how soon a silent connection is noticed
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = flags::duration)]
    pub watch_timeout: Duration,
    #[command(flatten)]
    pub policy: PolicyOptions,
    #[command(flatten)]
    pub reach: Reach,
    #[command(flatten)]
    pub leader: LeaderOptions,
    #[command(flatten)]
    pub tokens: TokenOptions,
    #[command(flatten)]
    pub webhook: WebhookOptions,
    #[command(flatten)]
    pub loader: LoaderOptions,
}
