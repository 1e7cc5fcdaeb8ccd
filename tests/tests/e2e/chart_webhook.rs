//! The webhook as the chart installs it.

use crate::fields::SECRET_EVERYWHERE;
use crate::packaging::{assert_nothing_was_forbidden, helm, install, may, run_pod, uninstall};
use crate::webhook::{configuration, wait_until_amended};
use sakeeper_tests::api::NAMESPACES;
use sakeeper_tests::process::Signal;
use sakeeper_tests::tools::free_port;
use sakeeper_tests::{Plane, wait_for, wait_until};

#[test]
fn the_chart_turns_it_on_says_when_it_is_unreachable_and_leaves_no_configuration_behind() {
    let plane = Plane::start();
    let values = format!("policy: {{spec: {{{SECRET_EVERYWHERE}}}}}");
    let spec = install(&plane, &values);
    let as_rendered =
        run_pod(&plane, &spec, &format!("--webhook-address 127.0.0.1:{}", free_port()));
    let hook = wait_for("it is registered", || {
        configuration(&plane, "mutating")?["webhooks"].get(0).cloned()
    });
    let service = &hook["clientConfig"]["service"];
    let [namespace, name] = ["namespace", "name"].map(|key| service[key].as_str().unwrap());
    let ports =
        plane.get(&format!("{NAMESPACES}/{namespace}/services/{name}")).unwrap()["spec"]["ports"]
            .take();
    assert_eq!(
        (&ports[1]["port"], &ports[1]["targetPort"]),
        (&service["port"], &spec["containers"][0]["ports"][1]["name"])
    );
    assert_eq!(hook["timeoutSeconds"], 2);
    assert_eq!(spec["containers"][0]["ports"][1]["containerPort"], 10250);

    // No Service routes to a process on loopback.
    let status = || plane.files.run("status").exits(0).stdout;
    as_rendered.wait_for_metric(&["sakeeper_webhook_unreachable"], 1.0);
    wait_until("status says so", || {
        status().contains("does not reach the webhook at the Service sakeeper-system/sakeeper")
    });
    as_rendered.stop(Signal::TERM);

    let controller = run_pod(&plane, &spec, "");
    wait_until_amended(&plane, "default");
    wait_until("status is clean", || !status().contains("WebhookUnreachable"));
    assert_eq!(controller.metric(&["sakeeper_webhook_unreachable"]), 0.0);
    assert!(!plane.kubectl("get events -A -o name", "").exits(0).stdout.contains("probe"));
    let before = configuration(&plane, "mutating").unwrap()["webhooks"].take();
    helm(&plane, "upgrade", &format!("{values}, replicas: 3")).exits(0);
    assert_eq!(configuration(&plane, "mutating").unwrap()["webhooks"], before);
    assert_nothing_was_forbidden(&plane);
    for verb in ["create", "patch, name: other"] {
        assert!(!may(
            &plane,
            &format!(
                "group: admissionregistration.k8s.io, resource: mutatingwebhookconfigurations, verb: {verb}"
            )
        ));
    }
    uninstall(&plane);
    controller.stop(Signal::TERM);
    assert_eq!(
        (configuration(&plane, "mutating"), configuration(&plane, "validating")),
        (None, None)
    );
}
