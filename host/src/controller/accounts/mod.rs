//! The controller that gives each namespace what the policy wants for it.

mod apply;
mod events;
mod fights;
mod reconcile;

use super::queue::{Lane, Queue};
use super::{Controller, Standing, Term, workers};
use crate::cluster::Client;
use crate::ledger::Ledger;
use crate::model::text::counted;
use crate::swap::Serving;
use crate::telemetry::log::Progress;
use futures::FutureExt;
use futures::future::BoxFuture;
use reconcile::Reconciler;
use std::sync::Arc;

pub struct AccountController {
    pub client: Client,
    /// For Events, which must not use up the rate limit of real work.
    pub events: Client,
    pub serving: Arc<Serving>,
}

impl Controller for AccountController {
    fn run(self: Arc<Self>, term: Term) -> BoxFuture<'static, anyhow::Result<Standing>> {
        async move { self.serve(term).await }.boxed()
    }
}

impl AccountController {
    async fn serve(&self, term: Term) -> anyhow::Result<Standing> {
        let Serving { caches, ledger, .. } = &*self.serving;
        if term.stop.run_until_cancelled(self.serving.first_policy()).await.is_none() {
            return Ok(Standing::Unfinished);
        }
        let queue = Queue::new("serviceaccount");
        let (live, swept) = (queue.clone(), queue.clone());
        let _events = caches.subscribe(move |name| live.add(name, Lane::Live));
        let _swaps = self.serving.on_swap(move |name| swept.add(name, Lane::Background));
        let namespaces = caches.namespaces.buckets();
        ledger.begin_sweep(&namespaces);
        let total = namespaces.len();
        namespaces.into_iter().for_each(|name| queue.add(&name, Lane::Background));

        let troubled = (!term.once && !term.dry_run).then(|| Queue::new("events"));
        let reconciler = Reconciler {
            troubled: troubled.clone(),
            client: self.client.fenced(term.fence.clone()),
            serving: self.serving.clone(),
            queue: queue.clone(),
            fights: Default::default(),
            term: term.clone(),
        };
        let reporting = async {
            match &troubled {
                Some(queue) => {
                    events::announce(self.events.fenced(term.fence.clone()), &self.serving, queue)
                        .await
                }
                None if term.once => show_progress(ledger, total).await,
                None => std::future::pending().await,
            }
        };
        let standing = tokio::select! {
            standing = workers::work(&queue, Arc::new(reconciler), &term) => standing?,
            never = reporting => match never {},
        };
        let counts = ledger.counts();
        if term.once {
            tracing::info!(
                "{} in scope, {} failing, {} held",
                counted(counts.in_scope, "namespace"),
                counts.failing,
                counted(counts.held_removals, "removal"),
            );
        }
        Ok(if counts.failing + counts.held_removals > 0 { Standing::Unfinished } else { standing })
    }
}

async fn show_progress(ledger: &Ledger, total: usize) -> std::convert::Infallible {
    let progress = Progress::start("reconciling");
    loop {
        progress.namespaces(total - ledger.unswept().unwrap_or(total), total);
        tokio::time::sleep(std::time::Duration::from_millis(100)).await;
    }
}
