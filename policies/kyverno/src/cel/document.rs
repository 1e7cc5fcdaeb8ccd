//! Reads a GeneratingPolicy or a MutatingPolicy as one rule. A key that is not known here refuses it.

use super::constraints::MatchConstraints;
use super::generation::Generation;
use super::mutation::Mutation;
use super::program::{Field, NamedExpression, Program, Variable};
use super::yaml_template::YamlTemplate;
use crate::json::{self, remove_unused_fields};
use crate::kind::Kind;
use crate::reads::Reads;
use crate::rule::{Options, Rule};
use serde::Deserialize;
use serde_json::Value;

pub const GROUP: &str = "policies.kyverno.io";
const VERSIONS: [&str; 3] = ["v1alpha1", "v1beta1", "v1"];

/// These tune admission and reports, and change nothing that a policy wants.
const IGNORED_IN_SPEC: &[&str] =
    &["auditAnnotations", "autogen", "failurePolicy", "reinvocationPolicy", "webhookConfiguration"];
/// These say when and how Kyverno writes. Here accounts are changed whether they are new or not.
const IGNORED_IN_EVALUATION: &[&str] =
    &["background", "mutateExisting", "skipBackgroundRequests", "useServerSideApply"];

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Spec {
    match_constraints: MatchConstraints,
    match_conditions: Vec<NamedExpression>,
    variables: Vec<NamedExpression>,
    evaluation: Evaluation,
    use_server_side_apply: bool,
    generate: Vec<GenerateEntry>,
    mutations: Vec<MutationEntry>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Evaluation {
    mode: Option<String>,
    admission: Switch,
    generate_existing: Switch,
    synchronize: Switch,
    orphan_downstream_on_policy_delete: Switch,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Switch {
    enabled: Option<bool>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct GenerateEntry {
    expression: Option<String>,
    template: Option<Template>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Template {
    value: String,
    interpolate: Option<Interpolation>,
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Interpolation {
    None,
    Cel,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct MutationEntry {
    patch_type: String,
    apply_configuration: Option<Patch>,
    json_patch: Option<Patch>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Patch {
    expression: String,
}

pub fn read(policy: &Value) -> Result<Rule, String> {
    let trigger_kind = trigger_kind(policy)?;
    let mut written = policy["spec"].clone();
    remove_unused_fields(&mut written, IGNORED_IN_SPEC);
    if let Some(evaluation) = written.get_mut("evaluation") {
        remove_unused_fields(evaluation, IGNORED_IN_EVALUATION);
    }
    let spec: Spec = json::deserialize(&written)?;
    match (trigger_kind, spec.generate.len(), spec.mutations.len()) {
        (Kind::Namespace, 1.., 0) | (Kind::ServiceAccount, 0, 1..) => {}
        (Kind::Namespace, ..) => return Err("it needs generate, and no mutations".into()),
        (Kind::ServiceAccount, ..) => return Err("it needs mutations, and no generate".into()),
    }

    let rule = Rule {
        include: spec.match_constraints.to_match(trigger_kind)?,
        exclude: Some(spec.match_constraints.to_exclude(trigger_kind)?),
        options: spec.options()?,
        cel: spec.program()?,
        ..Rule::default()
    };
    rule.check(&mut Reads::default())?;
    Ok(rule)
}

/// The only kind that may trigger a policy of this kind.
fn trigger_kind(policy: &Value) -> Result<Kind, String> {
    let kind = policy["kind"].as_str().unwrap_or("(missing)");
    let api_version = policy["apiVersion"].as_str().unwrap_or_default();
    let is_known = VERSIONS.iter().any(|version| api_version == format!("{GROUP}/{version}"));
    match kind {
        "GeneratingPolicy" if is_known => Ok(Kind::Namespace),
        "MutatingPolicy" if is_known => Ok(Kind::ServiceAccount),
        _ => Err(format!(
            "the document is a {kind} of {api_version}, and of that group only a GeneratingPolicy \
             or a MutatingPolicy of {} runs",
            VERSIONS.join(", ")
        )),
    }
}

impl Spec {
    fn options(&self) -> Result<Options, String> {
        let evaluation = &self.evaluation;
        if evaluation.admission.enabled == Some(false) {
            return Err("evaluation.admission.enabled: false is not supported".into());
        }
        if let Some(mode) = &evaluation.mode
            && mode != "Kubernetes"
        {
            return Err(format!("evaluation.mode: {mode} is not supported"));
        }
        Ok(Options {
            generate_existing: evaluation.generate_existing.enabled == Some(true),
            synchronize: evaluation.synchronize.enabled == Some(true),
            orphan_downstream: evaluation.orphan_downstream_on_policy_delete.enabled == Some(true),
            server_side_apply: self.use_server_side_apply,
            ..Options::default()
        })
    }

    fn program(&self) -> Result<Program, String> {
        let mut program = Program::default();
        for written in &self.variables {
            let definition = written.parse("variable");
            program.variables.push(Variable { name: written.name.clone(), definition });
        }
        for written in &self.match_conditions {
            program.conditions.push(written.parse("matchCondition"));
        }
        for (index, entry) in self.generate.iter().enumerate() {
            program.generations.push(entry.parse(format!("generate[{index}]"))?);
        }
        for (index, entry) in self.mutations.iter().enumerate() {
            program.mutations.push(entry.parse(format!("mutations[{index}]"))?);
        }
        Ok(program)
    }
}

impl GenerateEntry {
    fn parse(&self, path: String) -> Result<Generation, String> {
        match (&self.expression, &self.template) {
            (Some(source), None) => Ok(Generation::Expression(Field::parse(path, source))),
            (None, Some(Template { value, interpolate })) => {
                let has_placeholders = *interpolate == Some(Interpolation::Cel);
                YamlTemplate::parse(value, has_placeholders, &path).map(Generation::Template)
            }
            _ => Err(format!("{path} needs either expression or template")),
        }
    }
}

impl MutationEntry {
    fn parse(&self, path: String) -> Result<Mutation, String> {
        match (self.patch_type.as_str(), &self.apply_configuration, &self.json_patch) {
            ("ApplyConfiguration", Some(patch), None) | ("JSONPatch", None, Some(patch)) => {
                let field = Field::parse(path, &patch.expression);
                Ok(Mutation { field, is_json_patch: self.json_patch.is_some() })
            }
            _ => Err(format!(
                "{path} needs the patchType ApplyConfiguration with applyConfiguration, \
                 or JSONPatch with jsonPatch"
            )),
        }
    }
}
