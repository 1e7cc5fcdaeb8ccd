//! Follows `--policy FILE`.

use super::source::{check_names, requests_in};
use super::{Follower, Request, Rollout};
use crate::document::ModuleRef;
use crate::file_watch::FileWatch;
use crate::modules::{Modules, bundle_beside};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use tokio::signal::unix::Signal;

pub struct FileFollower {
    files: Vec<PathBuf>,
    watch: FileWatch,
    /// As last read.
    pub requests: Vec<Request>,
}

impl FileFollower {
    /// Make it before the first load, so that it notices edits made during start-up.
    pub async fn new(files: &[PathBuf]) -> anyhow::Result<Self> {
        let mut follower =
            Self { files: files.to_vec(), watch: FileWatch::default(), requests: Vec::new() };
        for file in files {
            let requests = follower.read(file).await?;
            follower.requests.extend(requests);
        }
        check_names(&follower.requests)?;
        Ok(follower)
    }

    pub async fn follow(mut self, rollout: Rollout, modules: Arc<Modules>, mut hangup: Signal) {
        let mut follower = Follower::new(rollout.clone(), modules, Default::default());
        let is_editable =
            |it: &Request| matches!(it.best_spec().module, ModuleRef::ConfigMap { .. });
        // A document that is alone has been loaded already, so that a bad one is an error at the start.
        if rollout.serving.get().is_none() || self.requests.iter().any(is_editable) {
            follower.follow(self.requests.clone()).await;
        } else {
            self.requests.iter().for_each(|request| follower.note_serving(request));
        }
        for generation in 1.. {
            tokio::select! {
                () = self.watch.changed() => {}
                _ = hangup.recv() => follower.forget_tags(),
            }
            self.watch.settled().await;
            self.read_again().await;
            // A module may have changed where its document has not.
            self.requests.iter_mut().for_each(|request| request.generation = generation);
            follower.follow(self.requests.clone()).await;
        }
    }

    /// Where a file cannot be read, each policy that it had is refused and stays.
    async fn read_again(&mut self) {
        self.watch.clear();
        let refused = |request: &Request, why: &anyhow::Error| {
            let mut request = request.clone();
            request.spec = Err(why.to_string());
            request
        };
        let mut requests = Vec::new();
        for file in self.files.clone() {
            match self.read(&file).await {
                Ok(found) => requests.extend(found),
                Err(why) => {
                    let earlier = self.requests.iter().filter(|it| it.file.as_ref() == Some(&file));
                    requests.extend(earlier.map(|it| refused(it, &why)));
                }
            }
        }
        if let Err(why) = check_names(&requests) {
            requests = self.requests.iter().map(|it| refused(it, &why)).collect();
        }
        self.requests = requests;
    }

    async fn read(&mut self, file: &Path) -> anyhow::Result<Vec<Request>> {
        self.watch.track(file);
        let requests = requests_in(file).await?;
        for spec in requests.iter().flat_map(|request| &request.spec) {
            if let ModuleRef::File(module) = &spec.module {
                self.watch.track(&file.with_file_name(module));
                self.watch.track(&bundle_beside(&file.with_file_name(module)));
            }
        }
        Ok(requests)
    }
}
