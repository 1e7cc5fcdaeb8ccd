//! The ServiceAccountPolicy named `test`, handled as a user would.

use crate::sakeeper::document;
use crate::{Outcome, Plane, wait_for, wait_until};
use serde_json::Value;

pub const POLICIES: &str = "/apis/sakeeper.dev/v1alpha1/serviceaccountpolicies";

impl Plane {
    /// `arguments` are split at spaces.
    pub fn kubectl(&self, arguments: &str, input: &str) -> Outcome {
        Outcome::of(self.admin_tool("kubectl").args(arguments.split(' ')), input.as_bytes())
    }

    pub fn install_crd(&self) {
        self.kubectl("apply -f -", &self.files.run("crd").exits(0).stdout).exits(0);
        wait_until("the CRD is served", || self.answers(POLICIES));
    }

    pub fn policy(&self) -> Value {
        self.get(&format!("{POLICIES}/test")).unwrap()
    }

    /// Creates the resource or replaces its spec.
    pub fn set_policy(&self, spec: &str) {
        let body = crate::yaml(&document(spec));
        let path = format!("{POLICIES}/test");
        if self.get(&path).is_none() {
            self.create(POLICIES, body);
            return;
        }
        let patch = serde_json::json!([{"op": "add", "path": "/spec", "value": body["spec"]}]);
        let request = self
            .request(reqwest::Method::PATCH, &path)
            .header("content-type", "application/json-patch+json");
        request.body(patch.to_string()).send().unwrap().error_for_status().unwrap();
    }

    /// Waits for a status that is about the latest spec and meets the condition.
    #[track_caller]
    pub fn wait_for_status(&self, condition: impl Fn(&Value) -> bool) -> Value {
        wait_for("the status is as expected", || {
            let policy = self.policy();
            let status = &policy["status"];
            (status["observedGeneration"] == policy["metadata"]["generation"] && condition(status))
                .then(|| status.clone())
        })
    }

    #[track_caller]
    pub fn wait_for_verdict(&self, reason: &str) -> Value {
        self.wait_for_status(|status| status["conditions"][0]["reason"] == reason)
    }
}
