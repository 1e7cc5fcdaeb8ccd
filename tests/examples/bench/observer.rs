//! Sees objects arrive from outside, through a watch.

use crate::contender::PATIENCE;
use reqwest::Method;
use sakeeper_tests::Api;
use std::collections::HashMap;
use std::io::{BufRead, BufReader};
use std::sync::{Arc, Condvar, Mutex};
use std::time::{Duration, Instant};

#[derive(Default)]
pub struct Seen {
    /// When each namespace had its objects.
    pub complete: HashMap<String, Instant>,
    counts: HashMap<String, usize>,
    /// The same, counted for the namespaces that were there from the start.
    pub swept: usize,
    pub last_swept: Option<Instant>,
    pub events: usize,
    ended: bool,
}

#[derive(Clone, Default)]
pub struct Observer(Arc<(Mutex<Seen>, Condvar)>);

impl Observer {
    /// For each namespace's first account.
    pub fn start(api: &Api) -> Self {
        Self::of(api, "/api/v1/serviceaccounts", 1)
    }

    pub fn of(api: &Api, collection: &str, each: usize) -> Self {
        let list = api.get(&format!("{collection}?limit=1")).unwrap();
        let from = list["metadata"]["resourceVersion"].as_str().unwrap();
        let path = format!("{collection}?watch=true&resourceVersion={from}");
        let response = api.request(Method::GET, &path).timeout(PATIENCE).send().unwrap();
        let observer = Self::default();
        let shared = observer.0.clone();
        std::thread::spawn(move || {
            // The observer shares the cores, so it does not parse JSON.
            for line in BufReader::new(response).lines().map_while(Result::ok) {
                let Some(rest) = line.split("\"namespace\":\"").nth(1) else { break };
                let (namespace, now) = (rest.split('"').next().unwrap(), Instant::now());
                let mut seen = shared.0.lock().unwrap();
                seen.events += 1;
                let count = seen.counts.entry(namespace.to_owned()).or_default();
                *count += 1;
                if *count == each {
                    seen.complete.insert(namespace.to_owned(), now);
                    if namespace.starts_with("n-") {
                        (seen.swept, seen.last_swept) = (seen.swept + 1, Some(now));
                    }
                }
                shared.1.notify_all();
            }
            shared.0.lock().unwrap().ended = true;
            shared.1.notify_all();
        });
        observer
    }

    pub fn look<T>(&self, at: impl FnOnce(&Seen) -> T) -> T {
        let seen = self.0.0.lock().unwrap();
        assert!(!seen.ended, "the observer's watch has ended");
        at(&seen)
    }

    /// Polls, because waking for each of many events would take CPU from what is being measured.
    pub fn wait_until(&self, done: impl Fn(&Seen) -> bool) {
        let started = Instant::now();
        while !self.look(&done) {
            assert!(started.elapsed() < PATIENCE, "the objects never came");
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    pub fn arrival(&self, namespace: &str) -> Instant {
        let missing = |seen: &mut Seen| !seen.ended && !seen.complete.contains_key(namespace);
        self.0.1.wait_timeout_while(self.0.0.lock().unwrap(), PATIENCE, missing).unwrap().0.complete
            [namespace]
    }
}
