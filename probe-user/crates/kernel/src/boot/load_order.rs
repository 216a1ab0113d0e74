//! Puts modules in the order in which `modprobe` would load them.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::error::BootFileError;
use crate::{
    archive::path::base_name,
    artifact::file_name::module_name,
    image::modinfo::{ModInfo, Order},
};

/// Far beyond any real chain of dependencies. It keeps a made-up one from overflowing the stack.
const MAX_DEPTH: usize = 256;

/// One module to load.
#[derive(Debug, Eq, PartialEq)]
pub struct Step<'a> {
    pub name: &'a str,
    /// Whether only an alias or a soft dependency led to it.
    pub is_optional: bool,
}

/// A kernel's modules, and their dependencies.
pub struct Graph<'a> {
    loadable: BTreeMap<&'a str, ModInfo<'a>>,
    by_alias: HashMap<String, Vec<&'a str>>,
    builtin: HashSet<String>,
}

/// The modules that a walk of the graph has met, and those of them that it has put in order.
#[derive(Default)]
struct Walk<'a> {
    visited: HashSet<&'a str>,
    order: Vec<&'a str>,
}

impl<'a> Graph<'a> {
    /// `builtin` is the text of `modules.builtin`.
    pub fn new(loadable: BTreeMap<&'a str, ModInfo<'a>>, builtin: &str) -> Self {
        let mut by_alias = HashMap::<_, Vec<_>>::new();
        for (&name, info) in &loadable {
            for alias in info.aliases() {
                by_alias.entry(normalize(alias)).or_default().push(name);
            }
        }
        let builtin = builtin.lines().map(|path| module_name(base_name(path)));
        Self {
            loadable,
            by_alias,
            builtin: builtin.collect(),
        }
    }

    /// Returns the modules for `names`, which may be aliases, each after those that it needs.
    pub fn load_order(&self, names: &[impl AsRef<str>]) -> Result<Vec<Step<'a>>, BootFileError> {
        let (mut required, mut walk) = (HashSet::new(), Walk::default());
        for name in names.iter().map(AsRef::as_ref) {
            let providers = self.providers(name);
            match providers[..] {
                [] if self.builtin.contains(&normalize(name)) => {}
                [] => return Err(missing(name, None)),
                [module] => required.extend(self.with_dependencies(module)?),
                // Of several drivers for one alias, only some may suit the machine.
                _ => {}
            }
            for module in providers {
                self.visit(module, &mut walk, 0);
            }
        }
        let step = |name| Step {
            name,
            is_optional: !required.contains(name),
        };
        Ok(walk.order.into_iter().map(step).collect())
    }

    fn find(&self, name: &str) -> Option<&'a str> {
        Some(self.loadable.get_key_value(&*normalize(name))?.0)
    }

    /// Returns the module `name`, or else those that have it as an alias.
    fn providers(&self, name: &str) -> Vec<&'a str> {
        let by_alias = || self.by_alias.get(&normalize(name)).cloned();
        let by_name = self.find(name).map(|module| vec![module]);
        by_name.or_else(by_alias).unwrap_or_default()
    }

    /// Returns `module` and all that it cannot load without.
    fn with_dependencies(&self, module: &'a str) -> Result<HashSet<&'a str>, BootFileError> {
        let (mut all, mut pending) = (HashSet::from([module]), vec![module]);
        while let Some(user) = pending.pop() {
            for name in self.loadable[user].depends() {
                match self.find(name) {
                    Some(found) => pending.extend(all.insert(found).then_some(found)),
                    None if self.builtin.contains(&normalize(name)) => {}
                    None => return Err(missing(name, Some(user))),
                }
            }
        }
        Ok(all)
    }

    fn visit(&self, module: &'a str, walk: &mut Walk<'a>, depth: usize) {
        if depth > MAX_DEPTH || !walk.visited.insert(module) {
            return;
        }
        let info = self.loadable[module];
        for needed in info.depends().filter_map(|name| self.find(name)) {
            self.visit(needed, walk, depth + 1);
        }
        self.visit_soft(info.soft_depends(Order::Pre), walk, depth);
        walk.order.push(module);
        self.visit_soft(info.soft_depends(Order::Post), walk, depth);
    }

    /// Leaves out a soft dependency that cannot load at this point: one that needs a missing
    /// module, or a module that is still waiting for its own dependencies.
    fn visit_soft(&self, names: Vec<&str>, walk: &mut Walk<'a>, depth: usize) {
        for module in names.into_iter().flat_map(|name| self.providers(name)) {
            let is_waiting =
                |name: &&str| walk.visited.contains(name) && !walk.order.contains(name);
            let needed = self.with_dependencies(module);
            if needed.is_ok_and(|needed| !needed.iter().any(is_waiting)) {
                self.visit(module, walk, depth + 1);
            }
        }
    }
}

/// As for `modprobe`, `-` and `_` are the same.
fn normalize(name: &str) -> String {
    name.replace('-', "_")
}

fn missing(name: &str, needed_by: Option<&str>) -> BootFileError {
    BootFileError::MissingModule {
        name: normalize(name),
        needed_by: needed_by.map(str::to_owned),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the load order, with `?` after each optional module.
    fn order(names: &[&str]) -> Result<String, BootFileError> {
        let modules = [
            ("nf_nat", "depends=nf-conntrack,libcrc32c"),
            ("nf_conntrack", "depends=libcrc32c,ipv6"),
            ("libcrc32c", "softdep=pre: crc32c absent\ndepends="),
            ("crc32c_intel", "alias=crc32c"),
            ("crc32c_generic", "alias=crc32c\nalias=crypto-crc32c"),
            ("core", "softdep=pre: broken post: plugin"),
            ("plugin", "depends=core"),
            ("broken", "depends=absent"),
            ("hen", "depends=egg"),
            ("egg", "depends=hen"),
        ];
        let loadable = modules.map(|(name, info)| (name, ModInfo(info.as_bytes())));
        let graph = Graph::new(loadable.into(), "kernel/net/ipv6/ipv6.ko\n");
        let word =
            |step: Step<'_>| format!("{}{}", step.name, ["", "?"][step.is_optional as usize]);
        let words: Vec<_> = graph.load_order(names)?.into_iter().map(word).collect();
        Ok(words.join(" "))
    }

    #[test]
    fn each_module_comes_once_and_after_its_dependencies() {
        assert_eq!(
            order(&["nf-nat", "nf_conntrack"]).unwrap(),
            "crc32c_generic? crc32c_intel? libcrc32c nf_conntrack nf_nat"
        );
        assert_eq!(order(&["crypto-crc32c"]).unwrap(), "crc32c_generic");
        assert_eq!(order(&["ipv6"]).unwrap(), "");
        assert_eq!(order(&["hen"]).unwrap(), "egg hen");
    }

    #[test]
    fn a_soft_dependency_is_loaded_only_where_it_can_be() {
        assert_eq!(order(&["core"]).unwrap(), "core plugin?");
        assert_eq!(order(&["plugin"]).unwrap(), "core plugin");
    }

    #[test]
    fn a_missing_module_is_named_with_its_user() {
        assert_eq!(order(&["absent"]), Err(missing("absent", None)));
        assert_eq!(order(&["broken"]), Err(missing("absent", Some("broken"))));
    }
}
