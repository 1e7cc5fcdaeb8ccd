//! A rule's `mutate`, which adds fields to ServiceAccounts.

use crate::anchors;
use crate::json_patch;
use crate::kind::Kind;
use crate::object::Object;
use crate::reads::Reads;
use crate::target::Target;
use crate::trigger::TriggerSpec;
use crate::variables::Variables;
use sakeeper_guest::v2::{Account, AccountInput};
use serde::{Deserialize, Serialize};
use serde_json::Value;

const PATCH_PATH: &str = "mutate.patchStrategicMerge";

#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Mutate {
    patch_strategic_merge: Value,
    /// It is turned into `patch_strategic_merge` when the rule is read.
    #[serde(skip_serializing)]
    patches_json6902: String,
    /// With none, the rule changes its trigger.
    pub targets: Vec<Target>,
    /// Whether a JSON patch sets all labels or all annotations at once.
    #[serde(skip)]
    pub replaces_a_map: bool,
}

impl Mutate {
    /// Leaves the patch in `patch_strategic_merge`, whichever way it was written.
    pub fn convert_json_patch(&mut self) -> Result<(), String> {
        let has_json_patch = !self.patches_json6902.is_empty();
        let has_merge_patch = !self.patch_strategic_merge.is_null();
        if has_json_patch == has_merge_patch {
            return Err("mutate needs either patchStrategicMerge or patchesJson6902".into());
        }
        if has_json_patch {
            let text = std::mem::take(&mut self.patches_json6902);
            let converted = json_patch::to_merge_patch(&text)
                .map_err(|why| format!("mutate.patchesJson6902: {why}"))?;
            self.patch_strategic_merge = converted.patch;
            self.replaces_a_map = converted.replaces_a_map;
        }
        Ok(())
    }

    pub fn check(&self, trigger: TriggerSpec, reads: &mut Reads) -> Result<(), String> {
        if self.targets.is_empty() && reads.trigger_kind == Kind::Namespace {
            return Err("mutating kind Namespace is not supported".into());
        }
        reads.add_accounts(AccountInput::Batched);
        if self.targets.is_empty() {
            reads.add_value(&self.patch_strategic_merge)?;
        }
        for target in &self.targets {
            target.check(trigger, &self.patch_strategic_merge, reads)?;
        }
        anchors::resolve(&self.patch_strategic_merge, |path| {
            add_anchored_field(path, reads);
            true
        })?;
        Ok(())
    }

    /// All that it could ever want of an account, as a [pattern](crate::pattern).
    pub fn pattern(
        &self,
        trigger: TriggerSpec,
        namespace: &str,
        account_name: &str,
    ) -> Result<Account, String> {
        let mut variables = Variables::for_pattern(trigger.include.kind()?, namespace);
        variables.set_unknown("target");
        trigger.context.add_to(&mut variables);
        // Any anchored field could be absent.
        let patch = anchors::resolve(&self.patch_strategic_merge, |_path| true)?;
        let patch = variables.render(&patch)?;
        variables.manifest_reader().account(Account::amend(account_name), &patch, PATCH_PATH)
    }

    /// What it wants of this account.
    pub fn render(&self, variables: &Variables, account: &Object) -> Result<Account, String> {
        let current = account.to_json("");
        let patch = variables.render(&self.patch_strategic_merge)?;
        let patch = anchors::resolve(&patch, |path| is_absent(&current, path))?;
        variables.manifest_reader().account(Account::amend(&account.name), &patch, PATCH_PATH)
    }
}

/// An anchor reads its field, to see whether it is absent.
fn add_anchored_field(path: &[&str], reads: &mut Reads) {
    match path {
        [_metadata, "labels"] => reads.add_label(Kind::ServiceAccount, "*"),
        [_metadata, "labels", key, ..] => reads.add_label(Kind::ServiceAccount, key),
        [_metadata, _annotations] => reads.add_annotation(Kind::ServiceAccount, "*"),
        [_metadata, _annotations, key, ..] => reads.add_annotation(Kind::ServiceAccount, key),
        _ => reads.inputs.account_fields = true,
    }
}

fn is_absent(object: &Value, path: &[&str]) -> bool {
    let mut value = object;
    for key in path {
        value = &value[key];
    }
    value.is_null()
}
