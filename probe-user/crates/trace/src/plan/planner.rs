//! What the probes' plans are built with.

use kcompat_btf::{Kind, Type};
use kcompat_kernel::{Arch, Coverage, Kernel, Unit};
use kcompat_releases::config::{self, ConfigOption};

use super::{
    Hook, HookKind, MODULES, Obstacle, Options, Plan, ReadPath,
    field::Field,
    function::{self, Function},
    sys_exit,
};

/// An architecture that the program is built for.
#[derive(Clone, Copy)]
pub enum Target {
    Amd64,
    Arm64,
}

/// A plan in the making.
pub struct Planner<'a> {
    pub kernel: &'a Kernel,
    options: Options,
    plan: Plan,
}

impl<'a> Planner<'a> {
    pub fn new(kernel: &'a Kernel, probe: ReadPath, options: Options) -> Self {
        let plan = Plan {
            probe,
            hooks: Vec::new(),
            offsets: Vec::new(),
            obstacles: Vec::new(),
        };
        Self {
            kernel,
            options,
            plan,
        }
    }

    pub fn finish(mut self) -> Plan {
        // Exits come last, so that each call whose return is seen was also seen to begin.
        let is_exit = |hook: &Hook| matches!(hook.kind, HookKind::Fexit | HookKind::RawTracepoint);
        self.plan.hooks.sort_by_key(is_exit);
        self.plan
    }

    pub fn note(&mut self, obstacle: Obstacle) {
        if !self.plan.obstacles.contains(&obstacle) {
            self.plan.obstacles.push(obstacle);
        }
    }

    /// Asks for what every probe needs. `None` means that there is no point in going on.
    pub fn basics(&mut self) -> Option<Target> {
        let coverage = self.kernel.coverage();
        let lacks_types = matches!(coverage, Coverage::Trimmed | Coverage::Missing);
        let target = match self.kernel.identity().arch {
            _ if coverage == Coverage::Excerpt => Err(Obstacle::Excerpt),
            Some(Arch::Amd64) => Ok(Target::Amd64),
            Some(Arch::Arm64) => Ok(Target::Arm64),
            Some(other) => Err(Obstacle::ArchUnsupported(other)),
            None => Err(Obstacle::ArchUnknown),
        };
        let target = target.and_then(|target| match has_ring_buffers(self.kernel) {
            Some(true) => Ok(target),
            Some(false) => Err(Obstacle::RingBufferMissing),
            None if lacks_types => Ok(target),
            None => Err(Obstacle::RingBufferUnknown),
        });
        let target = target.map_err(|obstacle| self.note(obstacle)).ok();
        // The config can rule the probe out even where no type is at hand.
        if target.is_some() || lacks_types {
            for feature in [config::DEBUG_INFO_BTF, config::BPF_EVENTS, config::CGROUPS] {
                self.feature(feature);
            }
        }
        if lacks_types {
            self.note(Obstacle::TypesUnknown);
            return None;
        }
        target
    }

    pub fn feature(&mut self, feature: ConfigOption) {
        match self.kernel.has_option(feature) {
            Some(true) => {}
            Some(false) => self.note(Obstacle::FeatureMissing(feature)),
            None => self.note(Obstacle::FeatureUnknown(feature)),
        }
    }

    fn hook(&mut self, program: &'static str, kind: HookKind, target: &str, module: Option<&str>) {
        self.plan.hooks.push(Hook {
            probe: self.plan.probe,
            kind,
            target: target.to_owned(),
            module: module.map(str::to_owned),
            program,
            part: None,
            is_sole_witness: false,
        });
    }

    /// Puts a kprobe on `function`, and gives the module that it is in.
    pub fn kprobe(&mut self, program: &'static str, function: &Function) -> Option<&'a str> {
        if self.options.no_kprobes {
            self.note(Obstacle::KprobesRuledOut);
        }
        self.feature(config::KPROBE_EVENTS);
        let (module, obstacles) = function.locate(self.kernel);
        self.hook(program, HookKind::Kprobe, function.name, module);
        // A module can be built out of tree, so a config without it matters only if it is not there.
        let is_not_built = |feature: &ConfigOption| {
            let is_there = obstacles.is_empty()
                || (obstacles.iter().all(Obstacle::is_only_doubt)
                    && self.kernel.has_function(function.name));
            !is_there
                && self.kernel.has_option(*feature) == Some(false)
                && module.is_none_or(|module| self.kernel.module(module).is_none())
        };
        match function.feature.filter(is_not_built) {
            Some(feature) => self.note(Obstacle::FeatureMissing(feature)),
            None => obstacles.into_iter().for_each(|found| self.note(found)),
        }
        if let Some(obstacle) = module.and_then(|module| function::undescribed(self.kernel, module))
        {
            self.note(obstacle);
        }
        module
    }

    /// As [`Self::kprobe`], for the one hook that sees a call begin.
    pub fn first_kprobe(&mut self, program: &'static str, function: &Function) -> Option<&'a str> {
        let module = self.kprobe(program, function);
        if let Some(hook) = self.plan.hooks.last_mut() {
            hook.is_sole_witness = true;
        }
        module
    }

    /// Whether fentry and fexit can go on each of `functions`, which are in vmlinux.
    pub fn can_use_fexit(&self, functions: &[&Function]) -> bool {
        !self.options.no_fexit
            && has_fexit(self.kernel) == Some(true)
            && functions.iter().all(|one| one.takes_fexit(self.kernel))
    }

    /// Puts fentry or fexit on `function`, which [`Self::can_use_fexit`] has accepted.
    pub fn trampoline(&mut self, program: &'static str, kind: HookKind, function: &Function) {
        self.hook(program, kind, function.name, None);
        if self.kernel.traceable().is_none() {
            self.note(Obstacle::TraceableUnknown);
        }
    }

    pub fn probe(&self) -> ReadPath {
        self.plan.probe
    }

    pub fn raw_tracepoint(&mut self, program: &'static str, tracepoint: &str) {
        self.hook(program, HookKind::RawTracepoint, tracepoint, None);
    }

    /// Completes calls at the return of every system call.
    pub fn sys_exit(&mut self) {
        sys_exit::instead_of_fexit(self);
        match has_fexit(self.kernel) {
            _ if self.options.no_fexit => {}
            None => [config::DYNAMIC_FTRACE_WITH_DIRECT_CALLS, config::BPF_JIT]
                .into_iter()
                .for_each(|one| self.feature(one)),
            Some(_) => self.note(Obstacle::NoFexit),
        }
    }

    /// Completes the calls that fexit skips, where that can happen.
    pub fn rescue(&mut self) {
        if !self.options.no_rescue {
            sys_exit::behind_fexit(self);
        }
    }

    /// Completes calls with fexit on each of `exits`, or else at the return of every system call.
    pub fn exits(&mut self, exits: &[(&'static str, &Function)]) {
        let functions: Vec<_> = exits.iter().map(|&(_, function)| function).collect();
        if !self.can_use_fexit(&functions) {
            return self.sys_exit();
        }
        for (program, function) in exits {
            self.trampoline(program, HookKind::Fexit, function);
        }
        self.rescue();
    }

    /// Where to look for the types that `module` uses. Its own come first, because a vendor's
    /// module has other layouts than vmlinux.
    pub fn types_of(&self, module: Option<&str>) -> Vec<Unit<'a>> {
        let own = module.and_then(|module| self.kernel.module(module));
        own.into_iter().chain([self.kernel.vmlinux()]).collect()
    }

    /// The RDMA module without BTF that `field` belongs to, if the BTF at hand for `module` has
    /// only its stock layout.
    pub fn replacing_module(&self, module: Option<&str>, field: Field) -> Option<&'a str> {
        let kernel = self.kernel;
        let is_vendors =
            |module| kernel.files().out_of_tree.contains(module) && kernel.module(module).is_some();
        let may_be_stock = module.is_some_and(|module| !is_vendors(module))
            && kernel
                .foreign_modules()
                .iter()
                .any(|one| MODULES.contains(one));
        may_be_stock.then(|| kernel.replacing_module(field.root()))?
    }

    /// Gives the program the offsets of `fields`, as the code of `module` has them.
    pub fn fields(&mut self, module: Option<&str>, fields: &[Field]) {
        let units = self.types_of(module);
        let unseen = module.filter(|&module| self.kernel.module(module).is_none());
        for field in fields {
            if let Some(owner) = self.replacing_module(module, *field) {
                self.note(function::without_types(self.kernel, owner));
                continue;
            }
            match (field.resolve(&units), unseen) {
                (Ok(offset), _) => self.plan.offsets.push(offset),
                (Err(Obstacle::FieldMissing { .. }), Some(module)) => {
                    if !self.plan.obstacles.iter().any(Obstacle::is_module_absent) {
                        self.note(function::without_types(self.kernel, module));
                    }
                }
                (Err(obstacle), _) => self.note(obstacle),
            }
        }
    }

    /// Adds a part that the probe can do without, at the cost of `what`.
    ///
    /// A part whose module is known not to be there costs nothing: nobody can be using it.
    pub fn optional(&mut self, what: &'static str, build: impl FnOnce(&mut Self)) {
        let mut part = Self::new(self.kernel, self.plan.probe, self.options);
        build(&mut part);
        let mut obstacles = part.plan.obstacles;
        obstacles.retain(|obstacle| !self.plan.obstacles.contains(obstacle));
        if obstacles.iter().any(Obstacle::rules_out_module) {
            return;
        }
        if let Some(cause) = obstacles.iter().find(|found| !found.is_only_doubt()) {
            let cause = Box::new(cause.clone());
            return self.note(Obstacle::PartMissing { what, cause });
        }
        obstacles.into_iter().for_each(|doubt| self.note(doubt));
        self.plan.offsets.extend(part.plan.offsets);
        let as_optional = |hook| Hook {
            part: Some(what),
            ..hook
        };
        (self.plan.hooks).extend(part.plan.hooks.into_iter().map(as_optional));
    }
}

/// Ring buffers are the newest thing that the program needs. Vendors backport them, so the
/// kernel's own list of map types decides, not its version.
pub fn has_ring_buffers(kernel: &Kernel) -> Option<bool> {
    let btf = kernel.vmlinux().btf;
    let map_types = btf.get(btf.find(Kind::Enum, "bpf_map_type").next()?).ok()?;
    let Type::Enum { values, .. } = map_types else {
        return None;
    };
    let is_ring = |&(name, _): &(&str, _)| name == "BPF_MAP_TYPE_RINGBUF";
    Some(values.iter().any(is_ring))
}

/// Whether fexit works, and is safe on a function that sleeps.
///
/// Until `bpf_tramp_image` came (Linux 5.12, and later releases of 5.10), detaching freed the code
/// that a sleeper would return to.
pub fn has_fexit(kernel: &Kernel) -> Option<bool> {
    let mut images = kernel.vmlinux().btf.find(Kind::Struct, "bpf_tramp_image");
    let features = [config::DYNAMIC_FTRACE_WITH_DIRECT_CALLS, config::BPF_JIT]
        .map(|one| kernel.has_option(one));
    if images.next().is_none() || features.contains(&Some(false)) {
        return Some(false);
    }
    features.iter().all(Option::is_some).then_some(true)
}
