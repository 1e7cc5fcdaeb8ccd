use std::time::Duration;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

/// Within a pod's default grace period of 30 s.
const LONGEST_DRAIN: Duration = Duration::from_secs(20);

/// The first SIGTERM or SIGINT cancels the token, so that work drains. A second one aborts.
pub fn stop_on_signal() -> std::io::Result<CancellationToken> {
    let stop = CancellationToken::new();
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let token = stop.clone();
    tokio::spawn(async move {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
        tracing::info!("stopping once the work in progress is done");
        token.cancel();
        let code = tokio::select! {
            _ = terminate.recv() => 1,
            _ = interrupt.recv() => 1,
            () = tokio::time::sleep(LONGEST_DRAIN) => 0,
        };
        // Each write is whole by itself, so the next start finishes what this leaves.
        tracing::warn!("stopping without waiting any longer");
        std::process::exit(code);
    });
    Ok(stop)
}
