use super::target::WatchTarget;
use super::watched::Object;
use k8s_openapi::api::core::v1::Secret;
use sakeeper_engine::model::{Trimmed, printable};
use std::collections::HashMap;

#[derive(Clone, Copy, PartialEq)]
enum Damage {
    Repaired,
    Unreadable,
}

/// Names each damaged object of one watch in the log, once.
#[derive(Default)]
pub struct DamageLog {
    /// By UID.
    named: HashMap<String, Damage>,
}

impl DamageLog {
    pub fn note<T: Trimmed>(&mut self, object: &Object<T::Wire>, target: &WatchTarget) {
        match object {
            Object::Intact(wire) => _ = self.named.remove(&T::metadata(wire).uid),
            Object::Repaired(wire) => {
                let metadata = T::metadata(wire);
                if self.is_news(&metadata.uid, Damage::Repaired) {
                    let object = describe(target, &metadata.namespace, &metadata.name);
                    tracing::warn!("{object} has a part that cannot be read; using the rest");
                }
            }
            Object::Unreadable(identity, why) => {
                if self.is_news(&identity.uid, Damage::Unreadable) {
                    let object = describe(target, &identity.namespace, &identity.name);
                    let why = if target.is_kind::<Secret>() { None } else { Some(printable(why)) };
                    tracing::warn!(why, "{object} cannot be read, and is left alone");
                }
            }
        }
    }

    pub fn forget<T: Trimmed>(&mut self, deleted: &Object<T::Wire>) {
        self.named.remove(match deleted {
            Object::Intact(wire) | Object::Repaired(wire) => &T::metadata(wire).uid,
            Object::Unreadable(identity, _) => &identity.uid,
        });
    }

    fn is_news(&mut self, uid: &str, damage: Damage) -> bool {
        self.named.insert(uid.to_owned(), damage) != Some(damage)
    }
}

fn describe(target: &WatchTarget, namespace: &str, name: &str) -> String {
    let kind = &target.resource.kind;
    match namespace {
        "" => format!("{kind} {name:?}"),
        _ => format!("{kind} {name:?} in namespace {namespace:?}"),
    }
}
