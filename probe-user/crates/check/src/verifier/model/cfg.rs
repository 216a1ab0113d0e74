//! The checks of a program's shape that come before any path is followed: `check_cfg`,
//! `check_subprogs` and `check_btf_func`.

use kcompat_releases::{feature, uapi::Helper, verifier as rule};

use super::{
    stop::{Step, require},
    verifier::{Root, Verifier},
};
use crate::{
    diagnostic::{FeatureUser, VerifierFault},
    program::insn::{class, jump},
};

impl Verifier<'_> {
    pub fn check_shape(&mut self) -> Step {
        let linked = self.closure(self.load.program.function);
        if let Some(handler) = self.exception_handler() {
            if !linked.contains(&handler) {
                self.require_feature(feature::EXCEPTIONS, || FeatureUser::Program)?;
            }
            if self.has(feature::EXCEPTIONS) {
                let name = || self.object.functions[handler].name.clone();
                require(!linked.contains(&handler), || {
                    VerifierFault::HandlerCalled(name())
                })?;
                self.add_root(Root::ExceptionHandler(handler));
            }
        }
        for &function in &linked {
            if let Some(at) = self.loop_entered_midway(function) {
                self.at = at;
                self.require_feature(rule::LOOPS_ENTERED_MIDWAY, || FeatureUser::Program)?;
            }
        }
        // These instructions can return from the function with a number.
        for &function in &linked[1..] {
            let own = &self.object.functions[function];
            let has_classic_load = (self.object.code[own.code.clone()].iter())
                .any(|insn| insn.class() == class::LD && insn.code != 0 && !insn.is_ld_imm64());
            if (has_classic_load
                || self.calls_helper(function, |helper| helper == Helper::TailCall))
                && !self.returns_integer(function)
            {
                self.at = own.code.start;
                return Err(VerifierFault::NeedsIntegerResult(own.name.clone()).into());
            }
        }
        self.at = self.state.at;
        Ok(())
    }

    /// Returns the function that the program's tag `exception_callback:` names.
    pub fn exception_handler(&self) -> Option<usize> {
        let btf = self.object.btf.as_ref()?;
        let mut own = btf
            .declaration_tags()
            .filter(|tag| btf.name_of(tag.target) == self.load.program.name);
        let name = own.find_map(|tag| tag.text.strip_prefix("exception_callback:"))?;
        let handler = self
            .object
            .functions
            .iter()
            .position(|function| function.name == name);
        handler.filter(|_| self.has(rule::DECLARATION_TAGS))
    }

    /// Returns an instruction that closes a loop by falling through, in the verifier's order of search.
    fn loop_entered_midway(&self, function: usize) -> Option<usize> {
        let code = self.object.functions[function].code.clone();
        let (mut is_seen, mut is_on_path) = (vec![false; code.len()], vec![false; code.len()]);
        let mut path = vec![code.start];
        while let Some(&at) = path.last() {
            (is_seen[at - code.start], is_on_path[at - code.start]) = (true, true);
            let insn = self.object.code[at];
            let next =
                Some(at + insn.slots()).filter(|next| !insn.ends_block() && code.contains(next));
            let is_conditional = insn.is_jump() && insn.op() != jump::CALL;
            if !is_conditional && next.is_some_and(|next| is_on_path[next - code.start]) {
                return Some(at);
            }
            match next
                .into_iter()
                .chain(insn.target(at))
                .find(|next| !is_seen[next - code.start])
            {
                Some(next) => path.push(next),
                None => {
                    is_on_path[at - code.start] = false;
                    path.pop();
                }
            }
        }
        None
    }
}
