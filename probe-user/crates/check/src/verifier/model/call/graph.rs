//! Objects that a program allocates, and the lists and trees that hold them.

use kcompat_btf::TypeId;
use kcompat_releases::{
    kfuncs::KfuncFlags,
    verifier::SpecialKfunc::{self, *},
};

use super::{argument::Argument, kfunc::Kfunc, lock::lock_of};
use crate::{
    diagnostic::{CallFault, CriticalSection, Expected},
    verifier::model::{
        fields::{Collection, Contents, FieldKind},
        stop::{Step, require},
        value::{StructId, Trust, Ty, Value},
        verifier::Verifier,
    },
};

impl Verifier<'_> {
    pub fn call_object_kfunc(&mut self, special: SpecialKfunc, kfunc: &Kfunc<'_>) -> Step {
        let first = self.argument(1)?;
        let mut may_be_null = kfunc.flags.contains(KfuncFlags::RET_NULL);
        let result = match special {
            New => {
                let number = self.expect_constant(&first)?;
                let id = u32::try_from(number)
                    .ok()
                    .and_then(|number| self.local_struct(TypeId::new(number)));
                Value::new(Ty::Struct(
                    id.ok_or_else(|| self.mismatch(&first, Expected::OwnObject))?,
                    Trust::Owned,
                ))
            }
            Drop => {
                self.expect(
                    &first,
                    matches!(first.value.ty, Ty::Struct(_, Trust::Owned)),
                    Expected::OwnObject,
                )?;
                self.release(self.expect_reference(&first)?);
                Value::UNSET
            }
            Share => {
                self.expect_not_null(&first)?;
                let is_counted = self.fields_behind(&first.value)?.has(FieldKind::Refcount);
                let (Ty::Struct(id, trust), true) = (first.value.ty, is_counted) else {
                    return Err(self.mismatch(&first, Expected::Field("bpf_refcount")));
                };
                may_be_null &= trust == Trust::Linked;
                Value::new(Ty::Struct(id, Trust::Owned))
            }
            _ => self.use_collection(special, kfunc, &first)?,
        };
        let result = match result.ty {
            Ty::Struct(_, trust) => {
                let result = Value {
                    id: self.new_id(),
                    may_be_null,
                    ..result
                };
                if trust == Trust::Owned {
                    self.acquired(result)
                } else {
                    result
                }
            }
            _ => result,
        };
        self.set_result(result);
        Ok(())
    }

    fn local_struct(&mut self, ty: TypeId) -> Option<StructId> {
        let btf = self
            .object
            .btf
            .as_ref()
            .filter(|btf| btf.is_composite(ty))?;
        Some(self.types.intern(btf, ty))
    }

    fn use_collection(
        &mut self,
        special: SpecialKfunc,
        kfunc: &Kfunc<'_>,
        root: &Argument,
    ) -> Step<Value> {
        let (collection, name) = match special {
            ListPush | ListPop | ListPeek => (Collection::List, "bpf_list_head"),
            _ => (Collection::Tree, "bpf_rb_root"),
        };
        let contents = self.expect_field(root, name, |kind| match kind {
            FieldKind::Root(own, contents) if own == collection => contents,
            _ => None,
        })?;
        require(self.state.lock == Some(lock_of(&root.value)), || {
            self.refuse_call(CallFault::OutsideSection(CriticalSection::SpinLock))
        })?;
        let is_in_callback = self
            .state
            .frames
            .iter()
            .any(|frame| frame.role.is_callback());
        require(!is_in_callback, || self.unmodelled_call())?;
        let id = self
            .local_struct(contents.ty)
            .ok_or_else(|| self.unmodelled_call())?;
        let node = |trust| Value {
            offset: contents.node as i32,
            ..Value::new(Ty::Struct(id, trust))
        };
        if matches!(special, ListPush | TreeAdd) {
            return self.insert(special, contents, node(Trust::Linked));
        }
        if kfunc.parameters.len() > 1 {
            let argument = self.argument(2)?;
            self.expect_node(&argument, contents)?;
            require(argument.value.reference == 0, || self.unmodelled_call())?;
        }

        Ok(node(if kfunc.flags.contains(KfuncFlags::ACQUIRE) {
            Trust::Owned
        } else {
            Trust::Linked
        }))
    }

    fn expect_node(&self, argument: &Argument, contents: Contents) -> Step {
        self.expect_not_null(argument)?;
        let is_node = matches!(argument.value.ty, Ty::Struct(id, Trust::Owned | Trust::Linked) if id.id == contents.ty)
            && argument.value.fixed_offset() == Some(contents.node);
        self.expect(argument, is_node, Expected::OwnObject)
    }

    /// Hands the object in `r2` over to a collection, whose nodes are like `linked`.
    fn insert(&mut self, special: SpecialKfunc, contents: Contents, linked: Value) -> Step<Value> {
        let argument = self.argument(2)?;
        self.expect_node(&argument, contents)?;
        let reference = argument.value.reference;
        self.expect(&argument, reference != 0, Expected::OwnObject)?;
        if special == TreeAdd {
            let less = self.argument(3)?;
            let Ty::Function(function) = less.value.ty else {
                return Err(self.mismatch(&less, Expected::Callback));
            };
            let has_entered = self.enter_callback(function as usize, &[linked; 2], u64::MAX)?;
            require(!has_entered, || self.unmodelled_call())?;
        }
        self.state.references.retain(|&(id, _)| id != reference);
        for value in self
            .state
            .values_mut()
            .filter(|value| value.reference == reference)
        {
            if let Ty::Struct(_, trust) = &mut value.ty {
                (*trust, value.reference) = (Trust::Linked, 0);
            }
        }
        Ok(Value::ANY)
    }
}
