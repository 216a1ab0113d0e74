//! Cuts a kernel's BTF down to some definitions and the types that they need.

use std::collections::BTreeMap;

use anyhow::{Context as _, Result};

use crate::{Btf, TypeId, record::kind, write::Writer};

/// How much of a type is needed.
#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
enum Need {
    /// The type is only pointed to, so a struct or a union can become a forward declaration.
    Declaration,
    Definition,
}

type File = Vec<u8>;
type Needs = BTreeMap<TypeId, Need>;

impl Btf {
    /// Rewrites this vmlinux and its `modules` to define only the types that `roots` returns for
    /// each, and the types that those hold by value. A module with no type left gives `None`.
    pub fn subset(
        &self,
        modules: &[&Self],
        roots: impl Fn(&Self) -> Vec<TypeId>,
    ) -> Result<(File, Vec<Option<File>>)> {
        let mut shared = Needs::new();
        // `long` is kept, because it gives the size of a pointer.
        let long = self.long_type().map(|(id, _)| id);
        self.collect_needs([roots(self), Vec::from_iter(long)].concat(), &mut shared)?;
        let mut own = Vec::new();
        for module in modules {
            module.collect_needs(roots(module), &mut shared)?;
            own.push(shared.split_off(&TypeId(module.first_id())));
        }

        let mut new_ids = BTreeMap::from([(TypeId::VOID, 0)]);
        new_ids.extend(shared.keys().copied().zip(1..));
        let vmlinux = self.write(&shared, 0, |id| new_ids.get(&id).copied())?;
        let write_module = |(module, needs): (&&Self, Needs)| {
            let own: BTreeMap<_, _> = needs.keys().zip(new_ids.len() as u32..).collect();
            let renumber = |id| new_ids.get(&id).or(own.get(&id)).copied();
            let writer = module.write(&needs, vmlinux.strings_len(), renumber)?;
            Ok((!needs.is_empty()).then(|| writer.finish()))
        };
        let modules = modules.iter().zip(own).map(write_module);
        let modules = modules.collect::<Result<_>>()?;
        Ok((vmlinux.finish(), modules))
    }

    /// Adds `roots` to `needs`, with every type that they refer to.
    fn collect_needs(&self, roots: Vec<TypeId>, needs: &mut Needs) -> Result<()> {
        let mut pending: Vec<_> = roots.into_iter().map(|id| (id, Need::Definition)).collect();
        while let Some((id, need)) = pending.pop() {
            if id == TypeId::VOID {
                continue;
            }
            let record = (self.record(id))
                .context("the BTF is damaged: it mentions a type that it does not have")?;
            let (need, referenced_need) = match record.kind() {
                kind::PTR => (Need::Definition, Some(Need::Declaration)),
                kind::STRUCT | kind::UNION
                    if need == Need::Declaration && record.name_offset() != 0 =>
                {
                    (need, None)
                }
                kind::STRUCT | kind::UNION | kind::FUNC_PROTO | kind::ARRAY => {
                    (Need::Definition, Some(Need::Definition))
                }
                _ => (need, Some(need)),
            };
            if needs.get(&id) < Some(&need) {
                needs.insert(id, need);
                pending.extend(
                    record
                        .type_ids()
                        .filter_map(|id| Some((id, referenced_need?))),
                );
            }
        }
        Ok(())
    }

    fn write(
        &self,
        needs: &Needs,
        base_strings: usize,
        renumber: impl Fn(TypeId) -> Option<u32>,
    ) -> Result<Writer<'_>> {
        let mut writer = Writer::new(self.is_big_endian(), base_strings);
        for (&id, &need) in needs {
            let record = self.record(id).context("a type has gone")?;
            if need == Need::Declaration && record.is_composite() {
                writer.declare(self, record)?;
            } else {
                writer.copy(self, record, &renumber)?;
            }
        }
        Ok(writer)
    }
}
