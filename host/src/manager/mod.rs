//! Puts the pipeline together and runs it: `sakeeper run`.

mod admin;
mod options;
mod signals;
mod startup;

pub use options::{Reach, RunOptions};

use crate::cluster::Watches;
use crate::controller::accounts::AccountController;
use crate::controller::status::StatusWriter;
use crate::controller::{Controller, Standing, Term};
use admin::Admin;
use anyhow::bail;
use startup::Context;
use std::sync::Arc;
use tokio::task::JoinSet;

pub async fn run(options: RunOptions) -> anyhow::Result<Standing> {
    let stop = signals::stop_on_signal()?;
    let RunOptions { once, dry_run, workers, .. } = options;
    let connection = options.loader.cluster.connect().await?;
    let period = (!once).then_some(options.watch_timeout);
    let watches = Arc::new(Watches::new(connection.client("watches")?, period));
    let admin = Admin::new(watches.clone());
    if !once {
        admin.listen(options.admin_address).await?;
    }
    let mut background = JoinSet::new();
    let context = Context::prepare(options, connection, watches, &mut background).await?;
    let (client, serving) =
        (context.connection.client("serviceaccount-controller")?, context.serving);
    let mut controllers: Vec<Arc<dyn Controller>> =
        vec![Arc::new(AccountController { client: client.clone(), serving: serving.clone() })];
    if let Some(follower) = context.resource.filter(|_| !dry_run) {
        let (serving, allowed_roles) = (serving.clone(), context.options.reach.allow_role);
        controllers.push(Arc::new(StatusWriter { client, serving, follower, allowed_roles }));
    }
    admin.started(vec![Box::new(move || {
        serving.active().is_none().then(|| "no policy is loaded".into())
    })]);
    let term = Term { stop, fence: None, workers: workers.into(), once, dry_run };
    let all = futures::future::try_join_all(controllers.into_iter().map(|c| c.run(term.clone())));
    tokio::select! {
        standings = all => Ok(if once { standings?[0] } else { standings.map(|_| Standing::Converged)? }),
        Some(ended) = background.join_next() => bail!("a background task has ended: {ended:?}"),
    }
}
