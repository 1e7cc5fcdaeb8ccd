//! ServiceAccountPolicies, by default the one named `test`, handled as a user would.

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
        self.named_policy("test").unwrap()
    }

    pub fn named_policy(&self, name: &str) -> Option<Value> {
        self.get(&format!("{POLICIES}/{name}"))
    }

    /// Creates the resource or replaces its spec.
    pub fn set_policy(&self, spec: &str) {
        self.set_named_policy("test", spec);
    }

    pub fn set_named_policy(&self, name: &str, spec: &str) {
        let mut body = crate::yaml(&document(spec));
        body["metadata"]["name"] = name.into();
        let path = format!("{POLICIES}/{name}");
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
        self.wait_for_status_of("test", condition)
    }

    #[track_caller]
    pub fn wait_for_status_of(&self, name: &str, condition: impl Fn(&Value) -> bool) -> Value {
        wait_for(&format!("the status of {name} is as expected"), || {
            let policy = self.named_policy(name).unwrap();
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
