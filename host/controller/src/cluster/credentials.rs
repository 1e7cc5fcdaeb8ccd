//! Credentials that change: a token file or an exec plugin, shared by all of a process's clients.
//!
//! kube 5.3 runs a plugin three times for each client, on the calling thread, and does not trim a
//! token file.
//!
//! Here a call waits only if there is nothing valid. A plugin's token that lasts an hour is
//! renewed in the background after 59 minutes, while calls go on with the old one.

use super::exec_plugin::{Credential, ExecPlugin};
use kube::config::AuthInfo;
use parking_lot::Mutex;
use sakeeper_modules::files;
use secrecy::ExposeSecret;
use std::sync::Arc;
use std::time::{Duration, Instant};

const READ_FILE_EVERY: Duration = Duration::from_secs(60);
const RENEW_BEFORE_END: Duration = Duration::from_secs(60);
const RETRY_RENEWAL_AFTER: Duration = Duration::from_secs(5);
/// Whatever was issued or went wrong stands this long, so that nothing runs in a loop.
const SHORTEST_LIFETIME: Duration = Duration::from_secs(1);

pub struct Credentials {
    source: Source,
    current: Mutex<Option<Arc<Issued>>>,
    renewing: Arc<tokio::sync::Mutex<()>>,
}

enum Source {
    /// kube sends them.
    Static,
    TokenFile {
        path: String,
        fallback: Option<String>,
    },
    Plugin(Box<ExecPlugin>),
}

/// The outcome of one renewal.
pub struct Issued {
    pub result: Result<Credential, String>,
    at: Instant,
    renew_after: Duration,
    lifetime: Duration,
}

impl Credentials {
    /// Takes over what kube would get wrong. As in client-go, a token comes before a plugin.
    pub fn take_from(user: &mut AuthInfo, plugin: Option<ExecPlugin>) -> Self {
        let source = match (user.token_file.take(), plugin) {
            (Some(path), _) => {
                let fallback = user.token.take().map(|token| token.expose_secret().to_owned());
                Source::TokenFile { path, fallback }
            }
            (None, Some(plugin)) if user.token.is_none() && user.username.is_none() => {
                Source::Plugin(Box::new(plugin))
            }
            _ => Source::Static,
        };
        Self { source, current: Mutex::default(), renewing: Arc::default() }
    }

    pub async fn get(self: &Arc<Self>) -> Arc<Issued> {
        loop {
            let current = self.current.lock().clone();
            if current.as_ref().is_none_or(|issued| issued.is_due_for_renewal()) {
                self.renew_in_background();
            }
            match current {
                Some(issued) if !issued.time_left().is_zero() => return issued,
                // The lock is free again once the renewal has ended.
                _ => drop(self.renewing.lock().await),
            }
        }
    }

    /// For credentials that the server has rejected.
    pub fn discard(&self, rejected: &Arc<Issued>) {
        if rejected.at.elapsed() >= SHORTEST_LIFETIME {
            self.current.lock().take_if(|current| Arc::ptr_eq(current, rejected));
        }
    }

    /// It does nothing if a renewal is under way.
    fn renew_in_background(self: &Arc<Self>) {
        let Ok(renewing) = self.renewing.clone().try_lock_owned() else { return };
        let credentials = self.clone();
        tokio::task::spawn_blocking(move || {
            credentials.renew();
            drop(renewing);
        });
    }

    fn renew(&self) {
        let renewed = self.source.issue();
        let mut current = self.current.lock();
        let issued = match (renewed, current.as_deref()) {
            (Ok(issued), _) => issued,
            // What still works outlasts a renewal that failed.
            (Err(_), Some(old)) if old.result.is_ok() && !old.time_left().is_zero() => {
                Issued::new(old.result.clone(), RETRY_RENEWAL_AFTER, old.time_left())
            }
            (Err(why), _) => Issued::new(Err(why), SHORTEST_LIFETIME, SHORTEST_LIFETIME),
        };
        *current = Some(Arc::new(issued));
    }
}

impl Source {
    /// It may block for as long as a person takes to log in.
    fn issue(&self) -> Result<Issued, String> {
        match self {
            Self::Static => {
                Ok(Issued::new(Ok(Credential::default()), Duration::MAX, Duration::MAX))
            }
            Self::TokenFile { path, fallback } => {
                let token = read_token(path).or_else(|why| fallback.clone().ok_or(why))?;
                let credential = Credential { token: Some(token), certificate: None };
                Ok(Issued::new(Ok(credential), READ_FILE_EVERY, Duration::MAX))
            }
            Self::Plugin(plugin) => {
                let (credential, lifetime) = plugin.run()?;
                let renew_after = lifetime.saturating_sub(RENEW_BEFORE_END).max(lifetime / 2);
                Ok(Issued::new(Ok(credential), renew_after, lifetime))
            }
        }
    }
}

impl Issued {
    fn new(result: Result<Credential, String>, renew_after: Duration, lifetime: Duration) -> Self {
        let lifetime = lifetime.max(SHORTEST_LIFETIME);
        let renew_after = renew_after.clamp(SHORTEST_LIFETIME, lifetime);
        Self { result, at: Instant::now(), renew_after, lifetime }
    }

    fn is_due_for_renewal(&self) -> bool {
        self.at.elapsed() >= self.renew_after
    }

    fn time_left(&self) -> Duration {
        self.lifetime.saturating_sub(self.at.elapsed())
    }
}

fn read_token(path: &str) -> Result<String, String> {
    let bytes = files::read(path.as_ref()).map_err(|error| format!("{path}: {error}"))?;
    match String::from_utf8_lossy(&bytes).trim() {
        "" => Err(format!("{path} is empty")),
        token => Ok(token.to_owned()),
    }
}
