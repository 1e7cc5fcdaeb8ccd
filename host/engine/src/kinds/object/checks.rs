//! Which objects and copies of ConfigMaps may not be written.

use crate::kinds::copies;
use crate::model::names::{is_object_name, is_rbac_name};
use crate::model::{
    CopyGrant, Grants, ManifestKey, ResourceName, Setting, Size, Wanted, WantedManifest,
};

/// etcd takes no object of much more.
const LARGEST_BODY: Size = Size(1 << 20);

/// Takes out what is refused, and adds a problem for each.
pub(crate) fn authorize(decision: &mut Wanted, namespace: &str, grants: &Grants) {
    let mut asked_for = std::mem::take(&mut decision.objects);
    asked_for.sort_by(|a, b| a.key().cmp(&b.key()));
    for object in asked_for {
        let title = format!("{} {}", object.kind, object.name);
        let is_repeated = decision.objects.last().is_some_and(|last| last.key() == object.key());
        if grants.protects(namespace) {
            decision.skipped.push(format!(
                "{title} is not written, because the namespace is in {}",
                grants.name_of(Setting::PROTECTED)
            ));
        } else if is_repeated {
            decision.problems.push(format!("{title} is refused: it is listed twice"));
        } else if let Err(why) = validate(&object).and_then(|()| check_grant(&object, grants)) {
            decision.problems.push(format!("{title} is refused: {why}"));
            // A refusal removes nothing that is still granted.
            decision.protected.objects.push((object.kind, object.name));
        } else {
            decision.objects.push(object);
        }
    }
    authorize_copies(decision, grants);
}

fn validate(object: &WantedManifest) -> Result<(), String> {
    let is_kind = !object.kind.is_empty() && object.kind.chars().all(|c| c.is_ascii_alphanumeric());
    if !is_kind || !object.api_version.splitn(2, '/').all(is_object_name) {
        return Err("its apiVersion or its kind is not valid".to_owned());
    }
    // Each kind has its own rule for names, and the server applies it.
    if !is_rbac_name(&object.name) {
        return Err("its name is not valid".to_owned());
    }
    if object.body.size() > LARGEST_BODY.0 {
        return Err(format!("it is larger than {LARGEST_BODY}"));
    }
    copies::validate_metadata(&object.name, &object.metadata)
}

fn check_grant(object: &WantedManifest, grants: &Grants) -> Result<(), String> {
    let resource = ResourceName::guessed_from(&object.kind, object.group());
    if let Some(instead) = resource.alternative() {
        return Err(format!("that kind cannot be asked for as an object; use {instead}"));
    }
    // Only the cluster knows a custom kind's plural, so the planner has the last word on those.
    let may_be_granted = resource.may_be_custom()
        && !grants.is_offline
        && grants
            .resources
            .iter()
            .any(|grant| grant.resource.group == resource.group && grant.covers(&object.name));
    if may_be_granted || grants.allows_object(&resource, &object.name) {
        return Ok(());
    }
    Err(grants.how_to_permit(Setting::RESOURCE, resource))
}

fn authorize_copies(decision: &mut Wanted, grants: &Grants) {
    let mut asked_for = std::mem::take(&mut decision.config_maps);
    asked_for.sort_by(|a, b| a.name.cmp(&b.name));
    for mut copy in asked_for {
        let is_repeated = decision.config_maps.last().is_some_and(|last| last.name == copy.name);
        let why = if let Err(why) = copies::validate(&mut copy) {
            why
        } else if !grants.allows_config_map(&copy.source, &copy.name) {
            let needed = CopyGrant { source: copy.source.clone(), copy: copy.name.clone() };
            grants.how_to_permit(Setting::CONFIG_MAP, needed)
        } else if is_repeated {
            "it is listed twice".to_owned()
        } else if decision.object(ManifestKey::of_config_map(&copy.name)).is_some() {
            "an entry of `objects` already has that name".to_owned()
        } else {
            decision.config_maps.push(copy);
            continue;
        };
        decision
            .problems
            .push(format!("copying {} as ConfigMap {} is refused: {why}", copy.source, copy.name));
    }
}
