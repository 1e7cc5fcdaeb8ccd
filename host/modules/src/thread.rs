//! For work that must not run on tokio's blocking threads, which are shared and live on.

use std::io;

/// Dropping the future leaves the work running. It fails if no thread starts, or the work panics.
pub async fn on_own_thread<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> io::Result<T> {
    let (done, result) = tokio::sync::oneshot::channel();
    std::thread::Builder::new().spawn(move || drop(done.send(work())))?;
    result.await.map_err(|_| io::Error::other("a thread crashed"))
}
