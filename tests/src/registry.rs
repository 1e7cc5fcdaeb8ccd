//! A real OCI registry on loopback.

use crate::process::Process;
use crate::proxy::{Action, Proxy};
use crate::tools::{free_port, tool};
use crate::{Api, Workspace, wait_until};
use serde_json::{Value, json};

pub struct Registry {
    pub address: String,
    _process: Process,
}

impl Registry {
    pub fn start(files: &Workspace) -> Self {
        let address = format!("127.0.0.1:{}", free_port());
        let mut command = tool("crane");
        command.args(["registry", "serve", "--address", &address]);
        let mut process = Process::spawn(&mut command, &files.fresh_path("registry"));
        process.talkative = false;
        let probe = Api::new(format!("http://{address}"), "");
        wait_until("the registry is up", || probe.answers("/v2/"));
        Self { address, _process: process }
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// The same registry with the referrers API, which crane's lacks.
    pub fn with_referrers(&self) -> Proxy {
        let (proxy, url, mut stored) = (Proxy::plain(&self.url()), self.url(), Vec::new());
        proxy.rule(move |request| {
            let path = request.uri.path();
            if request.method == "PUT" && path.contains("/manifests/sha256:") {
                stored.push(path.to_owned());
            }
            let Some((_, subject)) = path.split_once("/referrers/") else { return Action::Forward };
            let describe = |path: &String| {
                let get = crate::tools::http().get(format!("{url}{path}"));
                let bytes = get.send().unwrap().bytes().unwrap();
                let manifest: Value = serde_json::from_slice(&bytes).unwrap();
                (manifest["subject"]["digest"] == subject).then(|| {
                    json!({"mediaType": manifest["mediaType"], "artifactType": manifest["artifactType"],
                        "digest": path.rsplit('/').next(), "size": bytes.len()})
                })
            };
            let kind = "application/vnd.oci.image.index.v1+json";
            let manifests = Vec::from_iter(stored.iter().filter_map(describe));
            let index = json!({"schemaVersion": 2, "mediaType": kind, "manifests": manifests});
            Action::Answer(200, vec![("content-type", kind.into())], index.to_string().into())
        });
        proxy
    }
}
