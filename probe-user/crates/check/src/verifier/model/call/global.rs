//! Global functions, which are verified by their prototypes: `btf_prepare_func_args` in
//! kernel/bpf/btf.c, and `btf_check_func_arg_match`.

use kcompat_btf::{Btf, Kind, Type, TypeId, essential_name};
use kcompat_releases::{feature, uapi::Helper, verifier as rule};

use crate::{
    diagnostic::{ArgumentRefusal, CallFault, CriticalSection, Expected, FeatureUser, ModelGap},
    program::Reference,
    verifier::model::{
        stack::Intent,
        stop::{Step, Stop, require},
        value::{DynptrKind, MemoryKind, StructId, Trust, Ty, Value},
        verifier::{Root, Verifier},
    },
};

/// The object's BTF, with a function's result and its named parameters.
type Prototype<'a> = (&'a Btf, TypeId, Vec<(&'a str, TypeId)>);

#[derive(Clone, Copy)]
enum Parameter {
    Scalar,
    Context,
    Memory { size: u32, may_be_null: bool },
    Dynptr,
    Trusted { id: StructId, may_be_null: bool },
}

impl<'a> Verifier<'a> {
    fn prototype_of(&self, function: usize) -> Option<Prototype<'a>> {
        let btf = self.object.btf.as_ref()?;
        match btf
            .get(btf.prototype(&self.object.functions[function].name)?)
            .ok()?
        {
            Type::Prototype {
                returns,
                parameters,
                ..
            } => Some((btf, btf.resolve(returns).ok()?, parameters)),
            _ => None,
        }
    }

    pub fn returns_value(&self, function: usize) -> bool {
        self.prototype_of(function)
            .is_none_or(|(_, returns, _)| returns.number() != 0)
    }

    pub fn returns_integer(&self, function: usize) -> bool {
        self.prototype_of(function)
            .is_some_and(|(btf, returns, _)| is_integer(btf, returns))
    }

    fn parameters(&mut self, function: usize) -> Step<Vec<Parameter>> {
        let name = &self.object.functions[function].name;
        let unmodelled = || Stop::from(ModelGap::GlobalFunction(name.clone()));
        let (btf, returns, declared) = self.prototype_of(function).ok_or_else(unmodelled)?;
        if returns.number() == 0 {
            self.require_feature(feature::VOID_GLOBAL_FUNCTIONS, || {
                FeatureUser::GlobalFunction(name.clone())
            })?;
        }
        require(
            declared.len() <= 5 && (returns.number() == 0 || is_integer(btf, returns)),
            unmodelled,
        )?;
        let tags = btf
            .declaration_tags()
            .filter(|tag| btf.name_of(tag.target) == name);
        let tags: Vec<_> = tags
            .filter_map(|tag| Some((tag.component?, tag.text.strip_prefix("arg:")?)))
            .collect();
        let each = declared.iter().enumerate().map(|(index, &(_, ty))| {
            let own: Vec<_> = tags
                .iter()
                .filter(|tag| tag.0 == index)
                .map(|tag| tag.1)
                .collect();
            self.parameter(name, (btf, ty), &own)?
                .ok_or_else(unmodelled)
        });
        each.collect()
    }

    /// Returns `None` for a parameter that the model has no rules for.
    fn parameter(
        &mut self,
        function: &str,
        (btf, ty): (&'a Btf, TypeId),
        tags: &[&str],
    ) -> Step<Option<Parameter>> {
        let Some(pointee) = btf.pointee(ty) else {
            return Ok(is_integer(btf, ty).then_some(Parameter::Scalar));
        };
        let (names, resolved) = (
            self.program_type.context_types().0,
            btf.resolve(pointee).unwrap_or(pointee),
        );
        let name = btf.name_of(resolved);
        // On older kernels libbpf gives a tagged parameter the context's type, if that has a name.
        if names.contains(&name)
            || (tags.contains(&"ctx") && (!names.is_empty() || self.has(rule::ARGUMENT_TAGS)))
        {
            let is_alias = name == "pt_regs" || name.starts_with("user_");
            return Ok(
                (!is_alias || tags.contains(&"ctx") || self.has(rule::ARGUMENT_TAGS))
                    .then_some(Parameter::Context),
            );
        }
        let user = || FeatureUser::GlobalFunction(function.to_owned());
        self.require_feature(feature::GLOBAL_FUNCTION_POINTER_ARGUMENTS, user)?;
        let tags = if !tags.is_empty() && self.has(rule::ARGUMENT_TAGS) {
            tags
        } else {
            &[]
        };
        let size = btf
            .size_of(resolved)
            .ok()
            .filter(|_| resolved.number() != 0)
            .and_then(|size| u32::try_from(size.0).ok());
        Ok(match tags {
            [] if name == "bpf_dynptr" && self.has(rule::ARGUMENT_TAGS) => Some(Parameter::Dynptr),
            [] if size.is_none() => {
                self.require_feature(rule::ARGUMENT_TAGS, user)?;
                None
            }
            [] | ["nonnull"] => size.map(|size| Parameter::Memory {
                size,
                may_be_null: tags.is_empty(),
            }),
            ["trusted"] | ["trusted", "nullable"] | ["nullable", "trusted"] => {
                let id = self.types.find(Kind::Struct, essential_name(name));
                id.map(|id| Parameter::Trusted {
                    id,
                    may_be_null: tags.len() == 2,
                })
            }
            _ => None,
        })
    }

    /// Returns the registers that `function` starts with.
    pub fn global_arguments(&mut self, function: usize) -> Step<Vec<Value>> {
        let values = self
            .parameters(function)?
            .into_iter()
            .map(|parameter| match parameter {
                Parameter::Scalar => Value::ANY,
                Parameter::Context => Value::new(Ty::Context),
                Parameter::Dynptr => Value {
                    id: self.new_id(),
                    ..Value::new(Ty::ConstDynptr(DynptrKind::Local))
                },
                Parameter::Memory { size, may_be_null } => {
                    self.or_null(Value::memory(size, MemoryKind::Writable), may_be_null)
                }
                Parameter::Trusted { id, may_be_null } => {
                    self.or_null(Value::new(Ty::Struct(id, Trust::Trusted)), may_be_null)
                }
            });
        Ok(values.collect())
    }

    pub fn call_global(&mut self, function: usize) -> Step {
        if let Some(section) = self.critical_section() {
            require(
                self.has(rule::GLOBAL_CALLS_IN_CRITICAL_SECTIONS),
                || match section {
                    CriticalSection::Rcu => self.unmodelled_call(),
                    _ => self.refuse_call(CallFault::InSection(section)),
                },
            )?;
            require(!self.may_sleep_in(function), || {
                self.refuse_call(CallFault::InSection(section))
            })?;
        }
        for (number, parameter) in (1..).zip(self.parameters(function)?) {
            self.pass_to_global(number, parameter)?;
        }
        self.add_root(Root::Global(function));
        self.set_result(if self.returns_value(function) {
            Value::ANY
        } else {
            Value::UNSET
        });
        let has_packets = self.state.values().any(|value| {
            matches!(
                value.ty,
                Ty::Packet { .. } | Ty::PacketEnd | Ty::Memory { .. }
            )
        });
        let changes = |helper: Helper| helper.changes_packets() || helper == Helper::TailCall;
        if has_packets
            && self
                .closure(function)
                .into_iter()
                .any(|callee| self.calls_helper(callee, changes))
            && self.has(rule::CALLEES_CHANGE_PACKETS)
        {
            self.invalidate_packets();
        }
        Ok(())
    }

    /// Whether `function`, or one that it calls, has a call that may sleep.
    fn may_sleep_in(&self, function: usize) -> bool {
        self.closure(function).into_iter().any(|callee| {
            let mut references = self.object.functions[callee].code.clone().map(|at| self.object.references[at]);
            self.calls_helper(callee, |helper| self.prototype(helper).is_ok_and(|prototype| prototype.may_sleep))
                || references.any(|reference| matches!(reference, Reference::Extern(index) if self.kfunc_may_sleep(index)))
        })
    }

    fn pass_to_global(&mut self, number: u8, parameter: Parameter) -> Step {
        let argument = self.argument(number)?;
        let value = &argument.value;
        match parameter {
            Parameter::Scalar => self.expect(&argument, value.is_scalar(), Expected::Number),
            Parameter::Context => self.expect_context(&argument),
            Parameter::Dynptr => self.expect_dynptr(&argument, None).map(drop),
            Parameter::Memory { may_be_null, .. } | Parameter::Trusted { may_be_null, .. }
                if may_be_null && value.is_null() =>
            {
                self.need(value);
                Ok(())
            }
            Parameter::Memory { size, may_be_null } => {
                if !may_be_null {
                    self.expect_not_null(&argument)?;
                }
                self.expect_memory(&argument, size.into(), Intent::Update)
            }
            Parameter::Trusted { id, may_be_null } => {
                if !may_be_null {
                    self.expect_not_null(&argument)?;
                }
                self.expect_struct(&argument, self.types.name(id))?;
                let is_usable = matches!(
                    value.ty,
                    Ty::Struct(_, Trust::Legacy | Trust::Trusted | Trust::Rcu)
                );
                require(is_usable, || {
                    self.refuse(&argument, ArgumentRefusal::Untrusted(self.pointee(value)))
                })
            }
        }
    }
}

pub fn is_integer(btf: &Btf, ty: TypeId) -> bool {
    matches!(
        btf.resolve(ty).and_then(|id| btf.get_shallow(id)),
        Ok(Type::Int { .. } | Type::Enum { .. })
    )
}
