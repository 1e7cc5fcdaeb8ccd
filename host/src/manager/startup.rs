//! Everything that a replica prepares whether or not it leads: caches and a policy.

use super::RunOptions;
use crate::cluster::{Connection, Watches};
use crate::controller::tokens::Issuer;
use crate::source::{Choice, Loader};
use crate::swap::{FileFollower, ResourceFollower, Serving};
use crate::webhook::Surroundings;
use std::sync::Arc;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;

/// What controllers are built from.
pub struct Context {
    pub options: RunOptions,
    pub connection: Connection,
    pub watches: Arc<Watches>,
    pub loader: Arc<Loader>,
    pub serving: Arc<Serving>,
    pub issuer: Option<Arc<Issuer>>,
    /// Present when the policy is a resource that is being followed.
    pub resource: Option<Arc<ResourceFollower>>,
}

impl Context {
    /// Tasks that must run for as long as the process does go into `background`.
    pub async fn prepare(
        options: RunOptions,
        connection: Connection,
        watches: Arc<Watches>,
        background: &mut JoinSet<()>,
    ) -> anyhow::Result<Self> {
        let hangup = signal(SignalKind::hangup())?;
        let issuer = options.tokens.issuer(connection.root_certificates())?.map(Arc::new);
        let loader = Arc::new(options.reach.loader(&options.loader)?);
        let choice = options.policy.choice();
        let (file, resource) = match &choice {
            Choice::File(file) if !options.once => (Some(FileFollower::new(file)), None),
            Choice::Resource(name) if !options.once => {
                (None, Some(ResourceFollower::start(&watches, name).await?))
            }
            _ => (None, None),
        };
        // A resource may come later or be broken. Any other policy has to be good from the start.
        let policy = async {
            if resource.is_some() { Ok(None) } else { choice.load(&loader).await.map(Some) }
        };
        let caches = async { Ok(options.reach.caches(&watches).await?) };
        let (policy, caches) = tokio::try_join!(policy, caches)?;

        let serving = Serving::new(Arc::new(caches));
        if let Some(policy) = policy {
            serving.activate(policy, None).await?;
        }
        if let Some(file) = file {
            background.spawn(file.follow(serving.clone(), loader.clone(), hangup));
        }
        if let Some(resource) = resource.clone() {
            background.spawn(resource.follow(serving.clone(), loader.clone()));
        }
        Ok(Self { options, connection, watches, loader, serving, issuer, resource })
    }

    pub fn surroundings(&self) -> Surroundings<'_> {
        Surroundings {
            connection: &self.connection,
            watches: &self.watches,
            serving: self.serving.clone(),
            loader: self.loader.clone(),
            policy_name: self.resource.as_ref().map(|resource| resource.name.clone()),
        }
    }
}
