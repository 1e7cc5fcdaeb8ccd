//! Which entries of a Docker config file a registry gets, and in what order.

use base64::prelude::*;
use sakeeper_tests::guests::Wat;
use sakeeper_tests::proxy::{Action, Proxy};
use sakeeper_tests::registry::Registry;
use sakeeper_tests::{Outcome, Workspace};
use serde_json::{Map, json};
use std::sync::{Arc, Mutex};

/// A registry whose `org/app` only the user `good` may read.
struct Private {
    files: Workspace,
    front: Proxy,
    users_seen: Arc<Mutex<Vec<String>>>,
    _registry: Registry,
}

impl Private {
    fn start() -> Self {
        let files = Workspace::new();
        let registry = Registry::start(&files);
        let host = &registry.address;
        files.write("m.wasm", Wat::default().component());
        let push = format!("policy push m.wasm oci://{host}/org/app:v1");
        files.run(&format!("{push} --plain-http-registry {host}")).exits(0);
        let front = Proxy::plain(&registry.url());
        Self { files, front, users_seen: Arc::default(), _registry: registry }
    }

    /// Other users get `refusal`. Under the scheme `Bearer`, a token is its user's name.
    fn demand(&self, scheme: &str, refusal: u16) {
        let challenge = format!(r#"{scheme} realm="http://{}/token""#, self.front.address);
        let users_seen = self.users_seen.clone();
        self.front.rule(move |request| {
            let headers = vec![("www-authenticate", challenge.clone())];
            let Some(user) = user_of(request) else { return Action::Answer(401, headers, vec![]) };
            users_seen.lock().unwrap().push(user.clone());
            if request.uri.path() == "/token" {
                return Action::Answer(200, vec![], json!({"token": user}).to_string().into());
            }
            if user == "good" { Action::Forward } else { Action::Answer(refusal, headers, vec![]) }
        });
    }

    /// Each entry is a key, with `HOST` and `PORT` for the registry's, and a user.
    fn inspect(&self, tag: &str, entries: &[(&str, &str)]) -> Outcome {
        let host = &self.front.address;
        let (_, port) = host.split_once(':').unwrap();
        let mut auths = Map::new();
        for (key, user) in entries {
            let key = key.replace("HOST", host).replace("PORT", port);
            auths.insert(key, json!({"username": user, "password": "p"}));
        }
        self.files.write(".docker/config.json", json!({"auths": auths}).to_string());
        self.users_seen.lock().unwrap().clear();
        let module = format!("oci://{host}/org/app:{tag}");
        self.files.run(&format!("policy inspect {module} --plain-http-registry {host}"))
    }

    fn users_tried(&self) -> Vec<String> {
        let mut users = self.users_seen.lock().unwrap().clone();
        users.dedup();
        users
    }
}

fn user_of(request: &http::request::Parts) -> Option<String> {
    let header = request.headers.get("authorization")?.to_str().unwrap();
    let Some(basic) = header.strip_prefix("Basic ") else {
        return header.strip_prefix("Bearer ").map(str::to_owned);
    };
    let pair = String::from_utf8(BASE64_STANDARD.decode(basic).unwrap()).unwrap();
    pair.strip_suffix(":p").map(str::to_owned)
}

#[test]
fn a_key_may_have_a_path_or_a_glob_and_other_keys_are_never_sent() {
    let private = Private::start();
    private.demand("Basic", 401);
    for key in ["HOST/org", "HOST/", "https://HOST/v2/org/app", "127.*.0.*:PORT"] {
        private.inspect("v1", &[(key, "good"), ("https://HOST/other", "other")]).exits(0);
        assert_eq!(private.users_tried(), ["good"], "{key}");
    }
    let others = ["https://HOST/other", "127.0.0.1", "*:PORT", "*.0.0.2:PORT"];
    private.inspect("v1", &others.map(|key| (key, "good"))).refuses(&["denied access"]);
    assert!(private.users_tried().is_empty());
}

#[test]
fn matching_credentials_are_tried_in_turn_from_the_most_specific() {
    let private = Private::start();
    let entries = [
        ("*.0.0.1:PORT", "unused"),
        ("HOST", "good"),
        ("https://HOST/org", "org"),
        ("https://HOST/org/app", "app"),
    ];
    for (scheme, refusal) in [("Basic", 401), ("Basic", 403), ("Bearer", 401), ("Bearer", 404)] {
        private.demand(scheme, refusal);
        private.inspect("v1", &entries).exits(0);
        assert_eq!(private.users_tried(), ["app", "org", "good"], "{scheme} {refusal}");
    }
    private.demand("Basic", 401);
    private.inspect("absent", &entries).refuses(&["no such repository"]);
    private.inspect("v1", &entries[2..]).refuses(&["denied access"]);
}
