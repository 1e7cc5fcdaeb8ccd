//! A real OCI registry on loopback.

use crate::process::Process;
use crate::tools::{free_port, tool};
use crate::{Api, Workspace, wait_until};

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
}
