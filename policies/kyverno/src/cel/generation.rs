//! A GeneratingPolicy's `generate`. Each entry calls `generator.Apply`, or is a YAML template.
//!
//! As in Kyverno, the first entry that fails is the last to make anything. The access that the
//! others would give is kept, where it can be computed.

use super::library::{Applied, Source};
use super::patterns::Patterns;
use super::program::{Field, Program};
use super::scope::{Scope, Trigger};
use super::yaml_template::YamlTemplate;
use crate::generate::Rendered;
use crate::generated::Generated;
use crate::kind::Kind;
use crate::manifest::{ManifestReader, required_text};
use crate::pattern::ANY;
use sakeeper_cel::{Fuel, merge_patterns};
use sakeeper_guest::v2::Kept;
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Serialize, Deserialize)]
pub enum Generation {
    Expression(Field),
    Template(YamlTemplate),
}

impl Generation {
    pub fn fields(&self) -> Vec<&Field> {
        match self {
            Self::Expression(field) => vec![field],
            Self::Template(template) => template.fields().collect(),
        }
    }

    /// Runs the entry, and gives what it generates. With a `placeholder`, a template gets that in
    /// place of an expression that fails.
    fn run<'a>(
        &'a self,
        scope: &Scope<'a>,
        placeholder: Option<&str>,
    ) -> Result<Vec<Applied>, String> {
        let result = match self {
            Self::Expression(field) => scope.evaluate(field).map(|_| Vec::new()),
            Self::Template(template) => {
                template.render(&mut |field| match (scope.evaluate(field), placeholder) {
                    (Err(_), Some(placeholder)) => Ok(placeholder.into()),
                    (result, _) => result,
                })
            }
        };
        let mut applied = scope.take_applied();
        applied.extend(result?);
        Ok(applied)
    }
}

impl Program {
    /// What it wants in a namespace. Each object counts against `objects_left`.
    pub fn generate(
        &self,
        trigger: &Trigger,
        namespace: &str,
        fuel: &Fuel,
        objects_left: &mut usize,
    ) -> Rendered {
        let scope = Scope::new(&self.variables, trigger, fuel);
        let reader = ManifestReader { is_pattern: false };
        let mut rendered = Rendered::default();
        let mut has_failed = false;
        for (index, generation) in self.generations.iter().enumerate() {
            let objects = |placeholder| {
                let applied = generation.run(&scope, placeholder)?;
                read_all(&applied, reader, namespace, index)
            };
            if !has_failed {
                match objects(None).and_then(|objects| count_against(objects, objects_left)) {
                    Ok(objects) => rendered.objects.extend(objects.into_iter().map(Ok)),
                    Err(why) => {
                        rendered.objects.push(Err(why));
                        has_failed = true;
                    }
                }
            }
            if has_failed && let Ok(partial) = objects(Some(Kept::UNKNOWN)) {
                rendered.partial.extend(partial.into_iter().filter_map(Kept::computed));
            }
        }
        rendered
    }

    /// All that it could ever want in a namespace, as [patterns](crate::pattern).
    pub fn generated_patterns(&self, namespace: &str) -> Result<Vec<Kept>, String> {
        let mut patterns = Patterns::new(&self.variables, Kind::Namespace, namespace)?;
        let mut objects = Vec::new();
        for (index, generation) in self.generations.iter().enumerate() {
            let mut applied = match generation {
                Generation::Expression(field) => patterns.of(field).map(|_| Vec::new())?,
                Generation::Template(template) => {
                    template.render(&mut |field| patterns.of(field).map(merge_patterns))?
                }
            };
            applied.append(&mut patterns.applied);
            let reader = ManifestReader { is_pattern: true };
            objects.extend(read_all(&applied, reader, namespace, index)?);
        }
        Ok(objects)
    }
}

fn count_against(objects: Vec<Kept>, objects_left: &mut usize) -> Result<Vec<Kept>, String> {
    let Some(left) = objects_left.checked_sub(objects.len()) else {
        return Err("it generates too many objects; make fewer, or raise --max-accounts".into());
    };
    *objects_left = left;
    Ok(objects)
}

/// `index` is the entry's place in `generate`.
fn read_all(
    applied: &[Applied],
    reader: ManifestReader,
    namespace: &str,
    index: usize,
) -> Result<Vec<Kept>, String> {
    let mut objects = Vec::new();
    for one in applied {
        let read = read(one, reader, namespace);
        objects.extend(read.map_err(|why| format!("generate[{index}]: {why}"))?);
    }
    Ok(objects)
}

fn read(applied: &Applied, reader: ManifestReader, namespace: &str) -> Result<Vec<Kept>, String> {
    let Applied { namespace: target, object } = applied;
    if let Some(Source { kind, namespace: source_namespace, name }) = Source::parse(object) {
        check_namespace(target, namespace)?;
        let generated = Generated::new("v1", kind, name.to_owned())?;
        return generated.by_clone(&format!("{source_namespace}/{name}"), namespace);
    }
    let (Some(api_version), Some(kind)) = (object["apiVersion"].as_str(), object["kind"].as_str())
    else {
        return Err("each object needs an apiVersion and a kind that are written out".into());
    };
    let name = match &object["metadata"] {
        metadata if reader.is_pattern && metadata == ANY => ANY.to_owned(),
        metadata => required_text(&metadata["name"], &format!("{kind}.metadata.name"))?,
    };
    let generated = Generated::new(api_version, kind, name)?;
    check_namespace(target, namespace)?;
    generated.by_data(reader, object, kind)
}

fn check_namespace(target: &Value, namespace: &str) -> Result<(), String> {
    if target == namespace {
        return Ok(());
    }
    let shown = match target {
        Value::Null => "missing".to_owned(),
        computed if computed == ANY => "computed".to_owned(),
        other => other.to_string(),
    };
    Err(format!(
        "an object's namespace is {shown}, and only the trigger's own namespace is supported"
    ))
}
