//! The chart with real Helm, and the workload that shows whether a first pod gets its pull secret.

use crate::api::NAMESPACES;
use crate::tools::repository;
use crate::{Outcome, Plane, wait_for};
use serde_json::Value;

pub const HOME: &str = "sakeeper-system";
pub const CHART: &str = "host/deploy/chart";

impl Plane {
    /// `command` is a verb and any flags, and `values` is a YAML map without its braces.
    pub fn helm(&self, command: &str, chart: &str, values: &str) -> Outcome {
        let mut helm = self.admin_tool("helm");
        helm.args(command.split(' ')).args(["sakeeper", "--namespace", HOME]);
        if !command.starts_with("uninstall") {
            let values = format!("{{{}}}", values.replace('\n', " "));
            let file = self.files.write("values.yaml", values);
            helm.arg(repository().join(chart)).args(["--values", &file]);
        }
        Outcome::of(&mut helm, b"")
    }

    /// One `kubectl apply` of new namespaces, each with a Deployment. An `account` other than
    /// `default` is in the same manifest.
    pub fn apply_workloads(&self, namespaces: &[String], account: &str, image: &str) {
        let mut manifests = Vec::new();
        for namespace in namespaces {
            let metadata = |name| format!("metadata: {{name: {name}, namespace: {namespace}}}");
            manifests.push(format!(
                "{{apiVersion: v1, kind: Namespace, metadata: {{name: {namespace}}}}}"
            ));
            if account != "default" {
                manifests.push(format!(
                    "{{apiVersion: v1, kind: ServiceAccount, {}}}",
                    metadata(account)
                ));
            }
            manifests.push(format!(
                "{{apiVersion: apps/v1, kind: Deployment, {}, spec: {{selector: {{matchLabels: {{app: app}}}},
                  template: {{metadata: {{labels: {{app: app}}}}, spec: {{serviceAccountName: {account},
                    containers: [{{name: app, image: '{image}', imagePullPolicy: Always}}]}}}}}}}}",
                metadata("app")
            ));
        }
        let manifests = format!("---\n{}", manifests.join("\n---\n"));
        self.kubectl("apply -f -", &manifests).exits(0);
    }

    pub fn pods(&self, namespace: &str) -> Vec<Value> {
        self.list(&format!("{NAMESPACES}/{namespace}/pods"))
    }

    #[track_caller]
    pub fn wait_for_pod(&self, namespace: &str) -> Value {
        wait_for(&format!("{namespace} has a pod"), || self.pods(namespace).pop())
    }
}
