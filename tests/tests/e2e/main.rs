//! Every end-to-end test, in one binary because each one takes a while to link.

mod alerts;
mod authoring;
mod bad_input;
mod bindings;
mod chart_rights;
mod ci;
mod expressions;
mod faults;
mod fields;
mod frozen;
mod gitops;
mod holds;
mod kubeconfig;
mod kyverno;
mod leader;
mod manual;
mod observability;
mod on_call;
mod other_writers;
mod outages;
mod overload;
mod packaging;
mod parity;
mod preview;
mod problems;
mod registry;
mod release_1;
mod removal;
mod revocation;
mod sandbox;
mod scope;
mod secrets;
mod selectors;
mod several;
mod signatures;
mod speed_limit;
mod swap_file;
mod swap_resource;
mod tenants;
mod tokens;
mod webhook;
mod withdrawal;

const NO_WRITES: [&str; 0] = [];
const OWNERSHIP: &str = "sakeeper.dev/managed";
/// The flags of a controller that follows `policy.yaml` and may bind `edit`.
const WITH_EDIT: &str = "--policy policy.yaml --allow-role ClusterRole/edit";
