//! `sakeeper:policy@1.0.0`.

wasmtime::component::bindgen!({ path: "wit", world: "policy", imports: { default: trappable } });
shared_items!();

pub const VERSION: &str = "1.0.0";

impl Adapter for PolicyPre<Instance> {
    fn version(&self) -> &'static str {
        VERSION
    }

    fn configure(&self, store: &mut Store, json: &str) -> Result<Result<Vec<u8>, String>> {
        start(self, store)?.sakeeper_policy_decide().call_configure(store, json)
    }

    fn describe(
        &self,
        store: &mut Store,
        prepared: Option<&[u8]>,
    ) -> Result<(Description, Inputs)> {
        let (policy, prepared) = (start(self, store)?, prepared.map(Vec::from));
        let wit::Description { name, version, scope } =
            policy.sakeeper_policy_decide().call_describe(store, prepared.as_ref())?;
        Ok((description(&name, &version, scope), Inputs::without_account_annotations()))
    }

    fn evaluate(&self, store: &mut Store, request: Request) -> Result<Wanted> {
        let Request { prepared, namespace, existing, .. } = request;
        let namespace = wit::Namespace {
            name: namespace.meta.name.clone(),
            labels: namespace.labels.pairs().to_vec(),
            annotations: namespace.annotations.pairs().to_vec(),
        };
        let existing = existing.iter().map(|account| wit::ExistingAccount {
            name: account.name.clone(),
            labels: account.labels.pairs().to_vec(),
        });
        let (policy, existing) = (start(self, store)?, existing.collect::<Vec<_>>());
        let decide = policy.sakeeper_policy_decide();
        Ok(match decide.call_evaluate(store, prepared, &namespace, &existing)? {
            wit::Decision::OutOfScope(why) => Wanted::out_of_scope(printable(&why)),
            wit::Decision::InScope(wit::Wanted { accounts, problems }) => Wanted {
                accounts: accounts.into_iter().map(account).collect(),
                // These problems cannot say what they are about.
                protected: if problems.is_empty() {
                    Protected::default()
                } else {
                    Protected::all()
                },
                problems,
                ..Wanted::default()
            },
        })
    }
}
