//! Compiled modules on disk. Any trouble here costs only a recompile.
//!
//! wasmtime's own cache neither checks who may write to its folder nor what it reads back.

use crate::model::{digest, short_hash};
use std::fs::{self, DirBuilder, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::PathBuf;
use std::time::SystemTime;
use wasmtime::Engine;
use wasmtime::component::Component;

const ENTRIES: usize = 16;
const EXTENSION: &str = "compiled";

/// `$XDG_CACHE_HOME/sakeeper`, or `~/.cache/sakeeper`.
pub fn default_cache_dir() -> Option<PathBuf> {
    let absolute = |name| std::env::var_os(name).map(PathBuf::from).filter(|dir| dir.is_absolute());
    let base = absolute("XDG_CACHE_HOME").or_else(|| Some(absolute("HOME")?.join(".cache")))?;
    Some(base.join("sakeeper"))
}

pub(super) struct DiskCache(PathBuf);

impl DiskCache {
    /// The entries are native code, so a folder that anyone else can enter is not used.
    pub fn open(dir: PathBuf) -> Option<Self> {
        let created = DirBuilder::new().recursive(true).mode(0o700).create(&dir);
        let usable = created.and_then(|()| fs::metadata(&dir)).is_ok_and(|dir| is_private(&dir));
        if !usable {
            tracing::debug!("not caching modules: {} is unwritable or not private", dir.display());
        }
        usable.then_some(Self(dir))
    }

    pub fn load(&self, engine: &Engine, module_digest: &str) -> Option<Component> {
        let mut file = File::open(self.path(engine, module_digest)).ok()?;
        file.metadata().ok().filter(is_private)?;
        let mut entry = Vec::new();
        io::Read::read_to_end(&mut file, &mut entry).ok()?;
        let (header, compiled) = entry.split_at(entry.iter().position(|&byte| byte == b'\n')? + 1);
        if header != Self::header(module_digest, compiled).as_bytes() {
            return None;
        }
        let _ = file.set_modified(SystemTime::now());
        #[allow(unsafe_code, reason = "wasmtime cannot verify native code")]
        // SAFETY: only this user can have written the file, and its checksum shows that it is
        // the whole of what `store` serialised for this module.
        unsafe { Component::deserialize(engine, compiled) }.ok()
    }

    pub fn store(&self, component: &Component, module_digest: &str) {
        if let Err(error) = self.write(component, module_digest).and_then(|()| self.evict()) {
            tracing::debug!("cannot cache the module in {}: {error}", self.0.display());
        }
    }

    fn write(&self, component: &Component, module_digest: &str) -> io::Result<()> {
        let compiled = component.serialize().map_err(io::Error::other)?;
        let mut file = tempfile::NamedTempFile::new_in(&self.0)?;
        file.write_all(Self::header(module_digest, &compiled).as_bytes())?;
        file.write_all(&compiled)?;
        file.persist(self.path(component.engine(), module_digest))?;
        Ok(())
    }

    fn evict(&self) -> io::Result<()> {
        let mut entries: Vec<(SystemTime, PathBuf)> = (fs::read_dir(&self.0)?.flatten())
            .filter_map(|entry| Some((entry.metadata().ok()?.modified().ok()?, entry.path())))
            .filter(|(_, path)| path.extension().is_some_and(|extension| extension == EXTENSION))
            .collect();
        entries.sort();
        entries.iter().rev().skip(ENTRIES).try_for_each(|(_, path)| fs::remove_file(path))
    }

    fn header(module_digest: &str, compiled: &[u8]) -> String {
        format!("{module_digest} {}\n", digest(compiled))
    }

    fn path(&self, engine: &Engine, module_digest: &str) -> PathBuf {
        let mut compiler = DefaultHasher::new();
        engine.precompile_compatibility_hash().hash(&mut compiler);
        let key = format!("{module_digest} {}", compiler.finish());
        self.0.join(short_hash(key.as_bytes(), 32)).with_extension(EXTENSION)
    }
}

fn is_private(metadata: &fs::Metadata) -> bool {
    metadata.uid() == rustix::process::geteuid().as_raw() && metadata.mode() & 0o077 == 0
}
