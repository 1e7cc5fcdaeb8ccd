//! Follows `--policy FILE`.

use super::{Serving, retry_delay};
use crate::document::{self, ModuleRef, PolicyDocument, Spec};
use crate::source::{FileWatch, Loader, Refusal};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use tokio::signal::unix::Signal;

pub struct FileFollower {
    file: PathBuf,
    watch: FileWatch,
}

impl FileFollower {
    /// Make it before the first load, so that it notices edits made during start-up.
    pub fn new(file: &Path) -> Self {
        let mut follower = Self { file: file.to_owned(), watch: FileWatch::default() };
        let _ = follower.read();
        follower
    }

    pub async fn follow(mut self, serving: Arc<Serving>, loader: Arc<Loader>, mut hangup: Signal) {
        let mut spec: Option<Result<Spec, Refusal>> = None;
        loop {
            // A newer edit drops the attempt in progress, so the last one wins.
            tokio::select! {
                biased;
                () = self.watch.changed() => {}
                _ = hangup.recv() => {}
                () = attempt(&serving, &loader, &self.file, spec) => {}
            }
            self.watch.settled().await;
            spec = Some(self.read());
        }
    }

    fn read(&mut self) -> Result<Spec, Refusal> {
        self.watch.clear();
        self.watch.track(&self.file);
        let document = document::read(&self.file, PolicyDocument::parse);
        let spec = document.map_err(|error| Refusal::InvalidSpec(error.to_string()))?.spec;
        if let ModuleRef::File(module) = &spec.module {
            self.watch.track(&self.file.with_file_name(module));
        }
        Ok(spec)
    }
}

/// Offers the spec, again while that may help, and then waits to be dropped.
async fn attempt(
    serving: &Arc<Serving>,
    loader: &Loader,
    file: &Path,
    spec: Option<Result<Spec, Refusal>>,
) {
    if let Some(spec) = spec {
        for failures in 0.. {
            let candidate = async { loader.load(&spec.clone()?, Some(file)).await };
            match serving.offer(candidate.await, None).await {
                Err(refusal) if refusal.is_transient() => {
                    tokio::time::sleep(retry_delay(failures)).await
                }
                _ => break,
            }
        }
    }
    std::future::pending().await
}
