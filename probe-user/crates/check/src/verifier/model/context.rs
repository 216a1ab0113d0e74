//! Access to a program's context: each program type's `is_valid_access`, and `btf_ctx_access`.

use kcompat_btf::{Btf, Kind, Type, TypeId};
use kcompat_releases::{
    uapi::{AttachType, ProgramType},
    verifier::{
        self as rule, MAX_ERRNO,
        arguments::{self, Argument},
        context::{Content, Layout},
    },
};

use super::{
    memory::Access,
    scalar::Bounds,
    stop::{Step, require},
    value::{MemoryKind, SocketKind, Trust, Ty, Value},
    verifier::Verifier,
};
use crate::{
    attach::{Context, Signature},
    diagnostic::{ModelGap, VerifierFault},
    program::{StructOps, section::Hook},
};

/// `MAX_BPF_FUNC_ARGS` words.
const ARGUMENT_BYTES: i64 = 96;
/// `PERF_MAX_TRACE_SIZE`, before and after it grew.
const RECORD_BYTES: [i64; 2] = [2048, 8192];

impl<'a> Verifier<'a> {
    /// Whether the context is memory like any other, as a syscall program's is.
    pub fn has_plain_context(&self) -> bool {
        self.program_type == ProgramType::Syscall
    }

    pub fn struct_ops(&self) -> Option<&'a StructOps> {
        (self.object.struct_ops.iter()).find(|ops| ops.has_member(self.load.program))
    }

    pub fn is_congestion_control(&self) -> bool {
        self.struct_ops()
            .is_some_and(|ops| ops.kind == "tcp_congestion_ops")
    }

    pub fn access_context(&mut self, pointer: &Value, access: Access) -> Step<Value> {
        if !pointer.is_unmoved()
            && self.has_plain_context()
            && self.has(rule::VARIABLE_SYSCALL_CONTEXT)
        {
            return Err(ModelGap::Access(self.pointee(pointer)).into());
        }
        self.check(pointer.is_unmoved(), VerifierFault::Moved, pointer)?;
        let Access { offset, size, .. } = access;
        let loaded = match self.program_type.context() {
            _ if offset < 0 => None,
            Some(layout) => self.access_layout(layout, access)?,
            None if offset % i64::from(size) != 0 && !self.has_plain_context() => None,
            None => self.access_other_context(access)?,
        };
        Ok(loaded.ok_or(VerifierFault::ContextAccess {
            offset,
            size,
            is_write: access.is_write(),
        })?)
    }

    /// Returns `None` if the access is not allowed.
    pub fn access_layout(
        &mut self,
        layout: &'static Layout,
        access: Access,
    ) -> Step<Option<Value>> {
        let member = layout.member_at(access.offset);
        let Some(member) = member.filter(|member| {
            member.allows(
                self.caller(),
                (access.offset, access.size),
                access.is_write(),
            )
        }) else {
            return Ok(None);
        };
        require(self.env.reaches(member.since), || {
            VerifierFault::ContextMemberMissing {
                context: layout.name,
                member: member.name,
                since: member.since,
            }
        })?;
        let socket = |kind| Value::new(Ty::Socket(kind));
        Ok(Some(match member.content {
            Content::Number => access.unknown(),
            Content::Packet => Value::packet(false),
            Content::PacketMeta => Value::packet(true),
            Content::PacketEnd => Value::new(Ty::PacketEnd),
            Content::FlowKeys => Value::new(Ty::FlowKeys),
            Content::Socket => socket(SocketKind::Full),
            Content::SocketOrNull => self.or_null(socket(SocketKind::Full), true),
            Content::CommonSocketOrNull => self.or_null(socket(SocketKind::Common), true),
        }))
    }

    fn access_other_context(&mut self, access: Access) -> Step<Option<Value>> {
        use ProgramType::*;
        let (offset, end) = (access.offset, access.offset + i64::from(access.size));
        let is_allowed = match self.program_type {
            Syscall => {
                end <= u16::MAX.into()
                    && (offset % i64::from(access.size) == 0
                        || self.has(rule::VARIABLE_SYSCALL_CONTEXT))
            }
            Kprobe if access.is_write() => {
                // A program that writes them loads, and attaches to no kernel function.
                (self.load.section.hook() == Hook::Uprobe || self.load.section.target.is_none())
                    && self.has(rule::UPROBE_WRITES)
                    && self.is_within("pt_regs", end)
            }
            _ if access.is_write() => false,
            Kprobe => self.is_within("pt_regs", end),
            PerfEvent => {
                self.is_within("bpf_perf_event_data", end)
                    && (access.size >= 4 || !self.is_within("bpf_perf_event_data", end + 16))
            }
            Tracepoint => {
                offset >= 8
                    && (end <= RECORD_BYTES[0]
                        || (end <= RECORD_BYTES[1] && self.has(rule::LARGE_RECORDS)))
            }
            RawTracepointWritable if offset == 0 => {
                return Ok((access.size == 8).then_some(Value::new(Ty::Buffer {
                    is_read_only: false,
                })));
            }
            RawTracepoint | RawTracepointWritable => end <= ARGUMENT_BYTES,
            LircMode2 => (offset, end) == (0, 4),
            Netfilter => {
                let name = ["nf_hook_state", "sk_buff"]
                    .get(offset as usize / 8)
                    .filter(|_| access.size == 8);
                let Some(name) = name else { return Ok(None) };
                let id = self
                    .types
                    .find(Kind::Struct, name)
                    .ok_or(ModelGap::UntypedContext)?;
                return Ok(Some(Value::new(Ty::Struct(id, Trust::Trusted))));
            }
            _ if offset % 8 != 0 || end > ARGUMENT_BYTES => false,
            _ => return self.typed_argument(access),
        };
        Ok(is_allowed.then(|| access.unknown()))
    }

    /// Whether the kernel's struct `name` has `end` bytes. Other rules report a missing type.
    fn is_within(&mut self, name: &str, end: i64) -> bool {
        (self.types.find(Kind::Struct, name)).is_none_or(|id| end <= self.types.size(id))
    }

    fn typed_argument(&mut self, access: Access) -> Step<Option<Value>> {
        let (section, word) = (&self.load.section, access.offset as usize / 8);
        if section.hook() == Hook::Iterator {
            return self.iterator_argument(word, access);
        }
        // The functions that a glob matches have no one prototype.
        if section.hook() == Hook::Multi {
            return Ok(Some(access.unknown()));
        }
        let Context::TypedArguments {
            signature,
            has_return_value,
        } = &self.load.context
        else {
            return Err(ModelGap::UntypedContext.into());
        };
        let words = signature.words();
        let index = words.get(word).copied();
        let ty = match index {
            Some(index) => signature.parameters[index].1,
            None if *has_return_value && word == words.len() => signature.returns,
            None => return Ok(None),
        };
        if index.is_none()
            && let Some((min, max)) = self.lsm_result_range()?
        {
            return Ok(Some(Value::scalar(Bounds::between(min, max))));
        }
        let Some(pointee) = signature.btf.pointee(ty) else {
            return Ok(Some(access.unknown()));
        };
        if access.size != 8 {
            return Ok(None);
        }
        let Some(mut id) = self.types.struct_behind(signature.btf, ty) else {
            return Ok(Some(self.pointer_to_scalars(signature.btf, pointee)));
        };
        if self.is_congestion_control() && self.types.name(id) == "sock" {
            id = self.types.find(Kind::Struct, "tcp_sock").unwrap_or(id);
        }
        let trust = match signature.btf.pointee_tag(ty) {
            Some("user") => Trust::User,
            Some("percpu") => Trust::PerCpu,
            _ => self.trust_in_arguments(),
        };
        let value = Value::new(Ty::Struct(id, trust));
        Ok(Some(
            match index.map_or(Ok(Argument::NeverNull), |index| {
                self.nullness(signature, index)
            })? {
                Argument::MaybeError => Value::ANY,
                nullness => self.or_null(value, nullness == Argument::MaybeNull),
            },
        ))
    }

    /// Returns the value of an argument that points to anything but a struct.
    fn pointer_to_scalars(&self, btf: &Btf, pointee: TypeId) -> Value {
        let is_plain = matches!(
            btf.resolve(pointee).and_then(|id| btf.get_shallow(id)),
            Ok(Type::Void | Type::Int { .. })
        );
        match is_plain || !self.has(rule::UNTRUSTED_ARGUMENTS) {
            true => Value::ANY,
            false => Value::memory(0, MemoryKind::Untrusted),
        }
    }

    /// `prog_args_trusted`.
    fn trust_in_arguments(&self) -> Trust {
        let section = &self.load.section;
        let is_trusted = match section.hook() {
            Hook::BtfTracepoint | Hook::Iterator | Hook::StructOps => true,
            Hook::Lsm => {
                let hook = section.target.as_deref().unwrap_or_default();
                self.env.choose(&arguments::is_untrusted_lsm_hook(
                    self.load.facts.releases,
                    hook,
                )) == Some(false)
            }
            _ => false,
        };
        if is_trusted && self.has(rule::TRUSTED_POINTERS) {
            Trust::Trusted
        } else {
            Trust::Legacy
        }
    }

    fn nullness(&self, signature: &Signature<'_>, index: usize) -> Step<Argument> {
        let (section, facts) = (&self.load.section, self.load.facts);
        let target = section.target.as_deref().unwrap_or_default();
        let declared = self
            .declared_name(signature, index)
            .unwrap_or(signature.parameters[index].0);
        require(!declared.ends_with("__ref"), || ModelGap::UntypedContext)?;
        if declared.ends_with("__nullable") && self.has(rule::NULLABLE_ARGUMENTS) {
            return Ok(Argument::MaybeNull);
        }
        if section.hook() != Hook::BtfTracepoint {
            return Ok(Argument::NeverNull);
        }
        self.require_known_release()?;
        let is_in_module = !std::ptr::eq(signature.btf, facts.vmlinux());
        let listed = arguments::of_tracepoint(facts.releases, target, index, is_in_module);
        let listed = self.env.choose(&listed).filter(|&kind| {
            kind != Argument::NeverNull && self.has(rule::NULL_TRACEPOINT_ARGUMENTS)
        });
        Ok(listed.unwrap_or(Argument::NeverNull))
    }

    /// Returns a parameter's name in the function that stands for a tracepoint or for a member of
    /// a struct_ops, whose own types have no names.
    fn declared_name(&self, signature: &Signature<'a>, index: usize) -> Option<&'a str> {
        let (names, index) = match (self.struct_ops(), self.load.section.hook()) {
            (Some(ops), _) => {
                let (member, _) = ops
                    .members
                    .iter()
                    .find(|(_, function)| *function == Some(self.load.program.function))?;
                (
                    vec![
                        format!("{}__{member}", ops.kind),
                        format!("bpf_{}__{member}", ops.kind),
                    ],
                    index,
                )
            }
            (_, Hook::BtfTracepoint) => (
                vec![format!(
                    "__bpf_trace_{}",
                    self.load.section.target.as_deref()?
                )],
                index + 1,
            ),
            _ => return None,
        };
        match signature
            .btf
            .get(
                names
                    .iter()
                    .find_map(|name| signature.btf.prototype(name))?,
            )
            .ok()?
        {
            Type::Prototype { parameters, .. } => Some(parameters.get(index)?.0),
            _ => None,
        }
    }

    /// An iterator gets its metadata, and then an element that is null after the last one.
    fn iterator_argument(&mut self, word: usize, access: Access) -> Step<Option<Value>> {
        let target = self
            .load
            .section
            .target
            .as_deref()
            .ok_or(ModelGap::UntypedContext)?;
        let name = format!("bpf_iter_{target}");
        let (unit, prototype) =
            (self.load.facts.prototype(&name)).ok_or(ModelGap::UntypedContext)?;
        let Ok(Type::Prototype { parameters, .. }) = unit.btf.get(prototype) else {
            return Err(ModelGap::UntypedContext.into());
        };
        let Some(&(parameter, ty)) = parameters.get(word) else {
            return Ok(None);
        };
        if unit.btf.pointee(ty).is_none() {
            return Ok(Some(access.unknown()));
        }
        let value = match self.types.struct_behind(unit.btf, ty) {
            _ if access.size != 8 => return Ok(None),
            None => Value::new(Ty::Buffer {
                is_read_only: parameter == "key",
            }),
            Some(id) if word == 0 || (word == 1 && parameter == "map" && parameters.len() > 2) => {
                return Ok(Some(Value::new(Ty::Struct(id, self.trust_in_arguments()))));
            }
            Some(id) if rule::TRUSTED_ITERATORS.contains(&target) => {
                Value::new(Ty::Struct(id, self.trust_in_arguments()))
            }
            Some(id) => Value::new(Ty::Struct(id, Trust::Legacy)),
        };
        Ok(Some(self.or_null(value, true)))
    }

    /// Returns what an LSM hook may return, if the kernel limits that: `bpf_lsm_get_retval_range`.
    pub fn lsm_result_range(&self) -> Step<Option<(i64, i64)>> {
        if self.attach_type != Some(AttachType::LsmMac) || !self.has(rule::LSM_RESULTS) {
            return Ok(None);
        }
        self.require_known_release()?;
        let range = self.lsm_hook_range()?;
        Ok(self.target_returns_value()?.then_some(range))
    }

    /// `bpf_lsm_get_retval_range`.
    pub fn lsm_hook_range(&self) -> Step<(i64, i64)> {
        let hook = self
            .load
            .section
            .target
            .as_deref()
            .ok_or(ModelGap::UntypedContext)?;
        let is_boolean = self.env.choose(&arguments::is_boolean_lsm_hook(
            self.load.facts.releases,
            hook,
        ));
        Ok(if is_boolean == Some(true) {
            (0, 1)
        } else {
            (-MAX_ERRNO, 0)
        })
    }

    pub fn target_returns_value(&self) -> Step<bool> {
        let Context::TypedArguments { signature, .. } = &self.load.context else {
            return Err(ModelGap::UntypedContext.into());
        };
        Ok((signature.btf.resolve(signature.returns)).is_ok_and(|id| id.number() != 0))
    }
}
