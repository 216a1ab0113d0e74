//! Calls of static functions, and callbacks: `check_func_call` and `push_callback_call`.

use kcompat_btf::Btf;
use kcompat_releases::verifier as rule;

use crate::{
    diagnostic::{CallFault, CriticalSection, VerifierFault},
    verifier::model::{
        state::{Frame, Role, State},
        stop::{Step, require},
        value::{Ty, Value},
        verifier::{Root, Verifier},
    },
};

impl Verifier<'_> {
    pub fn is_global(&self, function: usize) -> bool {
        // libbpf goes on without BTF that the kernel refuses, and then every function is static.
        let is_refused =
            |btf: &Btf| btf.has_empty_data_section() && !self.has(rule::EMPTY_DATA_SECTIONS);
        self.object.functions[function].is_global
            && self.has(rule::GLOBAL_FUNCTIONS)
            && !*self
                .is_btf_refused
                .get_or_init(|| self.object.btf.as_ref().is_some_and(is_refused))
    }

    pub fn call_subprogram(&mut self, function: usize) -> Step {
        let may_call = self.state.lock.is_none()
            || (!self.is_global(function) && self.has(rule::CALLS_UNDER_LOCK));
        require(may_call, || {
            self.refuse_call(CallFault::InSection(CriticalSection::SpinLock))
        })?;
        if self.is_global(function) {
            return self.call_global(function);
        }
        let is_new = self
            .state
            .frames
            .iter()
            .all(|frame| frame.function != function);
        require(is_new, || VerifierFault::Recursion(self.callee_name()))?;
        let arguments: [Value; 5] =
            std::array::from_fn(|index| self.state.frame().registers[index + 1]);
        self.set_result(Value::UNSET);
        self.push_frame(function, Role::Static, &arguments)
    }

    fn push_frame(&mut self, function: usize, role: Role, arguments: &[Value]) -> Step {
        let depth = self.state.frames.len();
        self.check_frame_count(depth + 1)?;
        self.state.frames.push(Frame {
            call_site: self.at,
            ..Frame::new(function, role, depth, arguments)
        });
        self.state.at = self.object.functions[function].code.start;
        Ok(())
    }

    /// Has the verifier follow one more run of a callback, unless it has had `most_runs`. Returns
    /// whether the current path has entered it, as it does where the callback is verified once.
    pub fn enter_callback(
        &mut self,
        function: usize,
        arguments: &[Value],
        most_runs: u64,
    ) -> Step<bool> {
        if !self.has(rule::REPEATED_CALLBACKS) {
            return self
                .push_frame(function, Role::Callback, arguments)
                .map(|()| true);
        }
        let runs = self.state.frame().callback_runs;
        self.state.frame_mut().callback_runs = 0;
        if u64::from(runs) < most_runs {
            let after = self.state.clone();
            self.state.frame_mut().callback_runs = runs + 1;
            self.state.turns += 1;
            self.push_frame(function, Role::Callback, arguments)?;
            let inside = std::mem::replace(&mut self.state, after);
            self.waiting.push(inside);
        }
        Ok(false)
    }

    /// Returns the state in which a function that is verified on its own starts.
    pub fn root_state(&mut self, root: Root) -> Step<State> {
        let (Root::Global(function) | Root::Timer(function, _) | Root::ExceptionHandler(function)) =
            root;
        self.at = self.object.functions[function].code.start;
        let (role, arguments) = match root {
            Root::Global(_) => (Role::Global, self.global_arguments(function)?),
            Root::ExceptionHandler(_) => (Role::Program, vec![Value::ANY]),
            Root::Timer(_, map) => (
                Role::AsyncCallback,
                [Ty::Map(map), Ty::MapKey(map), Ty::MapValue(map)]
                    .map(Value::new)
                    .into(),
            ),
        };
        let may_sleep = role == Role::Global && self.load.section.is_sleepable();
        Ok(State::new(
            self.at,
            Frame::new(function, role, 0, &arguments),
            may_sleep,
        ))
    }
}
