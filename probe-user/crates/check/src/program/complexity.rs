//! Counts the instructions that the verifier processes because of calls.
//!
//! The verifier walks a static subprogram again for each call chain that leads to it, and prunes
//! no state against one from another chain.
//! See `states_equal` in kernel/bpf/verifier.c.

use std::{cmp::Reverse, collections::BinaryHeap};

use super::{Object, Reference, insn::jump};

/// Deeper calls, and so recursion, are not counted.
const MAX_DEPTH: usize = 16;

/// Counts instructions with the calls of static subprograms expanded. Results are memoised.
pub(super) struct InsnCounter<'a> {
    object: &'a Object,
    totals: foldhash::HashMap<usize, usize>,
    shortest: foldhash::HashMap<usize, usize>,
}

impl<'a> InsnCounter<'a> {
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

    /// Returns the number of instructions in `function` and its callees for which `counts` holds.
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

    /// Returns the length of the shortest path through `function`, or 0 if it never returns.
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
            let fallthrough = (!insn.ends_block()).then_some(at + insn.slots());
            let next = fallthrough.into_iter().chain(insn.target(at));
            queue.extend(next.map(|next| Reverse((length, next))));
        }
        0
    }
}
