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
    /// As last read, and those that were taken out and are withdrawn.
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

    /// A policy that is alone has been loaded already.
    pub async fn follow(mut self, rollout: Rollout, modules: Arc<Modules>, mut hangup: Signal) {
        let mut follower = Follower::new(rollout.clone(), modules, Default::default());
        let is_editable =
            |it: &Request| matches!(it.best_spec().module, ModuleRef::ConfigMap { .. });
        if rollout.is_set() || self.requests.iter().any(is_editable) {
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
            self.read_again(&rollout).await;
            // A module may have changed where its document has not.
            self.requests.iter_mut().for_each(|request| request.generation = generation);
            if self.requests.len() > 1 && !rollout.is_set() {
                rollout.allow_several().await;
            }
            follower.follow(self.requests.clone()).await;
        }
    }

    /// Where a file cannot be read, each policy that it had is refused and stays.
    async fn read_again(&mut self, rollout: &Rollout) {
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
        for earlier in self
            .requests
            .iter()
            .filter(|_| rollout.is_set() || requests.len() > 1)
            .collect::<Vec<_>>()
        {
            let is_gone = !requests.iter().any(|request| request.name == earlier.name);
            if let Some(member) = rollout.incumbent(&earlier.name).filter(|_| is_gone) {
                let mut gone = earlier.clone();
                (gone.spec, gone.is_withdrawn) = (Ok((*member.spec).clone()), true);
                requests.extend(Some(gone).filter(Request::withdraws));
            }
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
