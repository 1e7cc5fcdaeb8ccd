//! The first SIGTERM or SIGINT lets the work in progress finish. A second one ends the process.

use std::time::Duration;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio_util::sync::CancellationToken;

/// Within a pod's default grace period of 30 s.
const LONGEST_DRAIN: Duration = Duration::from_secs(20);

/// Returns a token that the first signal cancels.
pub fn stop_on_signal() -> std::io::Result<CancellationToken> {
    let terminate = signal(SignalKind::terminate())?;
    let interrupt = signal(SignalKind::interrupt())?;
    let stop = CancellationToken::new();
    tokio::spawn(drain_then_exit(terminate, interrupt, stop.clone()));
    Ok(stop)
}

async fn drain_then_exit(mut terminate: Signal, mut interrupt: Signal, stop: CancellationToken) {
    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    tracing::info!("stopping once the work in progress is done");
    stop.cancel();
    let exit_code = tokio::select! {
        _ = terminate.recv() => 1,
        _ = interrupt.recv() => 1,
        () = tokio::time::sleep(LONGEST_DRAIN) => 0,
    };
    // Each write is whole by itself, so the next start finishes what this leaves.
    tracing::warn!("stopping without waiting any longer");
    std::process::exit(exit_code);
}
