//! Leaving a function or the program: `prepare_func_exit` and `check_return_code`.

use kcompat_kernel::Arch;
use kcompat_releases::{
    uapi::{AttachType, Helper, ProgramType},
    verifier as rule,
};

use super::{
    checkpoints,
    scalar::{Bounds, Width},
    state::Role,
    stop::{Step, require},
    usage::Use,
    value::{Ty, Value},
    verifier::Verifier,
};
use crate::{
    diagnostic::{CallFault, CriticalSection, ModelGap, VerifierFault},
    program::{Reference, tnum::Tnum},
};

impl Verifier<'_> {
    /// Returns whether the path goes on in a caller.
    pub fn exit(&mut self) -> Step<bool> {
        let role = self.state.frame().role;
        if matches!(role, Role::Static | Role::Callback) {
            self.return_to_caller()?;
            return Ok(true);
        }
        self.check_nothing_is_held()?;
        match role {
            Role::Global if !self.returns_value(self.state.frame().function) => {}
            Role::Global => self.check_result((i64::MIN, i64::MAX), false)?,
            Role::AsyncCallback => self.check_result((0, 0), true)?,
            _ => self.check_program_result()?,
        }
        Ok(false)
    }

    /// `check_resource_leak`.
    pub fn check_nothing_is_held(&mut self) -> Step {
        if let Some(section) = self.critical_section() {
            return Err(VerifierFault::SectionNotEnded(section).into());
        }
        self.check_references_after(0)
    }

    /// Checks that no more than the first `kept` references are held.
    fn check_references_after(&mut self, kept: usize) -> Step {
        let Some(&(_, acquired_at)) = self.state.references.get(kept) else {
            return Ok(());
        };
        self.at = acquired_at;
        Err(VerifierFault::Leak(self.callee_name()).into())
    }

    pub fn critical_section(&self) -> Option<CriticalSection> {
        let state = &self.state;
        (state.lock.map(|_| CriticalSection::SpinLock))
            .or((state.rcu_depth > 0).then_some(CriticalSection::Rcu))
            .or((state.preemption_depth > 0).then_some(CriticalSection::Preemption))
    }

    /// Queues the path on which the current function returns `result` at once.
    pub fn queue_return(&mut self, result: Value) -> Step {
        let going_on = self.state.clone();
        self.set_result(result);
        self.return_to_caller()?;
        let returned = std::mem::replace(&mut self.state, going_on);
        self.waiting.push(returned);
        Ok(())
    }

    /// `bpf_throw` ends the program. Without a handler, its argument is the program's result.
    pub fn throw(&mut self) -> Step {
        // amd64 finds the frames to leave with the ORC unwinder.
        let kernel = self.load.facts.kernel;
        let can_unwind = kernel.identity().arch != Some(Arch::Amd64)
            || kernel
                .config()
                .is_some_and(|config| config.is_enabled("UNWINDER_ORC"));
        require(can_unwind, || ModelGap::Exceptions)?;
        let is_in_callback = self
            .state
            .frames
            .iter()
            .any(|frame| frame.role.is_callback());
        let is_in_handler = self.exception_handler() == Some(self.state.frames[0].function);
        require(!is_in_callback && !is_in_handler, || {
            self.refuse_call(CallFault::InCallback)
        })?;
        let is_nested = self.state.frames.len() > 1 && self.critical_section().is_some();
        if is_nested && !self.has(rule::LOCKS_AT_THROWS) {
            self.check_references_after(0)?;
        } else {
            self.check_nothing_is_held()?;
        }
        let cookie = self.read(1)?;
        self.set_result(cookie);
        if self.exception_handler().is_none() {
            self.check_program_result()
        } else {
            Ok(())
        }
    }

    fn check_program_result(&mut self) -> Step {
        if self.ignores_result()? {
            return Ok(());
        }
        match self.allowed_results()? {
            Some(allowed) => self.check_result(allowed, false),
            None => self.read(0).map(drop),
        }
    }

    fn return_to_caller(&mut self) -> Step {
        let frame = self.state.frame();
        let (role, call_site, result) = (frame.role, frame.call_site, frame.registers[0]);
        self.usage.mark(result.node, Use::Read);
        require(!matches!(result.ty, Ty::Stack { .. }), || {
            VerifierFault::StackEscapes
        })?;
        if role == Role::Callback {
            self.check_result((0, 1), true)?;
            let function = &self.object.functions[self.state.frame().function].code;
            let own = self
                .state
                .references
                .iter()
                .position(|(_, at)| function.contains(at));
            self.check_references_after(own.unwrap_or(usize::MAX))?;
        } else if self.state.lock.is_some() && !self.has(rule::CALLS_UNDER_LOCK) {
            return Err(VerifierFault::SectionNotEnded(CriticalSection::SpinLock).into());
        }
        self.state.frames.pop();
        let depth = self.state.frames.len();
        self.state.invalidate(
            |value| matches!(value.ty, Ty::Stack { frame } if usize::from(frame) >= depth),
        );
        self.state.at = call_site + 1;
        if role == Role::Static {
            self.set_result(result);
        } else if self.has(rule::REPEATED_CALLBACKS) {
            self.state.at = call_site;
            if let Some(earlier) = self.checkpoints.earlier_turn(call_site, &self.state, 0) {
                checkpoints::widen(earlier, &mut self.state, &self.usage);
            }
        } else {
            self.set_result(Value::ANY);
        }
        Ok(())
    }

    fn check_result(&mut self, allowed: (i64, i64), is_callback: bool) -> Step {
        let result = self.read(0)?;
        let is_any = allowed == (i64::MIN, i64::MAX);
        let width = if allowed.0 < 0 && !is_any {
            Width::Narrow
        } else {
            Width::Wide
        };
        let range = result.bounds.interval(width);
        let is_within = || match allowed.0 >= 0 && !self.has(rule::RESULT_RANGES) {
            true => Tnum::of_range(allowed.0, allowed.1).contains(result.bounds.bits),
            false => Bounds::between(allowed.0, allowed.1)
                .interval(width)
                .contains(range),
        };
        require(result.is_scalar() && (is_any || is_within()), || {
            VerifierFault::Result {
                allowed,
                range: result.is_scalar().then_some((range.smin, range.smax)),
                is_callback,
            }
        })?;
        if !is_any {
            self.need(&result);
        }
        Ok(())
    }

    /// Whether the program stands for a kernel function that returns nothing.
    fn ignores_result(&self) -> Step<bool> {
        let stands_in = self.program_type == ProgramType::StructOps
            || self.attach_type == Some(AttachType::LsmMac);
        Ok(stands_in && !self.target_returns_value()?)
    }

    fn allowed_results(&self) -> Step<Option<(i64, i64)>> {
        use AttachType::*;
        Ok(Some(match (self.program_type, self.attach_type) {
            (_, Some(LsmMac)) => return self.lsm_result_range(),
            (_, Some(LsmCgroup)) if !self.target_returns_value()? => (1, 1),
            (
                _,
                Some(
                    CgroupUdp4Recvmsg
                    | CgroupUdp6Recvmsg
                    | CgroupUnixRecvmsg
                    | CgroupInet4Getpeername
                    | CgroupInet6Getpeername
                    | CgroupUnixGetpeername
                    | CgroupInet4Getsockname
                    | CgroupInet6Getsockname
                    | CgroupUnixGetsockname,
                ),
            ) => (1, 1),
            (_, Some(CgroupInet4Bind | CgroupInet6Bind)) if self.has(rule::BIND_FLAGS) => (0, 3),
            (_, Some(CgroupInetEgress)) => (0, 3),
            (
                _,
                Some(
                    TraceFentry | TraceFexit | TraceFsession | TraceFentryMulti | TraceFexitMulti
                    | TraceFsessionMulti,
                ),
            ) => (0, 0),
            (_, Some(LsmCgroup | TraceIter | TraceKprobeSession | TraceUprobeSession))
            | (
                ProgramType::CgroupSockAddr
                | ProgramType::CgroupSkb
                | ProgramType::CgroupSock
                | ProgramType::SockOps
                | ProgramType::CgroupDevice
                | ProgramType::CgroupSysctl
                | ProgramType::CgroupSockopt
                | ProgramType::SkLookup
                | ProgramType::Netfilter,
                _,
            ) => (0, 1),
            _ => return Ok(None),
        }))
    }

    /// Returns the name of what the current instruction calls.
    pub fn callee_name(&self) -> String {
        match (
            self.object.references[self.at],
            self.object.code[self.at].helper(),
        ) {
            (Reference::Extern(index), _) => self.object.externs[index].name.clone(),
            (Reference::Function(index), _) => self.object.functions[index].name.clone(),
            (_, number) => number
                .and_then(Helper::from_number)
                .map(|helper| helper.to_string())
                .unwrap_or_default(),
        }
    }
}
