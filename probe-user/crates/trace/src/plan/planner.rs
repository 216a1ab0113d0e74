//! Collects a read path's hooks, offsets and obstacles on one kernel.

use std::collections::HashSet;

use kcompat_btf::Kind;
use kcompat_kernel::{Arch, Coverage, Kernel, Unit};
use kcompat_releases::{
    config::{self, ConfigOption},
    tracing,
};
use kcompat_report::{Attachment, HookKind};

use super::{
    caller,
    field::{Field, Global},
    function::Function,
    hook::{Hook, HookGroup},
    obstacle::Obstacle,
    support,
};

/// The kinds of hook that the user has ruled out.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// Plan as if the kernel had no fentry and fexit.
    pub no_fexit: bool,
    /// Plan as if the kernel had no kprobes.
    pub no_kprobes: bool,
    /// Plan as if the kernel never preempted its own code.
    pub no_rescue: bool,
}

/// An architecture that the eBPF object is built for.
#[derive(Clone, Copy, Debug)]
pub enum ObjectArch {
    Amd64,
    Arm64,
}

/// How to trace one read path on one kernel, and what prevents it.
#[derive(Clone, Debug, Default)]
pub struct Plan {
    /// `None` if the kernel lacks what every read path requires.
    pub arch: Option<ObjectArch>,
    /// In the order in which to attach them.
    pub hooks: Vec<Hook>,
    /// The programs that have no hook now, and may get one when a module loads.
    pub spare_programs: Vec<&'static str>,
    pub globals: Vec<Global>,
    pub obstacles: Vec<Obstacle>,
}

/// Builds a [`Plan`].
pub struct Planner<'a> {
    pub kernel: &'a Kernel,
    pub options: Options,
    /// The name of the read path.
    read_path: &'static str,
    /// The modules that any read path hooks.
    hooked_modules: &'a [&'static str],
    plan: Plan,
}

impl<'a> Planner<'a> {
    pub fn new(
        kernel: &'a Kernel,
        options: Options,
        read_path: &'static str,
        hooked_modules: &'a [&'static str],
    ) -> Self {
        Self {
            kernel,
            options,
            read_path,
            hooked_modules,
            plan: Plan::default(),
        }
    }

    /// Checks what every read path requires and, if it is worth going on, runs `build`.
    pub fn run(mut self, build: fn(&mut Planner<'_>, ObjectArch)) -> Plan {
        if let Some(arch) = self.check_prerequisites() {
            self.plan.arch = Some(arch);
            build(&mut self, arch);
            self.optional(caller::GROUP, |planner| {
                planner.fields(None, &caller::FIELDS);
                planner.kernfs_fields();
            });
            let mut seen = HashSet::new();
            self.plan.globals.retain(|global| seen.insert(global.name));
        }
        // Exit hooks come last, so that each call whose return is seen was also seen to begin.
        self.plan.hooks.sort_by_key(|hook| {
            matches!(
                hook.attachment.kind,
                HookKind::Fexit | HookKind::RawTracepoint
            )
        });
        self.plan
    }

    fn check_prerequisites(&mut self) -> Option<ObjectArch> {
        let coverage = self.kernel.coverage();
        let lacks_types = matches!(coverage, Coverage::Trimmed | Coverage::Missing);
        let arch = match self.kernel.identity().arch {
            _ if coverage == Coverage::Excerpt => Err(Obstacle::Excerpt),
            Some(Arch::Amd64) => Ok(ObjectArch::Amd64),
            Some(Arch::Arm64) => Ok(ObjectArch::Arm64),
            Some(other) => Err(Obstacle::ArchUnsupported(other)),
            None => Err(Obstacle::ArchUnknown),
        };
        let arch = arch.and_then(|arch| match support::has_ring_buffers(self.kernel) {
            Some(true) => Ok(arch),
            Some(false) => Err(Obstacle::RingBufferMissing),
            None if lacks_types => Ok(arch),
            None => Err(Obstacle::RingBufferUnknown),
        });
        let arch = arch.map_err(|obstacle| self.add_obstacle(obstacle)).ok();
        // The config can rule tracing out even without BTF.
        if arch.is_some() || lacks_types {
            self.require_options(&[config::DEBUG_INFO_BTF, config::BPF_EVENTS, config::CGROUPS]);
        }
        if lacks_types {
            self.add_obstacle(Obstacle::TypesUnknown);
            return None;
        }
        arch
    }

    pub fn add_obstacle(&mut self, obstacle: Obstacle) {
        if !self.plan.obstacles.contains(&obstacle) {
            self.plan.obstacles.push(obstacle);
        }
    }

    pub fn require_options(&mut self, options: &[ConfigOption]) {
        for &option in options {
            match self.kernel.has_option(option) {
                Some(true) => {}
                Some(false) => self.add_obstacle(Obstacle::OptionMissing(option)),
                None => self.add_obstacle(Obstacle::OptionUnknown(option)),
            }
        }
    }

    fn hook(&mut self, program: &'static str, kind: HookKind, target: &str, module: Option<&str>) {
        self.plan.hooks.push(Hook {
            program,
            attachment: Attachment {
                probe: self.read_path,
                kind,
                target: target.to_owned(),
                module: module.map(str::to_owned),
            },
            btf_id: None,
            group: None,
            is_only_entry_hook: false,
        });
    }

    /// Adds a kprobe on `function`. Returns the module that contains the function.
    pub fn kprobe(&mut self, program: &'static str, function: &Function) -> Option<&'a str> {
        let kernel = self.kernel;
        if self.options.no_kprobes {
            self.add_obstacle(Obstacle::KprobesRuledOut);
        }
        self.require_options(&[config::KPROBE_EVENTS]);
        let (module, mut obstacles) = function.locate(kernel);
        self.hook(program, HookKind::Kprobe, function.name, module);

        // A module can be built out of tree, so its option matters only if the function is absent.
        if let Some(option) = function.option
            && !obstacles.is_empty()
            && !(obstacles.iter().all(Obstacle::is_missing_evidence)
                && kernel.has_function(function.name))
            && kernel.has_option(option) == Some(false)
            && module.is_none_or(|module| kernel.module(module).is_none())
        {
            obstacles = vec![Obstacle::OptionMissing(option)];
        }
        if let Some(module) = module.filter(|module| may_have_own_layouts(kernel, module)) {
            // A module that is known to have no BTF is hooked by name, and none of its structs are read.
            let obstacle = missing_module_btf(kernel, module);
            obstacles.extend(Some(obstacle).filter(Obstacle::is_missing_evidence));
        }
        for obstacle in obstacles {
            self.add_obstacle(obstacle);
        }
        module
    }

    /// Like [`Self::kprobe`], for the only hook that sees a call begin.
    pub fn entry_kprobe(&mut self, program: &'static str, function: &Function) -> Option<&'a str> {
        let module = self.kprobe(program, function);
        if let Some(hook) = self.plan.hooks.last_mut() {
            hook.is_only_entry_hook = true;
        }
        module
    }

    /// Whether fentry and fexit can attach to all of `functions`, which are in vmlinux.
    pub fn can_use_fexit(&self, functions: &[&Function]) -> bool {
        !self.options.no_fexit
            && support::has_fexit(self.kernel) == Some(true)
            && (functions.iter()).all(|function| function.supports_fexit(self.kernel))
    }

    /// Adds fentry or fexit on a function that [`Self::can_use_fexit`] has accepted.
    pub fn trampoline(&mut self, program: &'static str, kind: HookKind, function: &Function) {
        self.hook(program, kind, function.name, None);
        if let Some(hook) = self.plan.hooks.last_mut() {
            let btf = self.kernel.vmlinux().btf;
            hook.btf_id = btf.find(Kind::Function, function.name).next();
        }
        if self.kernel.traceable().is_none() {
            self.add_obstacle(Obstacle::TraceableUnknown);
        }
    }

    pub fn raw_tracepoint(&mut self, program: &'static str, tracepoint: &str) {
        self.hook(program, HookKind::RawTracepoint, tracepoint, None);
    }

    /// Keeps a program in the object that a later plan may hook.
    pub fn spare(&mut self, program: &'static str) {
        self.plan.spare_programs.push(program);
    }

    /// Returns where to look for the types that `module` uses. Its own BTF comes first, because a
    /// vendor's module has other layouts than vmlinux.
    pub fn types_of(&self, module: Option<&str>) -> Vec<Unit<'a>> {
        let own = module.and_then(|module| self.kernel.module(module));
        own.into_iter().chain([self.kernel.vmlinux()]).collect()
    }

    /// Returns the vendor's module without BTF that may redefine the struct of `field`, if the BTF
    /// available for `module` has only the stock layout.
    fn redefining_module<'b>(&self, module: Option<&'b str>, field: Field) -> Option<&'b str>
    where
        'a: 'b,
    {
        if module.is_some_and(|module| may_have_own_layouts(self.kernel, module)) {
            return module;
        }
        let kernel = self.kernel;
        let has_vendor_btf =
            |module| kernel.files().out_of_tree.contains(module) && kernel.module(module).is_some();
        let may_be_stock = module.is_some_and(|module| !has_vendor_btf(module))
            && (kernel.foreign_modules().iter()).any(|name| self.hooked_modules.contains(name));
        may_be_stock.then(|| kernel.replacing_module(field.root()))?
    }

    /// Resolves `fields` with the layouts that the code of `module` uses.
    pub fn fields(&mut self, module: Option<&str>, fields: &[Field]) {
        let units = self.types_of(module);
        let module_without_btf = module.filter(|&module| self.kernel.module(module).is_none());
        for field in fields {
            if let Some(owner) = self.redefining_module(module, *field) {
                self.add_obstacle(missing_module_btf(self.kernel, owner));
                continue;
            }
            match (field.resolve(&units), module_without_btf) {
                (Ok(global), _) => self.plan.globals.push(global),
                (Err(Obstacle::FieldMissing { .. }), Some(module)) => {
                    if !self.plan.obstacles.iter().any(Obstacle::is_module_absent) {
                        self.add_obstacle(missing_module_btf(self.kernel, module));
                    }
                }
                (Err(obstacle), _) => self.add_obstacle(obstacle),
            }
        }
    }

    /// Like [`Self::fields`], for members that only spare user space a lookup. Takes all or none.
    pub fn fields_if_known(&mut self, module: Option<&str>, fields: &[Field]) {
        let units = self.types_of(module);
        let resolve = |field: &Field| match self.redefining_module(module, *field) {
            Some(_) => None,
            None => field.resolve(&units).ok(),
        };
        let globals: Option<Vec<_>> = fields.iter().map(resolve).collect();
        self.plan.globals.extend(globals.into_iter().flatten());
    }

    /// Resolves the members that give the path of a node of sysfs or of a cgroup.
    pub fn kernfs_fields(&mut self) {
        let parent = |path| Field::pointer("KERNFS_NODE_PARENT", path);
        let parent = match parent(tracing::KERNFS_PARENT) {
            new if new.exists_in(&self.types_of(None)) => new,
            _ => parent(tracing::KERNFS_PARENT_BEFORE_6_15),
        };
        self.fields(
            None,
            &[
                Field::pointer("KERNFS_NODE_NAME", "kernfs_node.name"),
                parent,
            ],
        );
    }

    /// Adds the hooks that `build` plans as an optional group. If they cannot work, adds a warning
    /// instead, unless their module is known to be absent: then nobody can be reading through it.
    pub fn optional(&mut self, group: HookGroup, build: impl FnOnce(&mut Self)) {
        let outer = std::mem::take(&mut self.plan);
        build(self);
        let mut inner = std::mem::replace(&mut self.plan, outer);

        (inner.obstacles).retain(|obstacle| !self.plan.obstacles.contains(obstacle));
        let lacks_module = inner.obstacles.iter().any(Obstacle::rules_out_module);
        let mut obstacles = inner.obstacles.iter();
        let cause = obstacles.find(|obstacle| !obstacle.is_missing_evidence());
        if lacks_module || cause.is_some() {
            inner.hooks.iter().for_each(|hook| self.spare(hook.program));
            if let Some(cause) = cause.filter(|_| !lacks_module) {
                let cause = Box::new(cause.clone());
                self.add_obstacle(Obstacle::GroupUnavailable { group, cause });
            }
            return;
        }
        for hook in &mut inner.hooks {
            hook.group = Some(group);
        }
        self.plan.hooks.extend(inner.hooks);
        self.plan.globals.extend(inner.globals);
        self.plan.obstacles.extend(inner.obstacles);
    }
}

/// Whether `module` is present without BTF, and may use other layouts than vmlinux describes.
///
/// A vendor's module is compiled against its own headers. An in-tree module agrees with vmlinux,
/// whose BTF is all that kernels before 5.11 have.
fn may_have_own_layouts(kernel: &Kernel, module: &str) -> bool {
    if kernel.module(module).is_some() {
        return false;
    }
    let files = kernel.files();
    let has_module_btf = !files.modules.is_empty()
        || kernel.has_option(config::DEBUG_INFO_BTF_MODULES) == Some(true);
    let mut lists = kernel.traceable().into_iter().chain(kernel.kallsyms());
    let is_present =
        files.modules_without_btf.contains(module) || lists.any(|list| list.has_module(module));
    is_present && (has_module_btf || files.out_of_tree.contains(module))
}

/// Returns the obstacle for a module whose BTF is needed and unavailable.
fn missing_module_btf(kernel: &Kernel, module: &str) -> Obstacle {
    let (files, module) = (kernel.files(), module.to_owned());
    if files.is_host || files.modules_without_btf.contains(&module) {
        Obstacle::ModuleWithoutBtf { module }
    } else {
        Obstacle::ModuleTypesUnknown { module }
    }
}
