//! Notices that files have changed, and waits until they are whole.
//!
//! A change is found by comparing each path's metadata, because events miss a folder or a symlink
//! that is replaced on the way to it, a network file system, and a node that is out of inotify
//! instances. Events tell only what metadata cannot: whether a writer still has the file open.

use notify::event::{AccessKind, AccessMode, ModifyKind};
use notify::{Config, Event, EventKind, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use parking_lot::Mutex;
use std::collections::HashSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use tokio::time::sleep;

const POLL: Duration = Duration::from_millis(200);
/// For how many polls the files must be still before they are read.
const QUIET_POLLS: u32 = 2;
const POLLS_BEFORE_LOGGING: u32 = 5;
/// How long to wait for a writer that never closes the file.
const MOST_POLLS_FOR_WRITER: u32 = 300;

pub struct FileWatch {
    files: Vec<(PathBuf, Option<Stamp>)>,
    /// The files that were written to and not closed since.
    open_files: Arc<Mutex<HashSet<PathBuf>>>,
    /// Without it, the quiet time alone has to do.
    watcher: Option<RecommendedWatcher>,
}

#[derive(PartialEq)]
struct Stamp {
    device: u64,
    inode: u64,
    size: u64,
    changed_at: (i64, i64),
}

/// `None`: there is no such file.
fn stamp(path: &Path) -> Option<Stamp> {
    let file = path.metadata().ok()?;
    let changed_at = (file.ctime(), file.ctime_nsec());
    Some(Stamp { device: file.dev(), inode: file.ino(), size: file.size(), changed_at })
}

/// As events spell it.
fn real_path(path: &Path) -> PathBuf {
    path.canonicalize().or_else(|_| std::path::absolute(path)).unwrap_or_default()
}

impl Default for FileWatch {
    fn default() -> Self {
        let open_files: Arc<Mutex<HashSet<PathBuf>>> = Arc::default();
        let noted = open_files.clone();
        let handler = move |event: notify::Result<Event>| {
            if let Ok(event) = event {
                note_writer(event, &mut noted.lock());
            }
        };
        let kinds = EventKindMask::CORE | EventKindMask::ACCESS_CLOSE;
        let watcher = RecommendedWatcher::new(handler, Config::default().with_event_kinds(kinds));
        Self { files: Vec::new(), open_files, watcher: watcher.ok() }
    }
}

fn note_writer(event: Event, open_files: &mut HashSet<PathBuf>) {
    match event.kind {
        // Only Linux tells when a file is closed.
        EventKind::Modify(ModifyKind::Data(_)) if cfg!(target_os = "linux") => {
            open_files.extend(event.paths);
        }
        EventKind::Access(AccessKind::Close(AccessMode::Write))
        | EventKind::Modify(ModifyKind::Name(_))
        | EventKind::Remove(_) => open_files.retain(|path| !event.paths.contains(path)),
        _ => {}
    }
}

impl FileWatch {
    pub fn clear(&mut self) {
        self.files.clear();
    }

    /// Call it before reading the file, so that no change falls between the two.
    pub fn track(&mut self, path: &Path) {
        if let (Some(watcher), Some(folder)) = (&mut self.watcher, real_path(path).parent()) {
            let _ = watcher.watch(folder, RecursiveMode::NonRecursive);
        }
        self.files.push((path.to_owned(), stamp(path)));
    }

    pub async fn changed(&mut self) {
        while !self.has_changed() {
            sleep(POLL).await;
        }
    }

    /// Waits until the files have stopped changing and nobody is writing them.
    pub async fn settled(&mut self) {
        let mut quiet = 0;
        while quiet < QUIET_POLLS || (self.is_being_written() && quiet < MOST_POLLS_FOR_WRITER) {
            if quiet == POLLS_BEFORE_LOGGING {
                tracing::info!("waiting for a writer to close a file");
            }
            for (path, known) in &mut self.files {
                *known = stamp(path);
            }
            sleep(POLL).await;
            quiet = if self.has_changed() { 0 } else { quiet + 1 };
        }
        self.open_files.lock().clear();
    }

    fn has_changed(&self) -> bool {
        self.files.iter().any(|(path, known)| stamp(path) != *known)
    }

    fn is_being_written(&self) -> bool {
        self.files.iter().any(|(path, _)| self.open_files.lock().contains(&real_path(path)))
    }
}
