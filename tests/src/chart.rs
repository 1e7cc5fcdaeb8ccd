//! The chart with real Helm, and the workload that shows whether a first pod gets its pull secret.

use crate::api::NAMESPACES;
use crate::sakeeper::serving_at;
use crate::tools::{free_port, repository};
use crate::{Outcome, Plane, wait_for, wait_until, yaml};
use serde_json::{Value, json};
use std::process::Command;

pub const HOME: &str = "sakeeper-system";
pub const CHART: &str = "host/deploy/chart";
const USER: &str = "system:serviceaccount:sakeeper-system:sakeeper";

/// Of the chart's account.
pub fn token(plane: &Plane) -> String {
    let request = plane.create(
        &format!("{NAMESPACES}/{HOME}/serviceaccounts/sakeeper/token"),
        json!({"spec": {}}),
    );
    request["status"]["token"].as_str().unwrap().to_owned()
}

/// Whether the chart's account may. `attributes` is a YAML map without its braces.
pub fn may(plane: &Plane, attributes: &str) -> bool {
    plane.may(USER, &yaml(&format!("{{{attributes}}}")))
}

pub fn pod_spec(plane: &Plane) -> Value {
    let path = format!("/apis/apps/v1/namespaces/{HOME}/deployments/sakeeper");
    plane.get(&path).unwrap()["spec"]["template"]["spec"].take()
}

pub fn write_pod_kubeconfig(plane: &Plane) {
    plane.kubeconfig_for("pod", &plane.server, json!({"token": token(plane)}));
}

/// The binary as the kubelet would run the pod: its arguments, under its account. No Service routes
/// to a process, so the webhook is reached by URL unless `more` has an address for it.
pub fn pod_command(plane: &Plane, spec: &Value, more: &str) -> Command {
    wait_until("its rights are in force", || {
        may(plane, &format!("namespace: {HOME}, resource: configmaps, verb: get"))
    });
    write_pod_kubeconfig(plane);
    let set_namespace =
        format!("config --kubeconfig pod.kubeconfig set-context test --namespace {HOME}");
    plane.kubectl(&set_namespace, "").exits(0);
    let given = spec["containers"][0]["args"].as_array().unwrap();
    let mut arguments =
        Vec::from_iter(given.iter().map(|argument| argument.as_str().unwrap().to_owned()));
    let service = arguments.iter().position(|argument| argument.starts_with("--webhook-service"));
    if let Some(service) = service
        && !more.contains("--webhook-address")
    {
        arguments.remove(service);
        arguments.push(serving_at(free_port()));
    }
    let arguments = arguments.join(" ").replace("/etc/sakeeper/", "");
    plane.files.command(&format!("{arguments} --kubeconfig pod.kubeconfig {more}"))
}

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
