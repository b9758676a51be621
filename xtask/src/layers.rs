//! Checks that imports run one way: among the files of each crate, and down the host crate's layers.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use petgraph::algo::tarjan_scc;
use petgraph::graphmap::DiGraphMap;
use regex_lite::Regex;
use syn::visit::Visit;
use syn::{Item, UseTree};

const HOST: &str = "host/src";
const CRATES: [&str; 4] = [HOST, "cli/src", "io/src", "kernels-gpu/src"];
/// Each may use only those after it. `*` stands for the families, which may use each other.
const HOST_LAYERS: [&str; 10] =
    ["autodiff", "catalogue", "*", "operator", "primitives", "call", "tensor", "device", "host_memory", "error"];

type ModulePath = Vec<String>;

#[derive(Default)]
struct Module {
    file: PathBuf,
    /// The names that it declares, within macro calls too.
    names: BTreeSet<String>,
    /// The paths that it names, apart from those that it only re-exports.
    paths: Vec<ModulePath>,
}

impl Module {
    fn add_tree(&mut self, mut path: ModulePath, tree: &UseTree) {
        match tree {
            UseTree::Path(step) => self.add_tree([path, vec![step.ident.to_string()]].concat(), &step.tree),
            UseTree::Group(group) => group.items.iter().for_each(|tree| self.add_tree(path.clone(), tree)),
            UseTree::Glob(_) => self.paths.push(path),
            UseTree::Name(syn::UseName { ident }) | UseTree::Rename(syn::UseRename { ident, .. }) => {
                path.push(ident.to_string());
                self.paths.push(path);
            }
        }
    }
}

impl Visit<'_> for Module {
    fn visit_item(&mut self, item: &Item) {
        match item {
            Item::Use(import) if matches!(import.vis, syn::Visibility::Inherited) => {
                self.add_tree(vec![], &import.tree)
            }
            // Inline modules are tests and seals, whose `super` is this file.
            Item::Use(_) | Item::Mod(_) => {}
            _ => syn::visit::visit_item(self, item),
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        if path.segments.len() > 1 {
            self.paths.push(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        }
        syn::visit::visit_path(self, path);
    }
}

fn read_modules(folder: &Path, path: &[String], modules: &mut BTreeMap<ModulePath, Module>) -> Result<()> {
    let declaration =
        Regex::new(r"(?m)^(?:pub\S* )?(?:(?:unsafe |const )?fn|const|static|type|trait|enum) (\w+)|\bstruct (\w+)")?;
    for entry in fs::read_dir(folder)? {
        let file = entry?.path();
        let stem = file.file_stem().unwrap_or_default().display().to_string();
        let own = if stem == "mod" || stem == "lib" { path.to_vec() } else { [path, &[stem]].concat() };
        if file.is_dir() {
            read_modules(&file, &own, modules)?;
            continue;
        }
        let text = fs::read_to_string(&file)?;
        let names = declaration.captures_iter(&text).filter_map(|found| found.get(1).or(found.get(2)));
        let mut module = Module { names: names.map(|name| name.as_str().into()).collect(), file, paths: vec![] };
        module.visit_file(&syn::parse_file(&text)?);
        modules.insert(own, module);
    }
    Ok(())
}

/// The module that declares what `path` names within `user`, if that is in this crate.
fn resolve<'m>(modules: &'m BTreeMap<ModulePath, Module>, user: &[String], path: &[String]) -> Option<&'m ModulePath> {
    let mut scope = user.to_vec();
    for (position, segment) in path.iter().enumerate() {
        let child = [&scope[..], std::slice::from_ref(segment)].concat();
        match segment.as_str() {
            "crate" => scope.clear(),
            "super" => _ = scope.pop(),
            "self" => {}
            _ if modules.contains_key(&child) => scope = child,
            _ if position == 0 => return None,
            // Within a folder, a name leads through its re-export to the nearest file that declares it.
            _ => {
                let declares = |(path, module): &(&ModulePath, &Module)| {
                    path.starts_with(&scope) && module.names.contains(segment)
                };
                return modules.iter().filter(declares).map(|(path, _)| path).min_by_key(|path| path.len());
            }
        }
    }
    modules.get_key_value(&scope).map(|(path, _)| path)
}

fn layer(module: &[String]) -> Option<usize> {
    let position = |name: &str| HOST_LAYERS.iter().position(|layer| *layer == name);
    position(module.first()?).or(position("*"))
}

pub fn check() -> Result<()> {
    let mut faults = BTreeSet::new();
    for root in CRATES {
        let mut modules = BTreeMap::new();
        read_modules(Path::new(root), &[], &mut modules)?;
        let mut imports = DiGraphMap::<_, _>::new();
        for (user, module) in &modules {
            for used in module.paths.iter().filter_map(|path| resolve(&modules, user, path)) {
                imports.add_edge(module.file.as_path(), modules[used].file.as_path(), ());
                if root == HOST && layer(used).is_some_and(|used| Some(used) < layer(user)) {
                    faults.insert(format!("{:?} uses {:?}, which is above it", module.file, modules[used].file));
                }
            }
        }
        let circles = tarjan_scc(&imports).into_iter().filter(|files| files.len() > 1);
        faults.extend(circles.map(|files| format!("these import each other: {files:?}")));
    }
    ensure!(faults.is_empty(), "{}", Vec::from_iter(faults).join("\n"));
    Ok(())
}
