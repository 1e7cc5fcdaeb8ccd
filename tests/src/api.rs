//! Plain calls to the API server, sharing no code with the product.

use crate::{tools, wait_for, wait_until, yaml};
use reqwest::Method;
use serde_json::{Value, json};

#[derive(Clone)]
pub struct Api {
    pub server: String,
    token: String,
    http: reqwest::blocking::Client,
}

pub const NAMESPACES: &str = "/api/v1/namespaces";
pub const RBAC: &str = "/apis/rbac.authorization.k8s.io/v1";

pub fn accounts(namespace: &str) -> String {
    format!("{NAMESPACES}/{namespace}/serviceaccounts")
}

pub fn bindings(namespace: &str) -> String {
    format!("{RBAC}/namespaces/{namespace}/rolebindings")
}

pub fn secrets(namespace: &str) -> String {
    format!("{NAMESPACES}/{namespace}/secrets")
}

pub fn name_of(object: &Value) -> String {
    object["metadata"]["name"].as_str().unwrap().to_owned()
}

pub fn version_of(object: &Value) -> u64 {
    object["metadata"]["resourceVersion"].as_str().unwrap().parse().unwrap()
}

/// The pull secrets of an account, or of a pod's spec.
pub fn pull_secrets(object: &Value) -> Vec<&str> {
    let entries = object["imagePullSecrets"].as_array().into_iter().flatten();
    entries.map(|entry| entry["name"].as_str().unwrap()).collect()
}

impl Api {
    pub fn new(server: String, token: &str) -> Self {
        Self { server, token: token.to_owned(), http: tools::http() }
    }

    pub fn request(&self, method: Method, path: &str) -> reqwest::blocking::RequestBuilder {
        self.http.request(method, format!("{}{path}", self.server)).bearer_auth(&self.token)
    }

    pub fn answers(&self, path: &str) -> bool {
        self.request(Method::GET, path).send().is_ok_and(|response| response.status().is_success())
    }

    /// The status code and the body. A PATCH is a merge patch.
    pub fn call(&self, method: Method, path: &str, body: Option<&Value>) -> (u16, Value) {
        let patch = if method == Method::PATCH { "merge-patch+" } else { "" };
        let request =
            self.request(method, path).header("content-type", format!("application/{patch}json"));
        let response = request.body(body.map(Value::to_string).unwrap_or_default()).send().unwrap();
        (response.status().as_u16(), response.json().unwrap_or_default())
    }

    #[track_caller]
    pub fn must(&self, method: Method, path: &str, body: Option<&Value>) -> Value {
        let (code, answer) = self.call(method.clone(), path, body);
        assert!(code < 300, "{method} {path}: {answer}");
        answer
    }

    pub fn get(&self, path: &str) -> Option<Value> {
        let (code, body) = self.call(Method::GET, path, None);
        assert!(code == 200 || code == 404, "GET {path}: {body}");
        (code == 200).then_some(body)
    }

    pub fn list(&self, path: &str) -> Vec<Value> {
        self.must(Method::GET, path, None)["items"].as_array().unwrap().clone()
    }

    #[track_caller]
    pub fn create(&self, path: &str, body: Value) -> Value {
        self.must(Method::POST, path, Some(&body))
    }

    #[track_caller]
    pub fn patch(&self, path: &str, body: Value) -> Value {
        self.must(Method::PATCH, path, Some(&body))
    }

    #[track_caller]
    pub fn delete(&self, path: &str) {
        self.must(Method::DELETE, path, None);
    }

    /// `labels` is a YAML map without its braces.
    pub fn create_namespace(&self, name: &str, labels: &str) {
        let labels = yaml(&format!("{{{labels}}}"));
        self.create(NAMESPACES, json!({"metadata": {"name": name, "labels": labels}}));
    }

    /// Creates `PREFIX-0` and so on, several at a time.
    pub fn create_namespaces(&self, prefix: &str, count: usize, labels: &str) {
        in_parallel(count, |index| self.create_namespace(&format!("{prefix}-{index}"), labels));
    }

    pub fn label(&self, namespace: &str, labels: &str) {
        let labels = yaml(&format!("{{{labels}}}"));
        self.patch(&format!("{NAMESPACES}/{namespace}"), json!({"metadata": {"labels": labels}}));
    }

    /// Does the namespace controller's work: empties a namespace and lets it go.
    pub fn destroy_namespace(&self, name: &str) {
        let path = format!("{NAMESPACES}/{name}");
        self.delete(&path);
        self.delete(&accounts(name));
        self.delete(&bindings(name));
        self.delete(&secrets(name));
        self.finalize(name);
    }

    pub fn finalize(&self, name: &str) {
        let path = format!("{NAMESPACES}/{name}");
        let mut namespace = self.get(&path).unwrap();
        namespace["spec"] = json!({"finalizers": []});
        self.must(Method::PUT, &format!("{path}/finalize"), Some(&namespace));
        wait_until("the namespace is gone", || self.get(&path).is_none());
    }

    pub fn account(&self, namespace: &str, name: &str) -> Option<Value> {
        self.get(&format!("{}/{name}", accounts(namespace)))
    }

    pub fn account_names(&self, namespace: &str) -> Vec<String> {
        self.list(&accounts(namespace)).iter().map(name_of).collect()
    }

    /// How many namespaces have an account of this name.
    pub fn count_accounts(&self, name: &str) -> usize {
        self.list(&format!("/api/v1/serviceaccounts?fieldSelector=metadata.name={name}")).len()
    }

    /// `fields` is a YAML map without its braces.
    pub fn create_account(&self, namespace: &str, name: &str, fields: &str) -> Value {
        let mut body = yaml(&format!("{{{fields}}}"));
        body["metadata"]["name"] = json!(name);
        self.create(&accounts(namespace), body)
    }

    pub fn patch_account(&self, namespace: &str, name: &str, fields: &str) -> Value {
        self.patch(&format!("{}/{name}", accounts(namespace)), yaml(&format!("{{{fields}}}")))
    }

    pub fn delete_account(&self, namespace: &str, name: &str) {
        self.delete(&format!("{}/{name}", accounts(namespace)));
    }

    #[track_caller]
    pub fn wait_for_account(&self, namespace: &str, name: &str) -> Value {
        wait_for(&format!("{namespace}/{name} exists"), || self.account(namespace, name))
    }

    #[track_caller]
    pub fn wait_for_pull_secrets(&self, namespace: &str, name: &str, secrets: &[&str]) -> Value {
        wait_for(&format!("{namespace}/{name} has {secrets:?}"), || {
            self.account(namespace, name).filter(|account| pull_secrets(account) == secrets)
        })
    }

    pub fn secret(&self, namespace: &str, name: &str) -> Option<Value> {
        self.get(&format!("{}/{name}", secrets(namespace)))
    }

    /// Creates the namespace `infra`, with the pull Secret `registry`.
    pub fn create_registry_secret(&self) {
        self.create_namespace("infra", "");
        let config = r#"{"auths": {"registry.example.com": {"auth": "ZGVtbzpkZW1v"}}}"#;
        let secret = json!({
            "metadata": {"name": "registry"},
            "type": "kubernetes.io/dockerconfigjson",
            "stringData": {".dockerconfigjson": config},
        });
        self.create(&secrets("infra"), secret);
    }

    /// Gives `edit` a right, as kube-controller-manager would by aggregation: to create Secrets.
    pub fn fill_in_edit(&self) {
        let rules = "{rules: [{apiGroups: [''], resources: [secrets], verbs: [create]}], aggregationRule: null}";
        self.patch(&format!("{RBAC}/clusterroles/edit"), yaml(rules));
    }

    pub fn create_pod(&self, namespace: &str, account: &str) -> (u16, Value) {
        let spec =
            json!({"serviceAccountName": account, "containers": [{"name": "c", "image": "i"}]});
        let pod = json!({"metadata": {"generateName": "pod-"}, "spec": spec});
        self.call(Method::POST, &format!("{NAMESPACES}/{namespace}/pods"), Some(&pod))
    }

    /// Gives the user `limited` these RBAC rules, in one namespace or everywhere, and waits until
    /// the first of them is in force.
    pub fn grant(&self, name: &str, namespace: Option<&str>, rules: &str) {
        let rules = yaml(rules);
        self.create(
            &format!("{RBAC}/clusterroles"),
            json!({"metadata": {"name": name}, "rules": rules}),
        );
        let binding = json!({
            "metadata": {"name": name},
            "roleRef": {"kind": "ClusterRole", "name": name},
            "subjects": [{"kind": "User", "name": "limited"}],
        });
        self.create(&namespace.map_or(format!("{RBAC}/clusterrolebindings"), bindings), binding);
        let rule = &rules[0];
        let attributes = json!({
            "namespace": namespace, "group": rule["apiGroups"][0], "resource": rule["resources"][0],
            "verb": rule["verbs"][0], "name": rule["resourceNames"][0],
        });
        wait_until("the grant is in force", || self.may("limited", &attributes));
    }

    /// Whether the API server's authorizer lets `Group/NAME` or `User/NAME` do this to Secrets.
    pub fn may_on_secrets(&self, subject: &str, verb: &str, namespace: &str) -> bool {
        let mut spec = json!({"resourceAttributes": {"namespace": namespace, "resource": "secrets", "verb": verb}});
        match subject.split_once('/').unwrap() {
            ("Group", group) => spec["groups"] = json!([group]),
            (_, user) => spec["user"] = json!(user),
        }
        let review = self
            .create("/apis/authorization.k8s.io/v1/subjectaccessreviews", json!({"spec": spec}));
        review["status"]["allowed"] == true
    }

    pub fn annotate(&self, namespace: &str, annotations: Value) {
        let body = json!({"metadata": {"annotations": annotations}});
        self.patch(&format!("{NAMESPACES}/{namespace}"), body);
    }

    pub fn may(&self, user: &str, attributes: &Value) -> bool {
        let review = json!({"spec": {"user": user, "resourceAttributes": attributes}});
        self.create("/apis/authorization.k8s.io/v1/subjectaccessreviews", review)["status"]["allowed"]
            == true
    }
}

pub fn in_parallel(count: usize, work: impl Fn(usize) + Sync) {
    const THREADS: usize = 16;
    std::thread::scope(|scope| {
        for first in 0..THREADS {
            let work = &work;
            scope.spawn(move || (first..count).step_by(THREADS).for_each(work));
        }
    });
}
