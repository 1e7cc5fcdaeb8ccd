//! Where programs and ports come from.

use std::env;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// The folder of the profile that this program was built in, such as `target/debug`.
pub fn build_dir() -> PathBuf {
    let program = env::current_exe().unwrap();
    let is_nested = |dir: &&Path| dir.ends_with("deps") || dir.ends_with("examples");
    program.ancestors().skip(1).find(|dir| !is_nested(dir)).unwrap().to_owned()
}

pub fn sakeeper_binary() -> PathBuf {
    let path = env::var_os("SAKEEPER_BIN").map_or(build_dir().join("sakeeper"), PathBuf::from);
    assert!(path.is_file(), "{} is not built; run `make build`", path.display());
    path
}

/// Looks in `KUBEBUILDER_ASSETS`, then on PATH, then in the checkout's tool environment.
pub fn tool(name: &str) -> Command {
    let mut dirs: Vec<PathBuf> =
        env::var_os("KUBEBUILDER_ASSETS").into_iter().map(Into::into).collect();
    dirs.extend(env::split_paths(&env::var_os("PATH").unwrap_or_default()));
    dirs.extend([".tools/env/bin", ".tools/test/bin"].map(|dir| repository().join(dir)));
    let found = dirs.iter().map(|dir| dir.join(name)).find(|path| path.is_file());
    let mut command = Command::new(found.unwrap_or_else(|| {
        panic!("{name} is not installed; run `make tools test-tools`, or put it on PATH")
    }));
    command.env("KUBECONFIG", "/dev/null");
    command
}

/// A port below the ephemeral range, so that no outgoing connection takes it before it is used.
pub fn free_port() -> u16 {
    static HANDED_OUT: AtomicU32 = AtomicU32::new(0);
    loop {
        let offset = std::process::id().wrapping_mul(997) % 12_000
            + HANDED_OUT.fetch_add(1, Ordering::Relaxed);
        let port = (20_000 + offset % 12_000) as u16;
        if TcpListener::bind(("127.0.0.1", port)).is_ok() {
            return port;
        }
    }
}

/// An HTTP client for our own loopback servers, whose certificates are self-signed.
pub fn http() -> reqwest::blocking::Client {
    let builder =
        reqwest::blocking::Client::builder().no_proxy().tls_danger_accept_invalid_certs(true);
    builder.timeout(std::time::Duration::from_secs(120)).build().unwrap()
}
