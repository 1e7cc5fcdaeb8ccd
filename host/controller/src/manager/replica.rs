use super::RunOptions;
use super::accounts::AccountController;
use super::admin::Admin;
use super::leader::Elector;
use super::selection::{ACCOUNTS, TOKENS, is_enabled};
use super::startup::{Started, start_policies};
use crate::cluster::{Cluster, Watches};
use crate::leadership::{Completion, Leadership};
use crate::loader::Loader;
use crate::metrics::WebhookState;
use crate::policies::{Message, PolicyHandle};
use crate::policy_source::PolicySource;
use crate::queue::Queues;
use crate::resource;
use crate::tokens::{Issuer, TokenController};
use crate::webhook::{self, Registrar};
use std::sync::Arc;
use tokio::sync::watch;
use tokio::task::JoinSet;

/// One process, with those of its parts that are turned on.
pub struct Replica {
    pub policies: PolicyHandle,
    tokens: Option<Arc<TokenController>>,
    accounts: Option<AccountController>,
    registrar: Option<Registrar>,
    elector: Option<Elector>,
    /// It keeps the watches running.
    _admin: Arc<Admin>,
}

impl Replica {
    /// Gets as far as a standby goes: warm caches, a compiled policy, and no writes. Tasks that
    /// must run for as long as the process does go into `background`.
    pub async fn start(
        options: &RunOptions,
        source: &PolicySource,
        loader: &Arc<Loader>,
        queues: &Arc<Queues>,
        background: &mut JoinSet<()>,
    ) -> anyhow::Result<Self> {
        options.leader.validate()?;
        let cluster = &loader.cluster;
        let client = cluster.client_for("watches").await?;
        if options.upgrade_crd
            && !options.dry_run
            && let Err(error) = resource::upgrade(&client).await
        {
            tracing::warn!("{error}");
        }
        loader.look_for_kept_in(options.leader.namespace(&client));
        let issuer = options.tokens.issuer(client.config().root_cert.as_deref().unwrap_or(&[]))?;
        // One pass needs no watches, unless it may have to wait for the Lease.
        let only_lists = options.once && !options.leader.leader_elect;
        let period = if only_lists { None } else { Some(options.watch_timeout) };
        let admin = Admin::new(Watches::new(client, period), queues.clone());
        let watches = &admin.watches;
        if !options.once {
            admin.listen(options.admin_address.as_ref()).await?;
        }

        let started = start_policies(options, source, loader, watches, background).await?;
        let mut tokens = None;
        if is_enabled(&options.controllers, TOKENS) {
            tokens = start_tokens(issuer, cluster, watches, &started).await?;
        }
        let webhook_state = watch::Sender::new(WebhookState::Fine);
        let mut accounts = None;
        if is_enabled(&options.controllers, ACCOUNTS) {
            let webhook = webhook_state.subscribe();
            accounts =
                Some(AccountController::new(options, source, loader, &started, webhook).await?);
        }
        let surroundings = webhook::Surroundings {
            policies: &started.policies,
            caches: &started.caches,
            loader,
            watches,
            policy_names: started.resources.as_ref().map(|_| source.names.clone()),
            state: webhook_state,
        };
        let registrar = webhook::start(&options.webhook, surroundings, background).await?;
        anyhow::ensure!(
            tokens.is_some() || accounts.is_some() || registrar.is_some(),
            "there is nothing to run; enable a controller with --controllers"
        );
        let mut elector = None;
        if options.leader.leader_elect && !options.dry_run {
            elector = Some(Elector::start(&options.leader, cluster, watches).await?);
        }
        let policies = started.policies;
        let identity = registrar.as_ref().map(|registrar| registrar.identity.clone());
        admin.set_started(policies.clone(), identity);
        Ok(Self { policies, tokens, accounts, registrar, elector, _admin: admin })
    }

    /// Leads whenever it may. Losing the Lease makes it a standby again, with its caches warm.
    pub async fn serve(mut self, leadership: Leadership) -> anyhow::Result<Completion> {
        let Some(mut elector) = self.elector.take() else { return self.lead(&leadership).await };
        let mut completion = Ok(Completion::Unfinished);
        while let Some(fence) = leadership.stop.run_until_cancelled(elector.acquire()).await {
            let fence = fence?;
            let leadership = Leadership { fence: Some(fence.clone()), ..leadership.clone() };
            tokio::select! {
                ended = self.lead(&leadership) => {
                    completion = ended;
                    break;
                }
                () = elector.hold(&fence) => self.policies.send(Message::StepDown),
            }
        }
        elector.release().await;
        completion
    }

    async fn lead(&self, leadership: &Leadership) -> anyhow::Result<Completion> {
        let tokens = async {
            match &self.tokens {
                Some(tokens) => tokens.run(leadership).await,
                None => Ok(Completion::Converged),
            }
        };
        let accounts = async {
            match &self.accounts {
                Some(accounts) => accounts.run(leadership).await,
                None => Ok(Completion::Converged),
            }
        };
        let webhook = async {
            if let Some(registrar) = &self.registrar {
                // This has nothing to drain.
                leadership.stop.run_until_cancelled(registrar.lead(leadership)).await;
            }
            Ok(())
        };
        let (tokens, accounts, ()) = tokio::try_join!(tokens, accounts, webhook)?;
        Ok(tokens.max(accounts))
    }
}

async fn start_tokens(
    issuer: Option<Issuer>,
    cluster: &Cluster,
    watches: &Watches,
    started: &Started,
) -> anyhow::Result<Option<Arc<TokenController>>> {
    let Some(issuer) = issuer else {
        tracing::info!(
            "the token controller is off: there is no --service-account-private-key-file"
        );
        return Ok(None);
    };
    let client = cluster.client_for(TOKENS).await?;
    let grants = started.policies.current().grants.clone();
    let tokens = TokenController::start(client, watches, started.caches.clone(), &grants, issuer);
    Ok(Some(Arc::new(tokens.await?)))
}
