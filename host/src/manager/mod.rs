//! Puts the pipeline together and runs it: `sakeeper run`.

mod admin;
mod options;
mod signals;

pub use options::{Reach, RunOptions};

use crate::cluster::Watches;
use crate::controller::accounts::AccountController;
use crate::controller::{Controller, Standing, Term};
use crate::swap::Serving;
use admin::Admin;
use std::sync::Arc;

pub async fn run(options: RunOptions) -> anyhow::Result<Standing> {
    let stop = signals::stop_on_signal()?;
    let connection = options.loader.cluster.connect().await?;
    let period = (!options.once).then_some(options.watch_timeout);
    let watches = Arc::new(Watches::new(connection.client("watches")?, period));
    let admin = Admin::new(watches.clone());
    if !options.once {
        admin.listen(options.admin_address).await?;
    }
    let loader = options.reach.loader(&options.loader)?;
    let choice = options.policy.choice();
    let (policy, caches) = tokio::try_join!(choice.load(&loader), async {
        Ok(options.reach.caches(&watches).await?)
    })?;
    let serving = Serving::new(Arc::new(caches));
    serving.activate(policy, None).await?;
    admin.started(Vec::new());
    let client = connection.client("serviceaccount-controller")?;
    let RunOptions { once, dry_run, .. } = options;
    let term = Term { stop, fence: None, workers: options.workers.into(), once, dry_run };
    let standing = Arc::new(AccountController { client, serving }).run(term).await?;
    Ok(if once { standing } else { Standing::Converged })
}
