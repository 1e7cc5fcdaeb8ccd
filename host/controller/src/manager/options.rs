use super::LeaderOptions;
use crate::http::ListenAddress;
use crate::tokens::TokenOptions;
use crate::webhook::WebhookOptions;
use sakeeper_engine::model::Grants;
use std::time::Duration;

#[derive(Clone, Debug)]
pub struct RunOptions {
    pub once: bool,
    pub dry_run: bool,
    pub workers: u16,
    pub controllers: Vec<String>,
    pub admin_address: Option<ListenAddress>,
    pub watch_timeout: Duration,
    pub resync_period: Duration,
    pub upgrade_crd: bool,
    pub grants: Grants,
    pub leader: LeaderOptions,
    pub tokens: TokenOptions,
    pub webhook: WebhookOptions,
}
