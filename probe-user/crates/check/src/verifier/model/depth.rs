//! The limits on a program's call graph: `check_subprogs` and `check_max_stack_depth`.

use foldhash::HashSet;
use kcompat_releases::{
    uapi::{Helper, ProgramType},
    verifier::{self as rule, STACK_SIZE},
};

use super::{
    stop::{Step, require},
    verifier::{Root, Verifier},
};
use crate::{
    diagnostic::{ModelGap, VerifierFault},
    program::Reference,
};

/// `MAX_CALL_FRAMES`, before and after it grew.
const MAX_FRAMES: [usize; 2] = [8, 16];
/// The most stack that the callers of a function with a tail call may use.
const MAX_STACK_BEFORE_TAIL_CALL: i64 = 255;
/// How many chains of calls are followed.
const MAX_CHAINS: usize = 100_000;

impl Verifier<'_> {
    /// Returns each instruction of `function` that refers to another function, and that function.
    fn callees(&self, function: usize) -> impl Iterator<Item = (usize, usize)> + use<'_> {
        let code = self.object.functions[function].code.clone();
        code.filter_map(|at| match self.object.references[at] {
            Reference::Function(callee) => Some((at, callee)),
            _ => None,
        })
    }

    /// Returns `function` and all that it can call.
    pub fn closure(&self, function: usize) -> Vec<usize> {
        let (mut found, mut seen, mut done) = (vec![function], HashSet::from_iter([function]), 0);
        while let Some(&next) = found.get(done) {
            done += 1;
            found.extend(
                self.callees(next)
                    .map(|(_, callee)| callee)
                    .filter(|&callee| seen.insert(callee)),
            );
        }
        found
    }

    pub fn linked_global_functions(&self) -> Vec<usize> {
        let linked = self.closure(self.load.program.function).into_iter().skip(1);
        linked
            .filter(|&function| self.is_global(function))
            .collect()
    }

    /// Whether `function` itself calls a helper for which `matches` holds.
    pub fn calls_helper(&self, function: usize, matches: impl Fn(Helper) -> bool) -> bool {
        let code = &self.object.code[self.object.functions[function].code.clone()];
        code.iter()
            .filter_map(|insn| Helper::from_number(insn.helper()?))
            .any(matches)
    }

    pub fn check_frame_count(&self, frames: usize) -> Step {
        let limit = MAX_FRAMES[usize::from(frames > MAX_FRAMES[0] && self.has(rule::DEEP_CALLS))];
        require(frames <= limit, || VerifierFault::TooManyFrames(limit))
    }

    pub fn check_stack_depth(&mut self) -> Step {
        let timers = self.roots.iter().filter_map(|root| match root {
            Root::Timer(function, _) | Root::ExceptionHandler(function) => Some(*function),
            Root::Global(_) => None,
        });
        let timers: Vec<_> = timers.collect();
        let mut seen = HashSet::default();
        for &root in timers.iter().chain([&self.load.program.function]) {
            self.check_chain(&mut vec![root], (1, 0), &timers, &mut seen)?;
        }
        Ok(())
    }

    /// Checks the chains that go on from `chain`, whose callers take `frames` and `bytes` of stack.
    fn check_chain(
        &mut self,
        chain: &mut Vec<usize>,
        (frames, bytes): (usize, i64),
        timers: &[usize],
        seen: &mut HashSet<(usize, usize, i64)>,
    ) -> Step {
        let function = chain[chain.len() - 1];
        if !seen.insert((function, frames, bytes)) {
            return Ok(());
        }
        require(seen.len() < MAX_CHAINS && chain.len() < 256, || {
            ModelGap::Complexity
        })?;
        self.check_frame_count(frames)?;
        if bytes > MAX_STACK_BEFORE_TAIL_CALL
            && self.calls_helper(function, |helper| helper == Helper::TailCall)
        {
            return Err(VerifierFault::StackTooLarge {
                bytes,
                limit: MAX_STACK_BEFORE_TAIL_CALL,
            }
            .into());
        }
        let own = self
            .stack_sizes
            .get(&function)
            .copied()
            .unwrap_or(0)
            .cast_unsigned();
        let is_alone = chain.len() == 1 && self.callees(function).next().is_none();
        let rounded = match is_alone || self.has(rule::SMALL_FRAMES) {
            true => own.next_multiple_of(16),
            false => own.max(1).next_multiple_of(32),
        };
        let bytes = bytes + rounded.cast_signed();
        if bytes > STACK_SIZE {
            require(!self.may_have_private_stacks(), || ModelGap::PrivateStack)?;
            return Err(VerifierFault::StackTooLarge {
                bytes,
                limit: STACK_SIZE,
            }
            .into());
        }
        for (at, callee) in self.callees(function).collect::<Vec<_>>() {
            if self.object.code[at].is_call() || !timers.contains(&callee) {
                self.at = at;
                require(!chain.contains(&callee), || {
                    VerifierFault::Recursion(self.callee_name())
                })?;
                let starts_anew = self.is_global(callee) && self.has(rule::DEEP_CALLS);
                chain.push(callee);
                self.check_chain(
                    chain,
                    (if starts_anew { 1 } else { frames + 1 }, bytes),
                    timers,
                    seen,
                )?;
                chain.pop();
            }
        }
        Ok(())
    }

    /// `bpf_enable_priv_stack`.
    fn may_have_private_stacks(&self) -> bool {
        use ProgramType::*;
        matches!(
            self.program_type,
            Kprobe | Tracepoint | PerfEvent | RawTracepoint | Tracing | Lsm | StructOps
        ) && self.has(rule::PRIVATE_STACKS)
    }
}
