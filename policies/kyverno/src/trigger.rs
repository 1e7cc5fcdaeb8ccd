//! What a rule says about its trigger, which is Kyverno's word for the object that it matches.

use crate::context::Context;
use crate::matching::Match;
use crate::object::Object;

/// The parts of a rule that its `generate` or `mutate` depends on.
#[derive(Clone, Copy)]
pub struct TriggerSpec<'a> {
    /// The rule's `match`.
    pub include: &'a Match,
    pub exclude: Option<&'a Match>,
    pub context: &'a Context,
}

impl TriggerSpec<'_> {
    /// Why `match` and `exclude` do not choose an object. `None`: they do.
    pub fn unmet(self, object: &Object, namespace: &Object) -> Option<String> {
        if let Some(why) = self.include.unmet(object, namespace) {
            return Some(why);
        }
        if let Some(exclude) = self.exclude
            && exclude.unmet(object, namespace).is_none()
        {
            return Some("it matches exclude".to_owned());
        }
        None
    }
}
