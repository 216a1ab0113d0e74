//! The arguments of a kfunc, against its BTF: `check_kfunc_args`.
//!
//! A suffix of a parameter's name, such as `__sz` or `__nullable`, says what its type cannot. See
//! Documentation/bpf/kfuncs.rst.

use kcompat_btf::{Btf, TypeId};
use kcompat_releases::{kfuncs::KfuncFlags, verifier::SpecialKfunc};

use super::{argument::Argument, global::is_integer, iterator::IteratorPlace, kfunc::Kfunc};
use crate::{
    diagnostic::{ArgumentRefusal, Expected},
    verifier::model::{
        stack::Intent,
        stop::{Step, require},
        types::{Member, members_of},
        value::{DynptrKind, Id, StructId, Trust, Ty, Value},
        verifier::Verifier,
    },
};

/// How deep a struct of scalars may nest, to be passed as plain memory.
const MAX_NESTING: usize = 3;

/// What the arguments tell about the call's effects and result.
#[derive(Default)]
pub struct Arguments {
    pub constant: Option<i64>,
    pub released: Option<Id>,
    pub dynptr: Option<Value>,
    pub iterator: Option<IteratorPlace>,
}

fn suffix(name: &str) -> &str {
    name.rsplit_once("__").map_or("", |(_, suffix)| suffix)
}

impl<'a> Verifier<'a> {
    pub fn check_kfunc_arguments(&mut self, kfunc: &Kfunc<'a>) -> Step<Arguments> {
        let mut found = Arguments::default();
        for (number, &(name, ty)) in (1..).zip(&kfunc.parameters) {
            if suffix(name) == "ign" {
                continue;
            }
            let is_known = matches!(
                suffix(name),
                "" | "k" | "sz" | "szk" | "opt" | "nullable" | "uninit" | "str" | "map" | "iter"
            );
            require(is_known && !name.ends_with("_buf_size"), || {
                self.unmodelled_call()
            })?;
            let argument = self.argument(number)?;
            if let Some(pointee) = kfunc.btf.pointee(ty) {
                let pointee = self.types.intern(kfunc.btf, pointee);
                self.check_pointer_argument(kfunc, &argument, pointee, &mut found)?;
                continue;
            }
            require(is_integer(kfunc.btf, ty), || self.unmodelled_call())?;
            self.expect(&argument, argument.value.is_scalar(), Expected::Number)?;
            if matches!(suffix(name), "k" | "szk") {
                found.constant = Some(self.expect_constant(&argument)?);
            }
        }
        if kfunc.flags.contains(KfuncFlags::RELEASE) {
            require(found.dynptr.is_none(), || self.unmodelled_call())?;
            let first = self.argument(1)?;
            found.released = Some(self.expect_reference(&first)?);
        }
        Ok(found)
    }

    fn check_pointer_argument(
        &mut self,
        kfunc: &Kfunc<'a>,
        argument: &Argument,
        pointee: StructId,
        found: &mut Arguments,
    ) -> Step {
        let (index, value) = (usize::from(argument.number) - 1, &argument.value);
        let (tag, name) = (suffix(kfunc.parameters[index].0), self.types.name(pointee));
        let has_size = (kfunc.parameters.get(index + 1))
            .is_some_and(|(name, _)| matches!(suffix(name), "sz" | "szk"));
        if matches!(tag, "nullable" | "opt") && value.is_null() {
            self.need(value);
            return Ok(());
        }
        let needs_trust = kfunc
            .flags
            .intersects(KfuncFlags::TRUSTED_ARGS | KfuncFlags::RCU);
        if needs_trust && !matches!(tag, "nullable" | "opt") {
            self.expect_not_null(argument)?;
            self.expect(argument, !value.is_null(), Expected::Memory)?;
        }
        let is_context = self.program_type.context_types().0.contains(&name);
        let is_iterator = KfuncFlags::ITER_NEW | KfuncFlags::ITER_NEXT | KfuncFlags::ITER_DESTROY;
        match name {
            _ if is_context || kfunc.special == Some(SpecialKfunc::CastToKernelContext) => {
                self.expect_context(argument)
            }
            _ if kfunc.special == Some(SpecialKfunc::SessionCookie) => {
                self.expect_context(argument)
            }
            "bpf_dynptr" | "bpf_dynptr_kern" => {
                self.pass_dynptr(kfunc, argument, tag == "uninit", found)
            }
            _ if tag == "iter" || (index == 0 && kfunc.flags.intersects(is_iterator)) => {
                let flags = if index == 0 {
                    kfunc.flags
                } else {
                    KfuncFlags::empty()
                };
                self.pass_iterator(argument, pointee, flags)
                    .map(|place| found.iterator = Some(place))
            }
            "bpf_wq" | "bpf_timer" | "bpf_task_work" | "bpf_res_spin_lock" | "bpf_prog_aux" => {
                Err(self.unmodelled_call())
            }
            _ if tag == "str" => self.constant_string(argument).map(drop),
            _ if tag == "map" => self.expect_struct(argument, "bpf_map"),
            _ if matches!(value.ty, Ty::Struct(..) | Ty::Socket(_) | Ty::Map(_))
                && kfunc.btf.is_composite(pointee.id) =>
            {
                // A tracing program passes the kernel's own struct in place of a context.
                let name = if name == "__sk_buff" { "sk_buff" } else { name };
                self.pass_struct(kfunc, argument, name)
            }
            _ if has_size => {
                let size = self.argument(argument.number + 1)?;
                self.expect_sized_memory(argument, &size, true, Intent::Update)
                    .map(drop)
            }
            _ if value.is_null() => {
                self.need(value);
                Ok(())
            }
            _ if is_plain_data(kfunc.btf, pointee.id, 0) => {
                self.expect_memory(argument, self.types.size(pointee), Intent::Update)
            }
            _ if kfunc.btf.is_composite(pointee.id) => {
                Err(self.mismatch(argument, Expected::Struct(name.to_owned())))
            }
            _ => Err(self.unmodelled_call()),
        }
    }

    fn pass_struct(&mut self, kfunc: &Kfunc<'_>, argument: &Argument, name: &str) -> Step {
        let value = &argument.value;
        let is_usable = match value.ty {
            Ty::Struct(_, Trust::Untrusted | Trust::User | Trust::PerCpu) => false,
            Ty::Struct(_, Trust::Rcu) if kfunc.flags.contains(KfuncFlags::RCU) => true,
            _ => {
                value.is_trusted()
                    || !kfunc
                        .flags
                        .intersects(KfuncFlags::TRUSTED_ARGS | KfuncFlags::RCU)
            }
        };
        require(is_usable, || {
            self.refuse(argument, ArgumentRefusal::Untrusted(self.pointee(value)))
        })?;
        if !matches!(
            suffix(kfunc.parameters[usize::from(argument.number) - 1].0),
            "nullable"
        ) {
            self.expect_not_null(argument)?;
        }
        self.expect_struct(argument, name)?;
        // What is released has to be of that very type, and not one that begins with it.
        let is_exact = !matches!(value.ty, Ty::Struct(id, _) if self.types.name(id) != name);
        self.expect(
            argument,
            is_exact || !kfunc.flags.contains(KfuncFlags::RELEASE),
            Expected::Struct(name.to_owned()),
        )
    }

    fn pass_dynptr(
        &mut self,
        kfunc: &Kfunc<'_>,
        argument: &Argument,
        is_new: bool,
        found: &mut Arguments,
    ) -> Step {
        if !is_new {
            found.dynptr = Some(self.expect_dynptr(argument, None)?);
            return Ok(());
        }
        let parent = found
            .dynptr
            .and_then(|parent| Some((parent.dynptr_kind()?, parent.reference)));
        match (kfunc.special, parent) {
            (Some(SpecialKfunc::PacketDynptr), _) => {
                self.create_dynptr(argument, DynptrKind::Packet, 0)
            }
            (Some(SpecialKfunc::CloneDynptr), Some((kind, reference))) => {
                self.create_dynptr(argument, kind, reference)
            }
            _ => Err(self.unmodelled_call()),
        }
    }
}

/// Whether `ty` is a scalar, or a struct of scalars and of arrays of them.
fn is_plain_data(btf: &Btf, ty: TypeId, depth: usize) -> bool {
    let id = btf.resolve(ty).unwrap_or(ty);
    let is_plain =
        |member: &Member<'_>| member.start < member.end && is_plain_data(btf, member.ty, depth + 1);
    is_integer(btf, id)
        || (depth <= MAX_NESTING
            && btf.is_composite(id)
            && members_of(btf, id).iter().all(is_plain))
}
