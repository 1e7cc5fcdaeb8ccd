//! Puts the pipeline together and runs it: `sakeeper run`.

mod admin;
mod descriptors;
mod leader;
mod options;
mod signals;
mod startup;

pub use options::{Reach, RunOptions};

use crate::cluster::Watches;
use crate::controller::{Standing, Term};
use crate::webhook::{self, Webhook};
use admin::{Admin, Check};
use anyhow::bail;
use descriptors::Controllers;
use leader::Elector;
use startup::Context;
use std::sync::Arc;
use tokio::task::JoinSet;

/// Ends with `Unfinished` only if `--once` left something undone.
pub async fn run(options: RunOptions) -> anyhow::Result<Standing> {
    let stop = signals::stop_on_signal()?;
    let RunOptions { once, dry_run, workers, .. } = options;
    let mut background = JoinSet::new();
    let standing = match stop.run_until_cancelled(Replica::start(options, &mut background)).await {
        None => Standing::Unfinished,
        Some(replica) => {
            let term = Term { stop, fence: None, workers: workers.into(), once, dry_run };
            tokio::select! {
                standing = replica?.serve(term) => standing?,
                Some(ended) = background.join_next() => bail!("a background task has ended: {ended:?}"),
            }
        }
    };
    Ok(if once { standing } else { Standing::Converged })
}

struct Replica {
    context: Context,
    controllers: Controllers,
    elector: Option<Elector>,
}

impl Replica {
    /// Gets as far as a standby goes: warm caches, a compiled policy, and no writes.
    async fn start(options: RunOptions, background: &mut JoinSet<()>) -> anyhow::Result<Self> {
        options.leader.validate()?;
        let connection = options.loader.cluster.connect().await?;
        // One pass needs no watches, unless it may have to wait for its turn.
        let period =
            (!options.once || options.leader.leader_elect).then_some(options.watch_timeout);
        let watches = Arc::new(Watches::new(connection.client("watches")?, period));
        let admin = Admin::new(watches.clone());
        if !options.once {
            admin.listen(options.admin_address).await?;
        }
        let context = Context::prepare(options, connection, watches, background).await?;
        let Context { options, connection, watches, .. } = &context;

        let mut controllers = Controllers::new();
        for descriptor in descriptors::enabled(&options.controllers) {
            controllers
                .extend((descriptor.start)(&context, connection.client(descriptor.name)?).await?);
        }
        let serving = context.serving.clone();
        let mut checks: Vec<Check> = vec![Box::new(move || {
            serving.active().is_none().then(|| "no policy is loaded".to_owned())
        })];
        if let Some(Webhook { registrar, identity }) =
            webhook::start(&options.webhook, context.surroundings(), background).await?
        {
            controllers.push(registrar);
            checks.push(Box::new(move || {
                (!identity.is_ready()).then(|| "the webhook has no certificate".to_owned())
            }));
        }
        if controllers.is_empty() {
            bail!("there is nothing to run; enable a controller with --controllers");
        }
        let elector = if options.leader.leader_elect && !options.dry_run {
            Some(Elector::start(&options.leader, connection, watches).await?)
        } else {
            None
        };
        admin.started(checks);
        Ok(Self { context, controllers, elector })
    }

    /// Leads whenever it may. Losing the Lease makes it a standby again, with its caches warm.
    async fn serve(self, term: Term) -> anyhow::Result<Standing> {
        let Some(mut elector) = self.elector else { return lead(&self.controllers, term).await };
        let mut standing = Ok(Standing::Unfinished);
        while let Some(fence) = term.stop.run_until_cancelled(elector.acquire()).await {
            let fence = fence?;
            let term = Term { fence: Some(fence.clone()), ..term.clone() };
            tokio::select! {
                ended = lead(&self.controllers, term) => {
                    standing = ended;
                    break;
                }
                () = elector.hold(&fence) => self.context.serving.ledger.clear(),
            }
        }
        elector.release().await;
        standing
    }
}

async fn lead(controllers: &Controllers, term: Term) -> anyhow::Result<Standing> {
    let running = controllers.iter().map(|controller| controller.clone().run(term.clone()));
    let standings = futures::future::try_join_all(running).await?;
    Ok(if standings.contains(&Standing::Unfinished) {
        Standing::Unfinished
    } else {
        Standing::Converged
    })
}
