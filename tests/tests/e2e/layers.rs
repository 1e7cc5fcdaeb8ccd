//! What depends on what, as docs/architecture.md says.

use sakeeper_tests::Outcome;
use sakeeper_tests::tools::{repository, tool};
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

/// With those of its tests.
fn dependencies(package: &str) -> BTreeSet<String> {
    let mut cargo = tool("cargo");
    cargo.args(["tree", "--locked", "--prefix", "none", "--package", package]);
    let tree = Outcome::of(cargo.current_dir(repository()), b"").exits(0).stdout;
    tree.lines().filter_map(|line| line.split(' ').next()).map(str::to_owned).collect()
}

#[test]
fn no_crate_depends_on_a_layer_that_it_should_not_know() {
    for (package, needed, forbidden) in [
        ("sakeeper-engine", "serde", &["tokio", "kube-core", "wasmtime", "clap"][..]),
        ("sakeeper-sandbox", "wasmtime", &["kube-core", "sakeeper-modules"]),
        ("sakeeper-modules", "reqwest", &["sakeeper-engine", "wasmtime", "kube-core"]),
        ("sakeeper-controller", "kube-runtime", &["clap"]),
    ] {
        let found = dependencies(package);
        assert!(found.contains(needed), "{package} lacks {needed}");
        for name in forbidden {
            assert!(!found.contains(*name), "{package} depends on {name}");
        }
    }
}

fn source_of(path: &Path) -> String {
    if path.is_file() {
        return std::fs::read_to_string(path).unwrap();
    }
    path.read_dir().unwrap().map(|entry| source_of(&entry.unwrap().path())).collect()
}

/// For each top-level module, the others that it names as `crate::NAME`.
fn imports(src: &Path) -> BTreeMap<String, BTreeSet<String>> {
    let mut all = BTreeMap::new();
    for path in src.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        let name = path.file_stem().unwrap().to_str().unwrap().to_owned();
        let source = source_of(&path);
        let code = source.lines().filter(|line| !line.trim_start().starts_with("//"));
        let paths = code.flat_map(|line| line.split("crate::").skip(1));
        let named =
            paths.filter_map(|path| path.split(|c: char| c != '_' && !c.is_alphanumeric()).next());
        let others = named.filter(|other| *other != name).map(str::to_owned).collect();
        all.insert(name, others);
    }
    all
}

#[test]
fn the_modules_of_each_crate_import_each_other_in_no_circle() {
    for folder in ["host", "host/controller", "host/engine", "host/modules", "host/sandbox"] {
        let mut left = imports(&repository().join(folder).join("src"));
        assert!(left.values().any(|others| !others.is_empty()), "{folder}: no import was found");
        // What remains when no module can be taken off any more is in a circle, or imports one.
        while let Some((lowest, _)) =
            left.iter().find(|(_, others)| !others.iter().any(|other| left.contains_key(other)))
        {
            left.remove(&lowest.clone());
        }
        assert!(left.is_empty(), "{folder}: {left:#?}");
    }
}
