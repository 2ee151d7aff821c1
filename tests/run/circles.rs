//! No file of the source needs itself, by way of others.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
};

use crate::support::PROJECT;

/// A module or an item, from the crate's root.
type Path = Vec<String>;

/// The paths that each module names, each with whether the module only passes it on.
struct Modules(BTreeMap<Path, Vec<(Path, bool)>>);

impl Modules {
    fn read<'a>(files: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let modules = files.into_iter().map(|(file, source)| {
            let module = file.trim_end_matches(".rs").split('/');
            let module: Path =
                module.filter(|it| !["mod", "lib"].contains(it)).map(String::from).collect();
            let named = named(source).into_iter();
            let named = named.map(|(path, passed_on)| (absolute(&module, &path), passed_on));
            (module.clone(), named.collect())
        });
        Self(modules.collect())
    }

    /// The module that defines `path`.
    fn home(&self, path: &[String]) -> &Path {
        let mut prefixes = (0..=path.len()).rev();
        let (module, named) = prefixes.find_map(|end| self.0.get_key_value(&path[..end])).unwrap();
        let is_import = |other: &&Path| {
            other.len() > 1
                && other.last() == path.get(module.len())
                && !other.starts_with(&path[..=module.len()])
                && self.leads_out(other, module)
        };
        named.iter().map(|(other, _)| other).find(is_import).map_or(module, |it| self.home(it))
    }

    /// Whether `path` names something that is not `module`'s own, nor another crate's.
    fn leads_out(&self, path: &[String], module: &Path) -> bool {
        let is_child = path.get(..=module.len()).is_some_and(|child| self.0.contains_key(child));
        is_child || !path.starts_with(module)
    }

    fn needs(&self, module: &Path) -> BTreeSet<&Path> {
        let used = self.0[module].iter().filter(|(_, passed_on)| !passed_on);
        let used = used.filter(|(path, _)| self.leads_out(path, module));
        used.map(|(path, _)| self.home(path)).filter(|home| *home != module).collect()
    }

    /// The modules that are left once those that need no other, or that no other needs, are taken
    /// away over and over.
    fn circles(&self) -> Vec<String> {
        let mut left: BTreeMap<_, _> = self.0.keys().map(|it| (it, self.needs(it))).collect();
        loop {
            let before = left.clone();
            left.retain(|module, needs| {
                needs.iter().any(|other| before.contains_key(other))
                    && before.values().any(|needs| needs.contains(module))
            });
            if left.len() == before.len() {
                return left.keys().map(|module| module.join("::")).collect();
            }
        }
    }
}

/// Every path in `source`, apart from its comments and tests.
fn named(source: &str) -> Vec<(String, bool)> {
    let source = source.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let code = source.lines().map(|line| line.split("//").next().unwrap().trim());
    let mut found = Vec::new();
    for statement in Vec::from_iter(code).join("\n").split(';') {
        let is_use = |line: &&str| {
            line.starts_with("use ") || line.starts_with("pub") && line.contains(" use ")
        };
        if let Some(line) = statement.lines().find(is_use) {
            let tree = statement.split_once("use ").unwrap().1;
            found.extend(leaves(tree).into_iter().map(|path| (path, line.starts_with("pub"))));
        } else if !statement.contains("pub(in ") {
            let words = statement.split(|c: char| !c.is_alphanumeric() && !"_:".contains(c));
            found.extend(
                words
                    .filter(|it| it.contains("::") && !it.contains("tests::"))
                    .map(|it| (it.into(), false)),
            );
        }
    }
    found
}

/// The paths of a tree such as `a::{b, c::{d, e}}`.
fn leaves(tree: &str) -> Vec<String> {
    let (mut groups, mut found) = (Vec::new(), Vec::new());
    for piece in tree.split_inclusive(['{', '}', ',']) {
        let name = piece.trim_end_matches(['{', '}', ',']).split_whitespace().next();
        match (piece.chars().last(), name) {
            (Some('{'), name) => groups.push(name.unwrap_or_default()),
            (end, name) => {
                found.extend(name.map(|name| groups.concat() + name));
                groups.truncate(groups.len() - usize::from(end == Some('}')));
            }
        }
    }
    found
}

fn absolute(module: &Path, path: &str) -> Path {
    path.split("::").fold(module.clone(), |mut path, name| {
        match name {
            "crate" => path.clear(),
            "super" => _ = path.pop(),
            "self" => {}
            name => path.push(name.into()),
        }
        path
    })
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let root = format!("{PROJECT}/src/");
    let files = ignore::Walk::new(&root).flatten().filter_map(|entry| {
        let file = entry.path().to_str()?.strip_prefix(&root)?.to_owned();
        let is_product = file.ends_with(".rs") && !file.contains("tests");
        is_product.then(|| (file, fs::read_to_string(entry.path()).unwrap()))
    });
    let files = Vec::from_iter(files);
    let modules = Modules::read(files.iter().map(|(file, source)| (&**file, &**source)));
    assert_eq!(modules.circles(), [""; 0]);
}

#[test]
fn a_circle_is_found_through_a_parent_that_passes_an_item_on() {
    let circles = |b| {
        let parent = ("m/mod.rs", "mod a;\nmod b;\npub use a::A;\npub use b::{self, B};");
        let a = ("m/a.rs", "use super::{B, c::{C, D}};\npub struct A(B);");
        Modules::read([("lib.rs", ""), parent, a, ("m/b.rs", b), ("m/c.rs", "")]).circles()
    };
    assert_eq!(circles("pub struct B;"), [""; 0]);
    assert_eq!(circles("pub struct B(Box<crate::m::A>);"), ["m::a", "m::b"]);
}
