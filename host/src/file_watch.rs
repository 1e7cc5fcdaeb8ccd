//! Notices that files have changed, and waits until they are whole.
//!
//! It polls, because following a path through renames and symlink flips with events alone is
//! where file watchers go wrong. Events only tell whether a writer is still at work.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;
use tokio::time::sleep;

const POLL: Duration = Duration::from_millis(200);
/// How many quiet polls to wait for a writer that never closes the file.
const PATIENCE: u32 = 300;

#[derive(Default)]
pub struct FileWatch {
    files: Vec<(PathBuf, Stamp)>,
    writers: Writers,
}

/// Device, inode, size and change time. `None`: there is no such file.
type Stamp = Option<(u64, u64, u64, i64, i64)>;

fn stamp(path: &Path) -> Stamp {
    let file = path.metadata().ok()?;
    Some((file.dev(), file.ino(), file.size(), file.ctime(), file.ctime_nsec()))
}

impl FileWatch {
    pub fn clear(&mut self) {
        self.files.clear();
    }

    /// Call it before reading the file, so that no change falls between the two.
    pub fn track(&mut self, path: &Path) {
        self.writers.track(path);
        self.files.push((path.to_owned(), stamp(path)));
    }

    pub fn has_changed(&self) -> bool {
        self.files.iter().any(|(path, known)| stamp(path) != *known)
    }

    pub async fn changed(&mut self) {
        while !self.has_changed() {
            sleep(POLL).await;
            self.writers.any_at_work();
        }
    }

    /// Waits until the files have stopped changing and nobody is writing them.
    pub async fn settled(&mut self) {
        let mut quiet_polls = 0;
        while quiet_polls < 2 || (self.writers.any_at_work() && quiet_polls < PATIENCE) {
            if quiet_polls == 5 {
                tracing::info!("waiting for a writer to close a file");
            }
            self.files.iter_mut().for_each(|(path, known)| *known = stamp(path));
            sleep(POLL).await;
            quiet_polls = if self.has_changed() { 0 } else { quiet_polls + 1 };
        }
        self.writers.forget();
    }
}

#[cfg(target_os = "linux")]
use linux::Writers;

#[cfg(target_os = "linux")]
mod linux {
    use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
    use std::collections::HashMap;
    use std::mem::MaybeUninit;
    use std::os::fd::OwnedFd;
    use std::os::unix::ffi::OsStrExt;
    use std::path::Path;

    #[derive(Default)]
    pub struct Writers {
        inotify: Option<OwnedFd>,
        /// By folder and file name: whether it was modified and not closed since.
        open: HashMap<(i32, Vec<u8>), bool>,
    }

    impl Writers {
        /// Where inotify is not to be had, the quiet time alone has to do.
        pub fn track(&mut self, path: &Path) -> Option<()> {
            if self.inotify.is_none() {
                self.inotify = inotify::init(CreateFlags::NONBLOCK | CreateFlags::CLOEXEC).ok();
            }
            let path = path.canonicalize().or_else(|_| std::path::absolute(path)).ok()?;
            let events = WatchFlags::MODIFY | WatchFlags::CLOSE_WRITE | WatchFlags::MOVED_TO;
            let folder = inotify::add_watch(self.inotify.as_ref()?, path.parent()?, events).ok()?;
            self.open.entry((folder, path.file_name()?.as_bytes().to_vec())).or_default();
            Some(())
        }

        pub fn any_at_work(&mut self) -> bool {
            let Some(inotify) = &self.inotify else { return false };
            let mut buffer = [MaybeUninit::uninit(); 4096];
            let mut events = inotify::Reader::new(inotify, &mut buffer);
            while let Ok(event) = events.next() {
                let name = event.file_name().map(|name| name.to_bytes().to_vec());
                if event.events().contains(ReadFlags::IGNORED) {
                    self.open.retain(|(folder, _), _| *folder != event.wd());
                } else if let Some(open) =
                    name.and_then(|name| self.open.get_mut(&(event.wd(), name)))
                {
                    *open = event.events().contains(ReadFlags::MODIFY);
                }
            }
            self.open.values().any(|open| *open)
        }

        pub fn forget(&mut self) {
            self.open.values_mut().for_each(|open| *open = false);
        }
    }
}

#[cfg(not(target_os = "linux"))]
#[derive(Default)]
struct Writers {}

#[cfg(not(target_os = "linux"))]
impl Writers {
    fn track(&mut self, _: &Path) {}

    fn any_at_work(&mut self) -> bool {
        false
    }

    fn forget(&mut self) {}
}
