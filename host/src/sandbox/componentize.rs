/// Wraps the core module that cargo builds into a component.
pub fn componentize(core_module: &[u8]) -> anyhow::Result<Vec<u8>> {
    wit_component::ComponentEncoder::default().validate(true).module(core_module)?.encode()
}
