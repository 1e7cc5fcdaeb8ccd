/// The version of the WIT interface that policies are built on.
pub const INTERFACE_VERSION: &str = "2.0.0";
