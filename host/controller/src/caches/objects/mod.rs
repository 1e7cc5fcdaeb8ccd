//! The objects of the resources in `--allow-resource` and `--allow-configmap`.
//!
//! Unlike accounts, such a resource may come and go with its CustomResourceDefinition, or fail to
//! list. That costs only its own objects: it never stops a start, and never fails `/readyz`.

mod all;
mod body_writer;
mod resource;
mod served;

pub use all::ObjectCaches;
pub use served::Served;
