//! Distance, as a TCP relay that holds each byte for half a round trip.

use std::time::Duration;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep_until};

/// Of 10 ms, because tokio's timer is a millisecond late on average.
const ONE_WAY: Duration = Duration::from_millis(9);

pub struct Delay {
    pub server: String,
    _stop: oneshot::Sender<()>,
}

impl Delay {
    pub fn before(port: u16) -> Self {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let (server, (_stop, stopped)) =
            (format!("https://{}", listener.local_addr().unwrap()), oneshot::channel());
        std::thread::spawn(move || {
            let runtime =
                tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
            runtime.spawn(async move {
                let listener = TcpListener::from_std(listener).unwrap();
                while let Ok((near, _)) = listener.accept().await {
                    let Ok(far) = TcpStream::connect(("127.0.0.1", port)).await else { continue };
                    let [near, far] = [near, far].map(|stream| {
                        stream.set_nodelay(true).unwrap();
                        stream.into_split()
                    });
                    relay(near.0, far.1);
                    relay(far.0, near.1);
                }
            });
            let _ = runtime.block_on(stopped);
        });
        Self { server, _stop }
    }
}

fn relay(mut from: OwnedReadHalf, mut to: OwnedWriteHalf) {
    let (send, mut held) = mpsc::unbounded_channel();
    tokio::spawn(async move {
        let mut buffer = vec![0; 64 << 10];
        while let Ok(length @ 1..) = from.read(&mut buffer).await {
            let _ = send.send((Instant::now() + ONE_WAY, buffer[..length].to_vec()));
        }
    });
    tokio::spawn(async move {
        while let Some((due, bytes)) = held.recv().await {
            sleep_until(due).await;
            if to.write_all(&bytes).await.is_err() {
                return;
            }
        }
    });
}
