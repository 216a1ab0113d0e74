//! A call of a helper: `check_helper_call`.

use kcompat_btf::Kind as BtfKind;

use kcompat_releases::{
    feature,
    helpers::{self, Prototype},
    jit::JitFeature,
    uapi::{
        AttachType,
        Helper::{self, *},
        ProgramType,
    },
    verifier::{self as rule, maps},
};

use super::helper_argument::Arguments;
use crate::{
    diagnostic::{ArgumentRefusal, CallFault, CriticalSection, FeatureUser, VerifierFault},
    verifier::{
        self,
        model::{
            stop::{Step, Stop, require},
            value::{DynptrKind, Trust, Ty, Value},
            verifier::{Root, Verifier},
        },
    },
};

impl Verifier<'_> {
    /// Whether `helper` runs a callback any number of times, and the verifier follows that.
    pub fn helper_repeats(&self, helper: Helper) -> bool {
        matches!(helper, Loop | ForEachMapElem | FindVma | UserRingbufDrain)
            && self.has(rule::REPEATED_CALLBACKS)
    }

    pub fn call_helper(&mut self, helper: Helper) -> Step {
        let prototype = self.prototype(helper)?;
        self.check_helper_is_callable(helper, &prototype)?;
        let arguments = self.check_helper_arguments(helper, &prototype)?;
        if let Some(id) = arguments.map {
            let map = self.maps.get(id)?;
            let changes = matches!(
                helper,
                MapUpdateElem | MapDeleteElem | MapPushElem | MapPopElem
            );
            let takes = maps::takes(helper, map.kind, self.caller(), &|feature| {
                self.has(feature)
            }) && !(changes && map.is_read_only);
            require(takes, || {
                self.refuse_call(CallFault::WrongMap(self.maps.name(id).to_owned()))
            })?;
        }
        if let Some(reference) = arguments.released {
            self.release(reference);
        }
        match helper {
            TailCall => self.check_tail_call()?,
            GetLocalStorage => {
                let flags = self.argument(2)?;
                require(self.expect_constant(&flags)? == 0, || {
                    self.refuse(&flags, ArgumentRefusal::NotConstant)
                })?;
            }
            Snprintf => self.check_format()?,
            SpinLock | SpinUnlock => self.lock_or_unlock(helper == SpinLock)?,
            SetRetval => self.check_set_retval()?,
            _ => {}
        }
        if let Some(function) = arguments.callback
            && self.run_callback(helper, function, &arguments)?
        {
            return Ok(());
        }
        let result = self.helper_result(helper, &prototype, &arguments)?;
        self.set_result(result);
        let writes_packet = helper == DynptrWrite
            && self.program_type != ProgramType::Xdp
            && arguments.dynptr.and_then(|dynptr| dynptr.dynptr_kind()) == Some(DynptrKind::Packet);
        if writes_packet
            || helper.changes_packets()
            || (helper == TailCall && self.has(rule::CALLEES_CHANGE_PACKETS))
        {
            self.invalidate_packets();
        }
        Ok(())
    }

    pub fn prototype(&self, helper: Helper) -> Step<Prototype> {
        let caller = verifier::helpers::caller(self.load).ok_or(Stop::Unresolved)?;
        let mut candidates = self.load.facts.helper_prototypes(caller, helper);
        // Some helpers have a variant for sleepable programs.
        let is_fitting =
            |prototype: &Prototype| prototype.may_sleep == self.load.section.is_sleepable();
        if matches!(helper, GetStack | GetTaskStack) && candidates.iter().any(is_fitting) {
            candidates.retain(is_fitting);
        }
        self.env.choose(&candidates).ok_or(Stop::Unresolved)
    }

    fn check_helper_is_callable(&self, helper: Helper, prototype: &Prototype) -> Step {
        let is_licensed =
            !prototype.is_gpl_only || helpers::is_gpl_compatible(&self.object.license);
        require(is_licensed, || self.refuse_call(CallFault::NeedsGpl))?;
        if self.state.lock.is_some() && helper != SpinUnlock {
            require(helper != KptrXchg, || self.unmodelled_call())?;
            return Err(self.refuse_call(CallFault::InSection(CriticalSection::SpinLock)));
        }
        if prototype.may_sleep {
            self.check_may_sleep()
        } else {
            Ok(())
        }
    }

    pub fn check_may_sleep(&self) -> Step {
        require(self.state.may_sleep, || {
            self.refuse_call(CallFault::NeedsSleepable)
        })?;
        (self.critical_section()).map_or(Ok(()), |section| {
            Err(self.refuse_call(CallFault::InSection(section)))
        })
    }

    fn check_tail_call(&mut self) -> Step {
        self.check_nothing_is_held()?;
        let is_in_callback = self
            .state
            .frames
            .iter()
            .any(|frame| frame.role.is_callback());
        require(!is_in_callback, || self.unmodelled_call())?;
        if self.closure(self.load.program.function).len() == 1 {
            return Ok(());
        }
        // Each JIT has to keep the count of tail calls across calls of subprograms.
        self.require_feature(feature::SUBPROGRAM_TAIL_CALLS, || FeatureUser::Program)?;
        let lack = self.load.facts.require_jit(JitFeature::SubprogTailcalls);
        lack.map_or(Ok(()), |lack| Err(Stop::Lacks(lack.into())))
    }

    /// An LSM program for a cgroup cannot set the result of a hook that has none. Newer kernels also
    /// limit the result.
    fn check_set_retval(&mut self) -> Step {
        let is_lsm = self.program_type == ProgramType::Lsm;
        require(!is_lsm || self.target_returns_value()?, || {
            self.refuse_call(CallFault::NotForProgramType)
        })?;
        let (result, Some(allowed)) = (self.argument(1)?, self.retval_range()?) else {
            return Ok(());
        };
        let range = result.value.bounds.narrow;
        if result.value.is_scalar() && allowed.0 <= range.smin && range.smax <= allowed.1 {
            self.need(&result.value);
            return Ok(());
        }
        require(!self.has(rule::CHECKED_SET_RETVAL), || {
            self.refuse(&result, ArgumentRefusal::OutOfRange(allowed))
        })
    }

    /// Returns the results that a cgroup's hook may have, if they are limited.
    pub fn retval_range(&self) -> Step<Option<(i64, i64)>> {
        match self.attach_type {
            Some(AttachType::CgroupGetsockopt) => Ok(None),
            Some(AttachType::LsmCgroup) => {
                let has_result = self.target_returns_value()?;
                has_result.then(|| self.lsm_hook_range()).transpose()
            }
            _ => Ok(Some((-rule::MAX_ERRNO, 0))),
        }
    }

    /// Has the verifier follow the callback. Returns whether the current path has entered it.
    fn run_callback(
        &mut self,
        helper: Helper,
        function: usize,
        arguments: &Arguments,
    ) -> Step<bool> {
        let registers = self.state.frame().registers;
        let mut most_runs = u64::MAX;
        let parameters = match (helper, arguments.map) {
            (TimerSetCallback, Some(map)) => {
                self.add_root(Root::Timer(function, map));
                return Ok(false);
            }
            (ForEachMapElem, Some(map)) => {
                if *self.iterated_maps.entry(self.at).or_insert(map) != map {
                    self.require_feature(rule::MAPS_BY_PATH, || FeatureUser::Helper(helper))?;
                }
                vec![
                    registers[1],
                    Value::new(Ty::MapKey(map)),
                    Value::new(Ty::MapValue(map)),
                    registers[3],
                ]
            }
            (Loop, _) => {
                self.need(&registers[1]);
                most_runs = if registers[1].is_scalar() {
                    registers[1].bounds.wide.umax
                } else {
                    u64::MAX
                };
                vec![Value::ANY, registers[3]]
            }
            (FindVma, _) => {
                let area = self
                    .types
                    .find(BtfKind::Struct, "vm_area_struct")
                    .ok_or_else(|| self.unmodelled_call())?;
                vec![
                    registers[1],
                    Value::new(Ty::Struct(area, Trust::Legacy)),
                    registers[4],
                ]
            }
            (UserRingbufDrain, _) => {
                vec![
                    Value {
                        id: self.new_id(),
                        ..Value::new(Ty::ConstDynptr(DynptrKind::Local))
                    },
                    registers[3],
                ]
            }
            _ => return Err(VerifierFault::InvalidOperand.into()),
        };
        self.enter_callback(function, &parameters, most_runs)
    }
}
