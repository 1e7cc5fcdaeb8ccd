//! Where a rule that runs will not do just what it did in Kyverno.

use super::Question;
use crate::kind::Kind;
use crate::matching::Match;
use crate::pattern::{ANY, SOME_NAMESPACE};
use crate::reads::{OPERATION, Reads};
use crate::rule::Rule;
use sakeeper_guest::v2::Kept;

/// sakeeper deletes an object of any other kind only with `prune`.
const REPLACEABLE: [&str; 5] =
    ["ConfigMap", "LimitRange", "NetworkPolicy", "ResourceQuota", "Role"];

pub fn notes(rule: &Rule, question: &Question) -> Vec<String> {
    let mut differences =
        if rule.generates() { of_generate(rule, question) } else { of_mutate(rule) };
    if tells_operations_apart(rule) {
        differences.push("each object is judged as if it were being created, also when it changes");
    }
    let is_in_cluster_policy = rule.generate.is_some() || rule.mutate.is_some();
    if is_in_cluster_policy && !rule.cel.conditions.is_empty() {
        differences
            .push("its celPreconditions must hold, though Kyverno heeds them only in validate");
    }

    let name = &rule.name;
    let mut notes = Vec::new();
    for difference in differences {
        let note = format!("rule {name} differs from Kyverno: {difference}");
        if !notes.contains(&note) {
            notes.push(note);
        }
    }
    if has_namespace_selector_on_namespace(rule) {
        notes.push(format!(
            "rule {name}: as in Kyverno, a namespaceSelector never matches a Namespace; use selector"
        ));
    }
    for key in rule.generate.iter().flat_map(|generate| generate.keys_without_effect()) {
        notes.push(format!(
            "rule {name}: as in Kyverno, generate.{key} has no effect beside foreach"
        ));
    }
    notes
}

fn of_generate(rule: &Rule, question: &Question) -> Vec<&'static str> {
    let options = &rule.options;
    let mut differences = Vec::new();
    if !options.generate_existing {
        differences.push(if question.skips_existing {
            "a namespace stays in skipExisting when it is updated, or deleted and made again"
        } else {
            "existing namespaces are served too"
        });
    }
    for object in rule.generated_patterns(rule.sole_namespace()).unwrap_or_default() {
        differences.extend(of_object(&object, options.synchronize));
    }
    if options.synchronize && options.orphan_downstream {
        differences.push(
            "orphanDownstreamOnPolicyDelete does not apply: what it made goes with the rule, \
             unless the whole policy is deleted with onDelete: Orphan",
        );
    }
    if options.server_side_apply {
        differences.push(
            "useServerSideApply does not apply: of what others add to an object that sakeeper \
             repairs, only labels and annotations stay, or on an account all of it",
        );
    }
    differences
}

fn of_object(object: &Kept, synchronize: bool) -> Vec<&'static str> {
    let mut differences = Vec::new();
    let is_clone = matches!(object, Kept::Secret(_) | Kept::ConfigMap(_));
    if !synchronize {
        differences.push(match object {
            Kept::Object(_) | Kept::ConfigMap(_) => "an object that is deleted is made again",
            _ => "drift is repaired, and what is no longer wanted is withdrawn",
        });
    } else if is_clone {
        differences.push("when the source is deleted its clones stay, and that is reported");
        differences.push("when the rule is removed its clones are deleted");
    }
    let needs_prune = match object {
        Kept::Fields(_) => true,
        Kept::Object(object) => !REPLACEABLE.contains(&object.kind.as_str()),
        _ => false,
    };
    if synchronize && needs_prune {
        differences.push("what it made is deleted only with prune: true");
    }
    differences
}

fn of_mutate(rule: &Rule) -> Vec<&'static str> {
    let mut differences = vec![
        "existing accounts are changed too, drift is repaired, \
         and what is no longer wanted is withdrawn",
    ];
    let Ok(pattern) = rule.mutated_pattern(SOME_NAMESPACE, ANY) else { return differences };
    if !pattern.image_pull_secrets.is_empty() {
        differences.push("pull secrets are added to an account's own, and do not replace them");
    }
    let may_replace_a_map = match &rule.mutate {
        Some(mutate) => mutate.replaces_a_map,
        None => {
            let sets_metadata = !pattern.labels.is_empty() || !pattern.annotations.is_empty();
            sets_metadata && rule.cel.mutations.iter().any(|mutation| mutation.is_json_patch)
        }
    };
    if may_replace_a_map {
        differences.push("an account's other labels and annotations stay");
    }
    differences
}

fn tells_operations_apart(rule: &Rule) -> bool {
    let mut reads = Reads::default();
    let reads_operation = rule.check(&mut reads).is_ok() && reads.path_prefixes.contains(OPERATION);
    reads_operation || rule.include.leaves_out_updates()
}

fn has_namespace_selector_on_namespace(rule: &Rule) -> bool {
    let has_selector = rule.include.has_namespace_selector()
        || rule.exclude.as_ref().is_some_and(Match::has_namespace_selector);
    has_selector && rule.include.kind() == Ok(Kind::Namespace)
}
