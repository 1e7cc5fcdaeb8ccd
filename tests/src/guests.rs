//! Policies for tests: Rust crates built on demand, and tiny ones written in WAT.

use crate::Outcome;
use crate::tools::{build_dir, repository, sakeeper_binary};
use std::path::PathBuf;
use std::process::Command;
use std::sync::OnceLock;
use wit_component::{ComponentEncoder, StringEncoding, embed_component_metadata};

/// `sakeeper` with the developer's Rust, and one target folder for every policy that tests build.
pub fn with_rust(command: &mut Command) -> &mut Command {
    command.env("CARGO_TARGET_DIR", build_dir().with_file_name("policies"))
}

/// Runs `sakeeper policy build` on a folder of the repository.
pub fn build(folder: &str, out: &std::path::Path) {
    let mut command = Command::new(sakeeper_binary());
    command.args(["policy", "build"]).arg(repository().join(folder)).arg("--out").arg(out);
    Outcome::of(with_rust(&mut command), b"").exits(0);
}

/// The path of `tests/guests/puppet`, built.
pub fn puppet() -> &'static str {
    static BUILT: OnceLock<PathBuf> = OnceLock::new();
    let built = BUILT.get_or_init(|| {
        let out = build_dir().join("puppet.wasm");
        build("tests/guests/puppet", &out);
        out
    });
    built.to_str().unwrap()
}

/// The puppet under another digest, by a custom section.
pub fn puppet_version(version: u8) -> Vec<u8> {
    [std::fs::read(puppet()).unwrap(), vec![0, 3, 1, b'x', version]].concat()
}

/// A guest that accepts any settings and finds every namespace out of scope, after running the
/// given code.
#[derive(Default)]
pub struct Wat<'a> {
    pub start: &'a str,
    pub configure: &'a str,
    pub describe: &'a str,
    /// Its answer is at address 64.
    pub evaluate: &'a str,
    /// More fields for the module.
    pub extra: &'a str,
    pub version: Option<&'a str>,
}

impl Wat<'_> {
    pub fn core_module(&self) -> Vec<u8> {
        let Self { start, configure, describe, evaluate, extra, .. } = self;
        let version = self.version.unwrap_or("2.0.0");
        let export = |name: &str| format!(r#"(export "sakeeper:policy/decide@{version}#{name}")"#);
        let text = format!(
            r#"(module
              (import "sakeeper:policy/log@{version}" "write" (func $log (param i32 i32 i32)))
              (memory (export "memory") 1)
              (table $table 0 funcref)
              (global $i (mut i32) (i32.const 0))
              (global $free (mut i32) (i32.const 4096))
              (func (export "cabi_realloc") (param i32 i32 i32 i32) (result i32)
                (global.get $free)
                (global.set $free (i32.and (i32.const -8)
                  (i32.add (global.get $free) (i32.add (local.get 3) (i32.const 7))))))
              (func $start {start})
              (start $start)
              (func {} (param i32 i32) (result i32) {configure} (i32.const 0))
              (func {} (param i32 i32 i32) (result i32) {describe} (i32.const 0))
              (func {} (param i32) (result i32) {evaluate} (i32.const 64))
              {extra})"#,
            export("configure"),
            export("describe"),
            export("evaluate"),
        );
        let wit = std::fs::read_to_string(repository().join("wit/2.0.0/policy.wit")).unwrap();
        let mut resolve = wit_parser::Resolve::default();
        let package = resolve.push_str("policy.wit", &wit.replace("2.0.0", version)).unwrap();
        let world = resolve.select_world(&[package], None).unwrap();
        let mut module = wat::parse_str(text).unwrap();
        embed_component_metadata(&mut module, &resolve, world, StringEncoding::UTF8).unwrap();
        module
    }

    pub fn component(&self) -> Vec<u8> {
        ComponentEncoder::default().module(&self.core_module()).unwrap().encode().unwrap()
    }
}

/// WAT that runs `body` this many times.
pub fn repeat(times: u32, body: &str) -> String {
    format!(
        "(loop {body} (global.set $i (i32.add (global.get $i) (i32.const 1)))
           (br_if 0 (i32.lt_u (global.get $i) (i32.const {times}))))"
    )
}
