//! Compiled modules on disk. Any trouble here costs only a recompile.
//!
//! This uses cacache because wasmtime's own cache has no checksum, so it would run a damaged entry.

use std::cmp::Reverse;
use std::fs::{self, DirBuilder};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::PathBuf;
use wasmtime::Engine;
use wasmtime::component::Component;

const MAX_ENTRIES: usize = 16;

/// `sakeeper` in the user's cache folder.
pub fn default_cache_dir() -> Option<PathBuf> {
    Some(dirs::cache_dir()?.join("sakeeper"))
}

pub struct DiskCache {
    dir: PathBuf,
}

impl DiskCache {
    /// The entries are native code, so a folder that anyone else can enter is not used.
    pub fn open(dir: PathBuf) -> Option<Self> {
        let created = DirBuilder::new().recursive(true).mode(0o700).create(&dir);
        let metadata = created.and_then(|()| fs::metadata(&dir));
        if !metadata.is_ok_and(|metadata| is_private(&metadata)) {
            tracing::debug!("not caching modules: {} is unwritable or not private", dir.display());
            return None;
        }
        Some(Self { dir })
    }

    pub fn load(&self, engine: &Engine, module_digest: &str) -> Option<Component> {
        let compiled = cacache::read_sync(&self.dir, key(engine, module_digest)).ok()?;
        #[allow(unsafe_code, reason = "wasmtime cannot verify native code")]
        // SAFETY: only this user can write in the folder, and the checksum that cacache tested
        // shows that this is the whole of what `store` serialised for this module.
        unsafe { Component::deserialize(engine, compiled) }.ok()
    }

    pub fn store(&self, component: &Component, module_digest: &str) {
        if let Err(error) = self.write(component, module_digest) {
            tracing::debug!("cannot cache the module in {}: {error}", self.dir.display());
        }
        self.evict_oldest();
    }

    fn write(&self, component: &Component, module_digest: &str) -> wasmtime::Result<()> {
        let key = key(component.engine(), module_digest);
        // cacache appends to its index, where a damaged line could hide the new one.
        self.remove(&key);
        cacache::write_sync(&self.dir, key, component.serialize()?)?;
        Ok(())
    }

    /// Only entries are removed, because the folder may also hold the default `--keep-dir`.
    fn evict_oldest(&self) {
        let mut entries: Vec<_> = cacache::list_sync(&self.dir).flatten().collect();
        entries.sort_by_key(|entry| Reverse(entry.time));
        for entry in entries.iter().skip(MAX_ENTRIES) {
            self.remove(&entry.key);
        }
    }

    fn remove(&self, key: &str) {
        // It fails if there is no such entry, as when another process has removed it.
        let _ = cacache::RemoveOpts::new().remove_fully(true).remove_sync(&self.dir, key);
    }
}

/// Compiled code fits only the wasmtime, the settings and the processor that it was made for.
fn key(engine: &Engine, module_digest: &str) -> String {
    let mut compiler = DefaultHasher::new();
    engine.precompile_compatibility_hash().hash(&mut compiler);
    format!("{module_digest} {}", compiler.finish())
}

fn is_private(metadata: &fs::Metadata) -> bool {
    metadata.uid() == rustix::process::geteuid().as_raw() && metadata.mode() & 0o077 == 0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn eviction_leaves_the_newest_entries_and_the_kept_modules() {
        let parent = tempfile::tempdir().unwrap();
        let cache = DiskCache::open(parent.path().join("cache")).unwrap();
        fs::create_dir(cache.dir.join("kept")).unwrap();
        for number in 0..MAX_ENTRIES + 2 {
            cacache::write_sync(&cache.dir, number.to_string(), number.to_string()).unwrap();
            // An entry's time is in milliseconds.
            std::thread::sleep(std::time::Duration::from_millis(2));
        }
        cache.evict_oldest();
        assert_eq!(cacache::list_sync(&cache.dir).count(), MAX_ENTRIES);
        assert!(cacache::read_sync(&cache.dir, "1").is_err());
        assert!(cacache::read_sync(&cache.dir, "2").is_ok());
        assert!(cache.dir.join("kept").exists());
    }
}
