/// What the versions have in common. It is a macro because each has generated types of its own.
macro_rules! shared_items {
    () => {
        use self::sakeeper::policy::log;
        use super::{Adapter, Instance, Request, Store};
        use crate::model::{Inputs, Protected, Role, Wanted, WantedAccount, printable};
        use crate::sandbox::Description;
        use exports::sakeeper::policy::decide as wit;
        use k8s_openapi::apimachinery::pkg::apis::meta::v1::{
            LabelSelector, LabelSelectorRequirement,
        };
        use wasmtime::Result;
        use wasmtime::component::{Component, HasSelf, Linker};

        pub fn link(component: &Component) -> Result<Box<dyn Adapter>> {
            let mut linker = Linker::new(component.engine());
            Policy::add_to_linker::<_, HasSelf<_>>(&mut linker, |instance| instance)?;
            Ok(Box::new(PolicyPre::new(linker.instantiate_pre(component)?)?))
        }

        fn start(linked: &PolicyPre<Instance>, store: &mut Store) -> Result<Policy> {
            linked.instantiate(&mut *store).inspect(|_| store.data_mut().started())
        }

        impl log::Host for Instance {
            fn write(&mut self, level: log::Level, message: String) -> Result<()> {
                self.log(["debug", "info", "warn", "error"][level as usize], &message)
            }
        }

        fn role(role: wit::Role) -> Role {
            match role {
                wit::Role::ClusterRole(name) => Role::ClusterRole(name),
                wit::Role::Role(name) => Role::Role(name),
            }
        }

        fn account(account: wit::WantedAccount) -> WantedAccount {
            WantedAccount {
                name: account.name,
                create: account.create,
                labels: account.labels.into(),
                annotations: account.annotations.into(),
                pull_secrets: account.image_pull_secrets,
                automount: account.automount_token,
                roles: account.roles.into_iter().map(role).collect(),
                reason: printable(&account.reason),
            }
        }

        fn description(
            name: &str,
            version: &str,
            scope: Option<Vec<wit::LabelSelector>>,
        ) -> Description {
            let scope = scope.map(|all| all.into_iter().map(selector).collect());
            Description { name: printable(name), version: printable(version), scope }
        }

        /// Empty parts are left out, as the API server leaves them out, so that the two compare equal.
        fn selector(selector: wit::LabelSelector) -> LabelSelector {
            let wit::LabelSelector { match_labels, match_expressions } = selector;
            let requirement = |wit::Requirement { key, operator, values }| {
                let operator =
                    ["In", "NotIn", "Exists", "DoesNotExist"][operator as usize].to_owned();
                LabelSelectorRequirement {
                    key,
                    operator,
                    values: Some(values).filter(|v| !v.is_empty()),
                }
            };
            let expressions: Vec<_> = match_expressions.into_iter().map(requirement).collect();
            LabelSelector {
                match_labels: (!match_labels.is_empty())
                    .then(|| match_labels.into_iter().collect()),
                match_expressions: (!expressions.is_empty()).then_some(expressions),
            }
        }
    };
}
