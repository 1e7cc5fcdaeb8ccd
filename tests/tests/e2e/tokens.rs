//! The token controller.

use base64::prelude::*;
use sakeeper_tests::api::NAMESPACES;
use sakeeper_tests::process::Signal;
use sakeeper_tests::proxy::Action;
use sakeeper_tests::tools::tool;
use sakeeper_tests::{Outcome, Plane, Workspace, assert_mentions, wait_for, wait_until, yaml};
use serde_json::{Value, json};

const SIGNING: &str = "--service-account-private-key-file signing.key";

fn path(name: &str) -> String {
    format!("{NAMESPACES}/default/secrets/{name}")
}

pub fn token_secret(name: &str, account: &str) -> Value {
    let annotations = json!({"kubernetes.io/service-account.name": account});
    json!({"metadata": {"name": name, "annotations": annotations}, "type": "kubernetes.io/service-account-token"})
}

fn create(plane: &Plane, secret: Value) {
    plane.create(&format!("{NAMESPACES}/default/secrets"), secret);
}

fn data(secret: &Value, key: &str) -> String {
    String::from_utf8(BASE64_STANDARD.decode(secret["data"][key].as_str().unwrap()).unwrap())
        .unwrap()
}

fn filled(plane: &Plane, name: &str) -> Value {
    wait_for("the Secret is filled in", || {
        plane.get(&path(name)).filter(|s| s["data"]["namespace"].is_string())
    })
}

#[test]
fn tokens_from_every_kind_of_key_pass_a_token_review() {
    let keys = Workspace::new();
    let recipes = [
        "genrsa -traditional 2048",
        "genpkey -algorithm RSA",
        "ecparam -genkey -name prime256v1",
        "genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-384",
        "ecparam -genkey -noout -name secp521r1",
    ];
    let openssl = |arguments: &str, input: &str| {
        Outcome::of(tool("openssl").args(arguments.split(' ')), input.as_bytes()).exits(0).stdout
    };
    let private = recipes.map(|recipe| openssl(recipe, ""));
    let public = keys
        .write("public.pem", private.each_ref().map(|key| openssl("pkey -pubout", key)).concat());
    let plane = Plane::start_with(&[&format!("--service-account-key-file={public}")]);
    plane.create_account("default", "app", "");
    for (index, key) in private.iter().enumerate() {
        plane.files.write("key.pem", key);
        create(&plane, token_secret(&format!("s{index}"), "app"));
        let flags = "--controllers serviceaccount-token --service-account-private-key-file key.pem --log-level debug";
        let run = plane.files.run(&format!("run --once {flags}")).exits(0);
        let token = data(&plane.get(&path(&format!("s{index}"))).unwrap(), "token");
        let review = plane.create(
            "/apis/authentication.k8s.io/v1/tokenreviews",
            json!({"spec": {"token": token}}),
        );
        assert_eq!(
            review["status"]["user"]["username"], "system:serviceaccount:default:app",
            "{review}"
        );
        for secret in
            [&token[..40], &BASE64_STANDARD.encode(&token)[..40], key.lines().nth_back(2).unwrap()]
        {
            assert!(!run.stderr.contains(secret));
        }
    }
    assert_eq!(plane.count_accounts("default"), 0);

    // RS256 has no randomness, so the same Secret gets the very same content from Kubernetes.
    let ours = plane.get(&path("s0")).unwrap();
    plane.delete(&path("s0"));
    create(&plane, token_secret("s0", "app"));
    let flag = format!("--service-account-private-key-file={}", keys.write("key.pem", &private[0]));
    let authority = format!("--root-ca-file={}", plane.files.path("certs/apiserver.crt").display());
    let _peer = plane.controller_manager("serviceaccount-token-controller", &[&flag, &authority]);
    let theirs = filled(&plane, "s0");
    assert_eq!(
        (&ours["data"], &ours["metadata"]["annotations"]),
        (&theirs["data"], &theirs["metadata"]["annotations"])
    );

    plane
        .files
        .run(&format!("run --once --service-account-private-key-file {public}"))
        .refuses(&["public.pem", "no unencrypted"]);
    plane
        .files
        .run(&format!("run --once {SIGNING} --root-ca-file key.pem"))
        .refuses(&["--root-ca-file key.pem"]);
    plane.files.run("run --controllers *,-nonsense").exits(2).says(&["the controllers are"]);
}

#[test]
fn secrets_are_corrected_and_cleaned_up_and_only_token_secrets_are_watched() {
    let plane = Plane::start();
    let proxy = plane.proxy("sakeeper");
    let authority = plane.files.read("certs/apiserver.crt");
    let controller = plane.files.start(&format!("{SIGNING} --root-ca-file certs/apiserver.crt"));
    let account =
        plane.create_account("default", "app", "secrets: [{name: listed}, {name: other}]");
    let mut preset = token_secret("listed", "app");
    preset["stringData"] = yaml("{token: mine, ca.crt: stale}");
    create(&plane, preset);
    let secret = filled(&plane, "listed");
    assert_eq!(
        ["token", "ca.crt", "namespace"].map(|key| data(&secret, key)),
        ["mine", &authority, "default"]
    );
    assert_eq!(
        secret["metadata"]["annotations"]["kubernetes.io/service-account.uid"],
        account["metadata"]["uid"]
    );
    plane.delete(&path("listed"));
    wait_until("it is unlisted", || {
        plane.account("default", "app").unwrap()["secrets"] == yaml("[{name: other}]")
    });

    let mut of_a_predecessor = token_secret("predecessor", "app");
    of_a_predecessor["metadata"]["annotations"]["kubernetes.io/service-account.uid"] =
        json!("another");
    for secret in
        [of_a_predecessor, token_secret("orphan", "nobody"), token_secret("doomed", "app")]
    {
        create(&plane, secret);
    }
    filled(&plane, "doomed");
    plane.delete_account("default", "app");
    wait_until("all are deleted", || {
        plane.list(&format!("{NAMESPACES}/default/secrets")).is_empty()
    });

    // With the account cache behind, a live read saves the new account's Secret.
    proxy.rule(|request| match request.uri.to_string().contains("serviceaccounts?watch") {
        true => Action::Hang,
        false => Action::Forward,
    });
    proxy.close_connections();
    plane.create_account("default", "unseen", "");
    create(&plane, token_secret("early", "unseen"));
    filled(&plane, "early");
    assert_eq!(controller.stop(Signal::TERM), Some(0));

    for call in plane.audit().iter().filter(|call| call["objectRef"]["resource"] == "secrets") {
        let (uri, agent) =
            (call["requestURI"].as_str().unwrap(), call["userAgent"].as_str().unwrap());
        match call["verb"].as_str().unwrap() {
            "list" | "watch" => assert_mentions(
                uri,
                &["fieldSelector=type%3Dkubernetes.io%2Fservice-account-token"],
            ),
            _ => assert_mentions(agent, &["sakeeper/", "serviceaccount-token-controller"]),
        }
    }

    assert!(!controller.log().contains(&data(&filled(&plane, "early"), "token")));
}
