//! Follows `--policy FILE`.

use super::{Refusal, Rollout, load, retry_delay};
use crate::document::{ModuleRef, PolicyDocument, Spec};
use crate::file_watch::FileWatch;
use crate::modules::Modules;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use tokio::signal::unix::Signal;

pub struct FileFollower {
    file: PathBuf,
    watch: FileWatch,
}

impl FileFollower {
    /// Make it before the first load, so that it notices edits made during start-up.
    pub async fn new(file: &Path) -> Self {
        let mut follower = Self { file: file.to_owned(), watch: FileWatch::default() };
        let _ = follower.read().await;
        follower
    }

    pub async fn follow(mut self, rollout: Rollout, modules: Arc<Modules>, mut hangup: Signal) {
        let mut spec: Option<Result<Spec, Refusal>> = None;
        loop {
            // Offers the spec, again while that may help.
            let attempt = async {
                for (failures, spec) in (0..).zip(spec.iter().cycle()) {
                    let candidate =
                        async { load(&modules, &spec.clone()?, Some(&self.file)).await };
                    if !rollout
                        .offer(candidate.await, None)
                        .await
                        .is_err_and(|it| it.is_transient())
                    {
                        break;
                    }
                    tokio::time::sleep(retry_delay(failures)).await;
                }
                std::future::pending().await
            };
            // A newer edit drops the attempt in progress, so the last one wins.
            tokio::select! {
                biased;
                () = self.watch.changed() => {}
                _ = hangup.recv() => {}
                () = attempt => {}
            }
            self.watch.settled().await;
            spec = Some(self.read().await);
        }
    }

    async fn read(&mut self) -> Result<Spec, Refusal> {
        self.watch.clear();
        self.watch.track(&self.file);
        let document = PolicyDocument::read(&self.file).await;
        let spec = document.map_err(|error| Refusal::InvalidSpec(error.to_string()))?.spec;
        if let ModuleRef::File(module) = &spec.module {
            self.watch.track(&self.file.with_file_name(module));
        }
        Ok(spec)
    }
}
