use super::RunOptions;
use super::admin::Admin;
use super::leader::Elector;
use super::selection::{ACCOUNTS, TOKENS, is_enabled};
use crate::cluster::{Caches, Watches, crd};
use crate::controller::accounts::AccountController;
use crate::controller::keeper::Keeper;
use crate::controller::queue::Queues;
use crate::controller::status::StatusWriter;
use crate::controller::tokens::TokenController;
use crate::controller::{Completion, Leadership};
use crate::engine::Engine;
use crate::kinds::Follows;
use crate::ledger::Ledger;
use crate::modules::Modules;
use crate::rollout::{
    Active, FileFollower, ResourceFollower, Rollout, Serving, Source, earlier_secrets,
    look_for_peers,
};
use crate::webhook::{self, Registrar};
use futures::future::OptionFuture;
use std::sync::Arc;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;

/// One process, with those of its parts that are turned on.
#[derive(Default)]
pub struct Replica {
    tokens: Option<Arc<TokenController>>,
    accounts: Option<AccountController>,
    registrar: Option<Registrar>,
    elector: Option<Elector>,
    /// It keeps the watches running.
    _admin: Option<Arc<Admin>>,
}

impl Replica {
    /// Gets as far as a standby goes: warm caches, a compiled policy, and no writes. Tasks that
    /// must run for as long as the process does go into `background`.
    pub async fn start(
        options: RunOptions,
        source: Source,
        modules: Arc<Modules>,
        ledger: Arc<Ledger>,
        queues: &Arc<Queues>,
        background: &mut JoinSet<()>,
    ) -> anyhow::Result<Self> {
        options.leader.validate()?;
        let (cluster, mut grants) = (&modules.cluster, options.grants.clone());
        let (client, metrics) = (cluster.client_for("watches").await?, cluster.metrics.clone());
        if options.upgrade_crd && !options.dry_run {
            crd::upgrade(&client).await.unwrap_or_else(|error| tracing::warn!("{error}"));
        }
        modules.kept.namespace.get_or_init(|| options.leader.namespace(&client).to_string());
        let issuer = options.tokens.issuer(client.config().root_cert.as_deref().unwrap_or(&[]))?;
        // One pass needs no watches, unless it may have to wait for its turn.
        let period =
            (!options.once || options.leader.leader_elect).then_some(options.watch_timeout);
        let admin = Admin::new(Watches::new(client, period), queues.clone(), metrics.clone());
        let watches = &admin.watches;
        if !options.once {
            admin.listen(options.admin_address).await?;
        }

        let hangup = signal(SignalKind::hangup())?;
        let is_followed = !options.once;
        let file = OptionFuture::from(
            (is_followed && !source.files.is_empty()).then(|| FileFollower::new(&source.files)),
        );
        let resource = (is_followed && source.has_resources())
            .then(|| ResourceFollower::start(watches, &source));
        let (file, resource) =
            (file.await.transpose()?, OptionFuture::from(resource).await.transpose()?);
        // A resource may come later or be broken, and so may one of several documents. A policy
        // that is alone in a file or in the flags has to be good from the start.
        let documents = file.as_ref().map_or(&[][..], |file| &file.requests);
        let loads_now = !is_followed || (resource.is_none() && documents.len() <= 1);
        let loaded = OptionFuture::from(loads_now.then(|| source.load(&modules, grants.clone())))
            .await
            .transpose()?;
        let statuses = match (&loaded, &resource) {
            (Some(loaded), _) => loaded.statuses.clone(),
            (_, resource) => resource.as_ref().map(|it| it.statuses()).unwrap_or_default(),
        };
        grants.earlier_secrets = earlier_secrets(&statuses);
        let mut peers = source.peers();
        // With no role granted, the bindings that a policy made earlier are still ours to delete.
        let has_policies = peers.follows != Follows::Nothing;
        let caches = Arc::new(Caches::fill(watches, &grants, has_policies).await?);
        if resource.is_none() && has_policies {
            let mut own = Vec::from_iter(documents.iter().map(|request| request.name.clone()));
            own.extend(loaded.iter().flat_map(|loaded| loaded.engine.names()));
            peers = look_for_peers(&peers, &own, cluster.client().await?).await;
        }
        let grants = Arc::new(grants);
        let empty = Active::new(Engine::new(Vec::new(), peers, grants.clone()), metrics.clone());
        let rollout = Rollout { serving: Serving::new(empty), grants, caches, ledger, metrics };
        if let Some(loaded) = loaded {
            rollout.start_with(loaded, &modules).await?;
        }
        if let Some(file) = file {
            background.spawn(file.follow(rollout.clone(), modules.clone(), hangup));
        }
        if let Some(resource) = resource.clone() {
            background.spawn(resource.follow(rollout.clone(), modules.clone()));
        }

        let mut replica = Self { _admin: Some(admin.clone()), ..Self::default() };
        let names = resource.as_ref().map(|resource| resource.source.names.clone());
        let Rollout { grants, caches, .. } = &rollout;
        match (is_enabled(&options.controllers, TOKENS), issuer) {
            (true, Some(issuer)) => {
                let client = cluster.client_for(TOKENS).await?;
                let tokens =
                    TokenController::start(client, watches, caches.clone(), grants, issuer);
                replica.tokens = Some(Arc::new(tokens.await?));
            }
            (true, None) => tracing::info!(
                "the token controller is off: there is no --service-account-private-key-file"
            ),
            (false, _) => {}
        }
        if is_enabled(&options.controllers, ACCOUNTS) {
            let follower = resource.filter(|_| !options.dry_run);
            let client = cluster.client_for(ACCOUNTS).await?;
            let lease = (options.leader.leader_elect).then(|| {
                format!("{}/{}", options.leader.namespace(&client), options.leader.resource_name)
            });
            let keeper = Arc::new(Keeper::new(modules.clone(), &options.leader.resource_name));
            replica.accounts = Some(AccountController {
                client,
                plan_flags: source.flags() + &grants.flags() + &cluster.flags(),
                reports: cluster.client_for("reports").await?,
                rollout: rollout.clone(),
                statuses,
                status: follower.map(|follower| {
                    StatusWriter::new(follower, rollout.clone(), lease, keeper.clone())
                }),
                keeper,
                resync_period: options.resync_period,
            });
        }
        replica.registrar =
            webhook::start(&options.webhook, &rollout, &modules, watches, names, background)
                .await?;
        anyhow::ensure!(
            replica.tokens.is_some() || replica.accounts.is_some() || replica.registrar.is_some(),
            "there is nothing to run; enable a controller with --controllers"
        );
        if options.leader.leader_elect && !options.dry_run {
            replica.elector = Some(Elector::start(&options.leader, cluster, watches).await?);
        }
        admin.started(rollout, replica.registrar.as_ref().map(|it| it.identity.clone()));
        Ok(replica)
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
                () = elector.hold(&fence) => self.accounts.iter().for_each(|accounts| accounts.rollout.step_down()),
            }
        }
        elector.release().await;
        completion
    }

    async fn lead(&self, leadership: &Leadership) -> anyhow::Result<Completion> {
        let stop = &leadership.stop;
        let tokens = OptionFuture::from(self.tokens.as_ref().map(|it| it.run(leadership)));
        let accounts = OptionFuture::from(self.accounts.as_ref().map(|it| it.run(leadership)));
        let hooks =
            OptionFuture::from(self.registrar.as_ref().map(|registrar| registrar.lead(leadership)));
        let (tokens, accounts, _) = tokio::try_join!(
            async { tokens.await.transpose() },
            async { accounts.await.transpose() },
            // This has nothing to drain.
            async { Ok(stop.run_until_cancelled(hooks).await) },
        )?;
        Ok(tokens.max(accounts).unwrap_or(Completion::Converged))
    }
}
