//! How many instructions the verifier processes because of calls.
//!
//! It walks a static function anew for each chain of calls that leads there, and prunes no state
//! against one with another chain. See `states_equal` in kernel/bpf/verifier.c.

use std::{cmp::Reverse, collections::BinaryHeap};

use super::{Object, Reference, insn::jump};

/// `BPF_COMPLEXITY_LIMIT_INSNS`.
pub const VERIFIER_INSNS: usize = 1_000_000;
/// Deeper calls, and so recursion, count as nothing.
const MAX_DEPTH: usize = 16;

/// Counts instructions with static calls expanded, once for each function.
pub(super) struct Counter<'a> {
    object: &'a Object,
    totals: foldhash::HashMap<usize, usize>,
    shortest: foldhash::HashMap<usize, usize>,
}

impl<'a> Counter<'a> {
    pub fn new(object: &'a Object) -> Self {
        Self {
            object,
            totals: foldhash::HashMap::default(),
            shortest: foldhash::HashMap::default(),
        }
    }

    fn static_callee(&self, at: usize, depth: usize) -> Option<usize> {
        let Reference::Function(callee) = self.object.references[at] else {
            return None;
        };
        let is_expanded =
            self.object.code[at].is_call() && !self.object.functions[callee].is_global;
        (is_expanded && depth < MAX_DEPTH).then_some(callee)
    }

    /// The instructions of `function` and its callees for which `counts` holds.
    pub fn total(
        &mut self,
        function: usize,
        counts: &dyn Fn(usize) -> bool,
        depth: usize,
    ) -> usize {
        if let Some(&known) = self.totals.get(&function) {
            return known;
        }
        self.totals.insert(function, 0);
        let mut total = 0_usize;
        for at in self.object.functions[function].code.clone() {
            if counts(at) {
                let callee = self.static_callee(at, depth);
                let inner = callee.map_or(0, |callee| self.total(callee, counts, depth + 1));
                total = total.saturating_add(inner).saturating_add(1);
            }
        }
        self.totals.insert(function, total);
        total
    }

    /// The instructions on the shortest path through `function`; 0 if it never returns.
    pub fn shortest_path(&mut self, function: usize, depth: usize) -> usize {
        if let Some(&known) = self.shortest.get(&function) {
            return known;
        }
        self.shortest.insert(function, 0);
        let code = self.object.functions[function].code.clone();
        let mut is_done = vec![false; code.len()];
        let mut queue = BinaryHeap::from([Reverse((0_usize, code.start))]);
        while let Some(Reverse((before, at))) = queue.pop() {
            if !code.contains(&at) || std::mem::replace(&mut is_done[at - code.start], true) {
                continue;
            }
            let insn = self.object.code[at];
            let callee = self.static_callee(at, depth);
            let inner = callee.map_or(0, |callee| self.shortest_path(callee, depth + 1));
            let length = before.saturating_add(inner).saturating_add(1);
            if insn.is_indirect_jump() || (insn.is_jump() && insn.op() == jump::EXIT) {
                self.shortest.insert(function, length);
                return length;
            }
            let onward = (!insn.ends_block()).then_some(at + 1 + usize::from(insn.is_ld_imm64()));
            let next = onward.into_iter().chain(insn.target(at));
            queue.extend(next.map(|next| Reverse((length, next))));
        }
        0
    }
}
