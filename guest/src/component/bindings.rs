//! The code that is generated from the WIT interface.

wit_bindgen::generate!({ path: "wit/2.0.0", world: "policy", pub_export_macro: true });
