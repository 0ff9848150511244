//! Imports run one way: no module of a crate depends on itself through others.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

/// The code of a module, without comments and unit tests.
fn code(path: &Path) -> String {
    if path.is_dir() {
        return path.read_dir().unwrap().map(|entry| code(&entry.unwrap().path())).collect();
    }
    let text = fs::read_to_string(path).unwrap();
    let lines = text
        .lines()
        .take_while(|line| !line.starts_with("mod tests {") && !path.ends_with("tests.rs"));
    lines
        .filter(|line| !line.trim_start().starts_with("//"))
        .map(|line| format!("{line}\n"))
        .collect()
}

/// The first name of each path at the start of `tree`, such as `a` and `c` in `{a::b, c}`.
fn first_names(tree: &str) -> Vec<&str> {
    let name = |at: usize| {
        tree[at..].trim_start().split(|c: char| !c.is_alphanumeric() && c != '_').next()
    };
    let (mut names, mut depth) = (Vec::from_iter(name(0)), 0);
    for (at, symbol) in tree.char_indices() {
        depth += i32::from(symbol == '{') - i32::from(symbol == '}');
        match (depth, symbol) {
            (0, _) => break,
            (1, '{' | ',') => names.extend(name(at + 1)),
            _ => {}
        }
    }
    names
}

/// The modules that are left after taking away, again and again, those that import none or that
/// none imports.
fn modules_in_cycles(name: &str) -> BTreeMap<String, BTreeSet<String>> {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(name).join("src");
    let (root, mut homes) = (code(&source.join("lib.rs")), BTreeMap::new());
    for export in root.split("pub use ").skip(1) {
        let export = export.split(';').next().unwrap();
        let (module, names) = export.split_once("::").unwrap();
        homes.extend(names.split(|c: char| !c.is_alphanumeric()).map(|name| (name, module)));
    }
    homes.retain(|name, _| name.starts_with(char::is_uppercase));
    let mut imports = BTreeMap::new();
    for path in source.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        let (module, code) = (path.file_stem().unwrap().to_str().unwrap().to_owned(), code(&path));
        let names = code.split("crate::").skip(1).flat_map(first_names);
        let used = names.map(|name| homes.get(name).unwrap_or(&name).to_string());
        imports.insert(module.clone(), BTreeSet::from_iter(used.filter(|it| *it != module)));
    }
    for _ in 0..imports.len() {
        let left = imports.clone();
        imports.retain(|module, used| {
            used.retain(|other| left.contains_key(other));
            !used.is_empty() && left.values().any(|it| it.contains(module))
        });
    }
    imports
}

#[test]
fn no_crate_has_a_cycle_of_modules() {
    let cycles = ["slotwise-core", "slotwise-router", "slotwise-redis"].map(modules_in_cycles);
    assert!(cycles.iter().all(BTreeMap::is_empty), "{cycles:?}");
}
