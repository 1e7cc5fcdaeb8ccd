//! What a team can make the controller fetch and compile.

use super::shop::{Shop, WatchedRegistry};
use sakeeper_tests::guests::Wat;
use sakeeper_tests::{Plane, assert_mentions, wait_until};

#[test]
fn a_module_that_is_not_listed_is_never_fetched() {
    let plane = Plane::start();
    let registry = WatchedRegistry::start(&plane);
    let unlisted = registry.push(&plane, "pay/policy:v1", &Wat::default().component());
    let mut shop = Shop::start(plane, &registry.flag());
    shop.edit_boundary(&format!("modules: ['{}']", registry.reference("shop/*")));
    let advice = format!("add {unlisted} to boundary.modules");
    wait_until("the webhook refuses it", || {
        let patch = format!(r#"{{"spec":{{"module":"{unlisted}"}}}}"#);
        let command = format!("patch sapolicy shop --dry-run=server --type=merge -p {patch}");
        shop.kubectl(&format!("{command} --as limited"), "").stderr.contains(&advice)
    });
    let (_, answer) = shop.try_as_team("module: 'configmap://sakeeper-system/other/policy.wasm'");
    assert_mentions(&answer.to_string(), &["boundary.modules"]);

    shop.restart(|shop| shop.edit_as_team(&format!("module: '{unlisted}'")));
    assert_mentions(&shop.wait_for_refusal("OutsideBoundary").to_string(), &[&advice]);
    shop.edit_as_team("refresh: again");
    shop.wait_for_refusal("OutsideBoundary");
    assert!(!registry.was_asked_for("pay/policy"));

    shop.edit_boundary(&format!("modules: ['{unlisted}']"));
    shop.wait_for_rollout("shop");
    assert!(registry.was_asked_for("pay/policy"));
}

#[cfg(target_os = "linux")]
#[test]
fn a_teams_compile_gives_way_to_the_operators_and_then_starts_again() {
    use crate::heavy_input::{children, compiler_of, doubling_component, signal};
    use sakeeper_tests::process::Signal;

    let plane = Plane::start();
    let registry = WatchedRegistry::start(&plane);
    let teams = registry.push(&plane, "shop/heavy:v1", &doubling_component(26));
    // No earlier run may have left it in the cache.
    let unique = plane.get("/api/v1/namespaces/default").unwrap()["metadata"]["uid"].take();
    let extra = format!("(data (i32.const 2048) {unique})");
    let light = Wat { extra: &extra, ..Wat::default() }.component();
    let operators = registry.push(&plane, "platform/light:v1", &light);
    let flags = format!("{} --max-compile-memory 2Gi --compile-timeout 1h", registry.flag());
    let shop = Shop::start(plane, &flags);
    shop.edit_boundary(&format!("modules: ['{teams}']"));
    shop.edit_as_team(&format!("module: '{teams}'"));

    // So it can never end by itself.
    let first_compiler = compiler_of(&shop.controller);
    signal(first_compiler, Signal::STOP);
    shop.edit_as_operator("platform", &format!("module: '{operators}'"));
    shop.wait_for_rollout("platform");
    // The other outcome is that it has run out of memory already.
    wait_until("the team's compile has started again", || {
        let status = shop.named_policy("shop").unwrap()["status"].to_string();
        assert!(!status.contains("interrupted"), "{status}");
        status.contains("--max-compile-memory")
            || children(&shop.controller).iter().any(|child| *child != first_compiler)
    });
}
