//! Follows every path through a program: `do_check`.

use kcompat_releases::{
    feature,
    uapi::{Helper, ProgramType},
    verifier as rule,
};

use super::{
    checkpoints::{Checkpoints, Visit},
    maps::Maps,
    state::{Frame, Role, State},
    stop::{Step, Stop, require},
    types::Types,
    usage::Usage,
    value::{Ty, Value},
    verifier::{Root, Verifier},
};
use crate::{
    diagnostic::{ModelGap, VerifierFault},
    load::ProgramLoad,
    program::{
        Reference,
        flow::LoadFacts as _,
        insn::{Insn, MAX_VERIFIED_INSNS, class, jump},
    },
    verifier::env::LoadEnv,
};

/// Kernels prune less well than this model does, so half of their limit counts as too close to it.
const MAX_STEPS: usize = MAX_VERIFIED_INSNS / 2;
/// `BPF_COMPLEXITY_LIMIT_JMP_SEQ`.
const MAX_WAITING: usize = 8192;
/// These two keep the model's memory under about 100 MiB.
const MAX_VALUES_KEPT: usize = 400_000;
const MAX_NODES: usize = 3_000_000;
/// The greatest `CONFIG_NR_CPUS`, less one.
const LAST_CPU: i64 = 8191;

/// Returns the instruction at which the model stops, and why; `None` if the program passes.
pub fn verify(load: &ProgramLoad<'_>, env: &LoadEnv<'_>) -> Option<(usize, Stop)> {
    let program_type = load.section.program_type()?;
    let run = |last_cpu| {
        let mut verifier = Verifier::new(load, env, program_type, last_cpu);
        let stop = verifier.verify_program().err()?;
        Some((verifier.at, stop, verifier.reads_cpu_number))
    };
    Some(match run(LAST_CPU)? {
        // The refusal is certain only if a machine with one CPU gets one too.
        (at, refusal @ Stop::Refused(_), true) => match run(0) {
            None | Some((_, Stop::Unmodelled(_), _)) => (at, ModelGap::CpuCount.into()),
            Some(_) => (at, refusal),
        },
        (at, stop, _) => (at, stop),
    })
}

impl<'a> Verifier<'a> {
    fn new(
        load: &'a ProgramLoad<'a>,
        env: &'a LoadEnv<'a>,
        program_type: ProgramType,
        last_cpu: i64,
    ) -> Self {
        let (object, function) = (load.object, load.program.function);
        let at = object.functions[function].code.start;
        let frame = Frame::new(function, Role::Program, 0, &[Value::new(Ty::Context)]);
        Self {
            load,
            object,
            env,
            program_type,
            attach_type: load
                .section
                .definition
                .and_then(|definition| definition.attach_type),
            types: Types::new(load),
            maps: Maps::new(load, env),
            last_cpu,
            reads_cpu_number: false,
            is_btf_refused: Default::default(),
            at,
            state: State::new(at, frame, load.section.is_sleepable()),
            waiting: Vec::new(),
            checkpoints: Checkpoints::new(env.has(rule::CHECKED_IDS)),
            usage: Usage::new(),
            last_id: 0,
            steps: 0,
            roots: Vec::new(),
            stack_sizes: Default::default(),
            accessed: Default::default(),
            iterated_maps: Default::default(),
        }
    }

    fn verify_program(&mut self) -> Step {
        require(self.program_type != ProgramType::Ext, || {
            ModelGap::Extension
        })?;
        self.check_shape()?;
        self.explore()?;
        if !self.has(feature::LAZY_GLOBAL_FUNCTIONS) {
            for function in self.linked_global_functions() {
                self.add_root(Root::Global(function));
            }
        }
        let mut done = 0;
        while let Some(&root) = self.roots.get(done) {
            done += 1;
            self.state = self.root_state(root)?;
            (self.checkpoints, self.usage) =
                (Checkpoints::new(self.has(rule::CHECKED_IDS)), Usage::new());
            self.explore()?;
        }
        self.check_stack_depth()
    }

    pub fn add_root(&mut self, root: Root) {
        if !self.roots.contains(&root) {
            self.roots.push(root);
        }
    }

    /// Follows all paths from the current state.
    fn explore(&mut self) -> Step {
        // The instructions and the jumps since the last checkpoint.
        let (mut steps, mut jumps) = (0, 0);
        let mut is_after_call = false;
        loop {
            self.at = self.state.at;
            let insn = self.object.code[self.at];
            let is_loop_head = self.is_loop_head(insn);
            let mut goes_on = true;
            let is_branch = insn.target(self.at).is_some() && !insn.ends_block();
            if insn.is_prune_point || is_branch || is_loop_head || is_after_call {
                match self
                    .checkpoints
                    .visit(&self.state, &mut self.usage, is_loop_head)
                {
                    Visit::Pruned => goes_on = false,
                    Visit::Repeated => return Err(VerifierFault::EndlessLoop.into()),
                    Visit::New if is_loop_head || (jumps >= 2 && steps >= 8) => {
                        (steps, jumps) = (0, 0);
                        self.checkpoints
                            .add(&mut self.state, &mut self.usage, self.waiting.len());
                        self.check_memory_budget()?;
                    }
                    Visit::New => {}
                }
            }
            self.steps += 1;
            require(self.steps < MAX_STEPS, || ModelGap::Complexity)?;
            is_after_call = insn.is_jump() && matches!(insn.op(), jump::CALL | jump::EXIT);
            (steps, jumps) = (steps + 1, jumps + usize::from(insn.is_jump()));
            if !(goes_on && self.step(insn)?) {
                self.checkpoints.end_path(self.waiting.len());
                let Some(next) = self.waiting.pop() else {
                    return Ok(());
                };
                self.state = next;
            }
        }
    }

    fn check_memory_budget(&self) -> Step {
        let values = self.checkpoints.size + self.waiting.len() * self.state.size();
        let fits = values < MAX_VALUES_KEPT && self.usage.node_count() < MAX_NODES;
        require(fits && self.waiting.len() < MAX_WAITING, || {
            ModelGap::Complexity
        })
    }

    /// Whether `insn` decides at run time if a loop goes on.
    fn is_loop_head(&mut self, insn: Insn) -> bool {
        match insn.op() {
            _ if !insn.is_jump() => false,
            jump::MAY_GOTO => true,
            jump::CALL => match self.object.references[self.at] {
                Reference::Extern(index) => self.kfunc_repeats(index),
                Reference::None => (insn.helper().and_then(Helper::from_number))
                    .is_some_and(|helper| self.helper_repeats(helper)),
                _ => false,
            },
            _ => false,
        }
    }

    /// Applies `insn` to the state. Returns whether the path goes on.
    fn step(&mut self, insn: Insn) -> Step<bool> {
        let relocated = match self.object.references[self.at] {
            Reference::Relocation(index) => {
                Some(self.env.relocated(self.at, index).ok_or(Stop::Unresolved)?)
            }
            _ => None,
        };
        self.state.at += insn.slots();
        match (insn.class(), insn.op()) {
            (class::ALU | class::ALU64, _) => {
                let imm = relocated.map_or(insn.imm, |value| value as i32);
                self.alu(Insn { imm, ..insn })?;
            }
            (class::LD, _) if insn.is_ld_imm64() => {
                let value = self.wide_constant(insn, relocated)?;
                self.write(insn.dst, value)?;
            }
            (class::LD, _) => self.classic_load(insn)?,
            (class::LDX | class::ST | class::STX, _) => self.load_or_store(insn, relocated)?,
            (_, jump::CALL) => return self.call(insn),
            (_, jump::EXIT) => return self.exit(),
            _ => self.branch(insn)?,
        }
        Ok(true)
    }
}
