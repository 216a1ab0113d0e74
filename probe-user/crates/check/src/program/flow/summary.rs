//! Subprogram summaries, which keep nested calls from multiplying the work.
//!
//! A callee that gets no pointer to a stack depends only on its arguments, and changes only `r0`.
//! Once it has been entered often, it is followed once for each set of arguments.

use std::mem;

use super::{
    interpreter::{Arguments, Interpreter},
    scalar::{Origin, Scalar},
    state::State,
    value::Value,
};

/// The number of calls of a subprogram that are followed inline before it is summarised.
const MAX_INLINED: usize = 256;
/// Past this many summaries of one subprogram, compile-time constants in its arguments are widened.
const MAX_EXACT: usize = 512;

impl Interpreter<'_> {
    /// Queues the paths after the call at `at` from a summary. Returns `false` if none can be used.
    pub(super) fn call_by_summary(&mut self, at: usize, callee: usize, state: &State) -> bool {
        let calls = self.calls.entry(callee).or_default();
        calls.count += 1;
        let mut arguments: Arguments = std::array::from_fn(|index| state.registers[index + 1]);
        if calls.count <= MAX_INLINED || arguments.iter().any(|value| value.is_stack()) {
            return false;
        }
        if calls.summaries.len() >= MAX_EXACT && !calls.summaries.contains_key(&arguments) {
            arguments = arguments.map(|value| match value {
                Value::Scalar(Scalar {
                    origin: Origin::Code,
                    ..
                }) => Value::ANY,
                other => other,
            });
        }
        let known = calls.summaries.get(&arguments).cloned();
        for result in known.unwrap_or_else(|| self.summarise(callee, arguments, state)) {
            let mut after = state.clone();
            after.clobber_caller_saved();
            after.registers[0] = result;
            if !self.is_pruned_at_call(at + 1, &mut after) {
                self.queue(at + 1, &after);
            }
        }
        true
    }

    fn summarise(&mut self, callee: usize, arguments: Arguments, caller: &State) -> Vec<Value> {
        let frames = caller.callers.len() + 1;
        let outer = mem::take(&mut self.paths);
        self.outer_frames += frames;
        let mut start = State::new();
        start.registers[1..=5].copy_from_slice(&arguments);
        self.queue(self.object.functions[callee].code.start, &start);
        self.run();
        self.outer_frames -= frames;
        let inner = mem::replace(&mut self.paths, outer);

        // A hash table can have three times the room of its entries while it grows.
        self.memory += 3 * size_of::<(Arguments, Vec<Value>)>() + size_of_val(&*inner.returned);
        self.memory -= inner.prune_memory;
        self.has_summaries = true;
        let calls = self.calls.entry(callee).or_default();
        calls.summaries.insert(arguments, inner.returned.clone());
        inner.returned
    }

    /// Records a value that the subprogram being summarised returns.
    pub(super) fn record_return(&mut self, value: Value) {
        let value = if value.is_stack() { Value::ANY } else { value };
        let returned = &mut self.paths.returned;
        if returned.iter().any(|known| known.subsumes(value)) {
            return;
        }
        let is_full = returned.len() >= self.max_states;
        match returned.last_mut() {
            Some(last) if is_full => *last = last.joined(value, false),
            _ => returned.push(value),
        }
    }
}
