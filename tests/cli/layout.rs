//! Each folder of `src/` imports only from those before it, and no files import each other in a circle.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::path::Path;

const FOLDERS: [&str; 14] = [
    "model", "judge", "measure", "workload", "image", "runtime", "database", "evidence",
    "analysis", "plan", "deploy", "run", "report", "commands",
];
const ITEMS: [&str; 7] = ["struct", "enum", "trait", "type", "fn", "const", "static"];
/// From one `use` to the next. It ends the search through a name such as `anyhow::anyhow`.
const MOST_HOPS: usize = 5;

/// The segments of a path, such as `["model", "plan"]`.
type Name = Vec<String>;

#[derive(Default)]
struct Module {
    file: String,
    defined: BTreeSet<String>,
    /// What each `use` binds. A glob binds `*`.
    bound: Vec<(String, Name)>,
    /// Every path, in a `use` or in code.
    paths: Vec<Name>,
}

/// Words, `::` and single signs, without comments, strings and the file's own tests.
fn tokens(text: &str) -> Vec<&str> {
    let mut rest = text.split("\nmod tests {").next().unwrap();
    let mut tokens = Vec::new();
    while let Some(first) = rest.chars().next() {
        let mut escaped = false;
        let ends_string = |c| {
            let ends = c == '"' && !escaped;
            escaped = c == '\\' && !escaped;
            ends
        };
        let length = match first {
            _ if rest.starts_with("//") => rest.find('\n').unwrap_or(rest.len()),
            _ if rest.starts_with("r#\"") => 3 + rest[3..].find("\"#").unwrap() + 2,
            _ if rest.starts_with("r\"") => 2 + rest[2..].find('"').unwrap() + 1,
            _ if rest.starts_with("'\"'") || rest.starts_with("\\\"'") => 3,
            _ if rest.starts_with("::") => 2,
            '"' => 1 + rest[1..].find(ends_string).unwrap() + 1,
            _ if is_word(rest) => {
                rest.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(rest.len())
            }
            _ => first.len_utf8(),
        };
        if !first.is_whitespace() && !rest.starts_with("//") {
            tokens.push(&rest[..length]);
        }
        rest = &rest[length..];
    }
    tokens
}

fn is_word(token: &str) -> bool {
    token.starts_with(|c: char| c.is_alphabetic() || c == '_')
}

impl Module {
    fn parse(file: &str, text: &str) -> Module {
        let mut module = Module { file: file.into(), ..Module::default() };
        let tokens = tokens(text);
        let mut rest = &tokens[..];
        loop {
            rest = match rest {
                [] => return module,
                ["use", tail @ ..] => module.read_path(tail, Name::new(), true),
                [word, "::", ..] if is_word(word) => module.read_path(rest, Name::new(), false),
                [item, tail @ ..] => {
                    let name = tail.first().filter(|_| ITEMS.contains(item));
                    module.defined.extend(name.map(|name| name.to_string()));
                    tail
                }
            };
        }
    }

    /// Reads a path, with any braces in it, and returns the tokens after it.
    fn read_path<'a>(
        &mut self,
        tokens: &'a [&'a str],
        mut path: Name,
        binds: bool,
    ) -> &'a [&'a str] {
        match tokens {
            ["{", tail @ ..] => {
                let mut rest = tail;
                while rest[0] != "}" {
                    rest = self.read_path(rest, path.clone(), binds);
                    rest = rest.strip_prefix(&[","]).unwrap_or(rest);
                }
                &rest[1..]
            }
            [segment, "::", tail @ ..] => {
                path.push(segment.to_string());
                self.read_path(tail, path, binds)
            }
            [last, tail @ ..] => {
                path.extend((*last != "self").then(|| last.to_string()));
                let (name, rest) = match tail {
                    ["as", name, rest @ ..] => (name.to_string(), rest),
                    _ => (path.last().cloned().unwrap_or_default(), tail),
                };
                self.bound.extend(binds.then(|| (name, path.clone())));
                self.paths.push(path);
                rest
            }
            [] => tokens,
        }
    }
}

struct Tree(BTreeMap<Name, Module>);

impl Tree {
    fn read(root: &Path) -> Tree {
        let mut modules = BTreeMap::new();
        for entry in walkdir::WalkDir::new(root) {
            let path = entry.unwrap().into_path();
            let file = path.strip_prefix(root).unwrap().to_str().unwrap();
            let Some(stem) = file.strip_suffix(".rs").filter(|stem| *stem != "main") else {
                continue;
            };
            let name = stem.split('/').filter(|part| !["mod", "lib"].contains(part));
            let text = std::fs::read_to_string(&path).unwrap();
            modules.insert(name.map(String::from).collect(), Module::parse(file, &text));
        }
        Tree(modules)
    }

    /// The module that defines the item which `path` names in `from`. None for another crate's
    /// item, and for a module, of which only the items count.
    fn resolve(&self, from: &[String], path: &[String], depth: usize) -> Option<Name> {
        let (first, rest) = path.split_first().filter(|_| depth < MOST_HOPS)?;
        let module = self.0.get(from)?;
        let child = [from, &path[..1]].concat();
        match first.as_str() {
            "crate" => return self.resolve(&[], rest, depth),
            "super" => return self.resolve(from.split_last()?.1, rest, depth),
            "self" => return self.resolve(from, rest, depth),
            "*" => return Some(from.into()),
            _ if !rest.is_empty() && self.0.contains_key(&child) => {
                return self.resolve(&child, rest, depth);
            }
            _ => {}
        }
        let through = |(name, target): &(String, Name)| match name.as_str() {
            "*" => self.resolve(from, &[&target[..target.len() - 1], path].concat(), depth + 1),
            _ if name == first => self.resolve(from, &[target, rest].concat(), depth + 1),
            _ => None,
        };
        let defined = || module.defined.contains(first).then(|| from.into());
        module.bound.iter().find_map(through).or_else(defined)
    }

    fn imports(&self, name: &Name) -> BTreeSet<Name> {
        let all = self.0[name].paths.iter().filter_map(|path| self.resolve(name, path, 0));
        all.filter(|imported| imported != name).collect()
    }

    fn problems(&self) -> Vec<String> {
        let graph: BTreeMap<_, _> = self.0.keys().map(|name| (name, self.imports(name))).collect();
        let file = |name: &Name| self.0[name].file.as_str();
        // `lib.rs` comes after every folder.
        let rank = |name: &Name| match name.first() {
            Some(folder) => FOLDERS.iter().position(|known| known == folder),
            None => Some(FOLDERS.len()),
        };
        let mut problems = Vec::new();
        for (&name, imports) in &graph {
            if rank(name).is_none() {
                problems.push(format!("{} is in no known folder", file(name)));
                continue;
            }
            for later in imports.iter().filter(|imported| rank(imported) > rank(name)) {
                problems.push(format!("{} imports {}, of a later folder", file(name), file(later)));
            }
            if let Some(circle) = circle_from(name, &graph) {
                let files: Vec<_> = circle.into_iter().map(file).collect();
                problems.push(format!("a circle: {}", files.join(" -> ")));
            }
        }
        problems
    }
}

/// The shortest way back to `start` through modules that sort after it, so that a circle is named once.
fn circle_from<'a>(
    start: &'a Name,
    graph: &'a BTreeMap<&Name, BTreeSet<Name>>,
) -> Option<Vec<&'a Name>> {
    let mut ways = VecDeque::from([vec![start]]);
    let mut seen = BTreeSet::new();
    while let Some(way) = ways.pop_front() {
        for next in
            graph[way[way.len() - 1]].iter().filter(|next| *next >= start && seen.insert(*next))
        {
            let longer = [&way[..], &[next]].concat();
            if next == start {
                return Some(longer);
            }
            ways.push_back(longer);
        }
    }
    None
}

fn problems_of(files: &[(&str, &str)]) -> Vec<String> {
    let root = tempfile::tempdir().unwrap();
    for (file, text) in [("lib.rs", "")].iter().chain(files) {
        let path = root.path().join(file);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
    Tree::read(root.path()).problems()
}

#[test]
fn the_source_keeps_its_layout() {
    let problems = Tree::read(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src")).problems();
    assert!(problems.is_empty(), "{}", problems.join("\n"));
}

#[test]
fn an_import_of_a_later_folder_is_found_in_code_but_not_in_comments_or_strings() {
    let with = |code| problems_of(&[("model/mod.rs", code), ("run/mod.rs", "pub fn go() {}")]);
    for code in [
        "use crate::{run::go as start};",
        "use crate::run::{self}; fn f() { run::go() }",
        r#"fn f() { g('"', "\\", super::run::go()) }"#,
    ] {
        assert_eq!(with(code), ["model/mod.rs imports run/mod.rs, of a later folder"], "{code}");
    }
    assert!(with("// crate::run::go\nconst A: &str = \"\\\" crate::run::go\";").is_empty());
    assert_eq!(problems_of(&[("other/mod.rs", "")]), ["other/mod.rs is in no known folder"]);
}

#[test]
fn a_circle_is_named_by_the_files_that_define_its_items() {
    let with = |second| {
        problems_of(&[
            ("run/mod.rs", "mod a; mod b; pub use a::A; pub use self::b::*; pub struct Parent;"),
            ("run/a.rs", "use super::B; pub struct A;"),
            ("run/b.rs", second),
        ])
    };
    assert!(with("pub struct B;").is_empty());
    assert_eq!(
        with("use crate::run::A; pub struct B;"),
        ["a circle: run/a.rs -> run/b.rs -> run/a.rs"]
    );
    assert_eq!(
        with("use super::Parent; pub struct B;"),
        ["a circle: run/mod.rs -> run/b.rs -> run/mod.rs"]
    );
}
