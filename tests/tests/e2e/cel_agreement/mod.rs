//! The real API server judges the built-in's CEL: both get the same expressions, and must agree on
//! which are refused and on each value. `CEL_SEEDS=FROM..TO` runs other seeds.

mod agreement;
mod cases;
mod grammar;
mod judges;
