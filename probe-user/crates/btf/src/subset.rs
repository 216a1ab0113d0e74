//! Cutting a kernel's types down to some definitions and what those need.

use std::collections::BTreeMap;

use anyhow::{Context as _, Result};

use crate::{Btf, TypeId, raw::kind, write::Writer};

/// How much of a type is needed.
#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
enum Need {
    /// It is only pointed to, so a struct or a union can be a declaration.
    Name,
    Whole,
}

type File = Vec<u8>;
type Needs = BTreeMap<u32, Need>;

impl Btf {
    /// This vmlinux and each of its `modules` as new files, which define only what `roots` gives for
    /// each and what that holds by value. A module of which nothing is left gives `None`.
    pub fn subset(
        &self,
        modules: &[&Self],
        roots: impl Fn(&Self) -> Vec<TypeId>,
    ) -> Result<(File, Vec<Option<File>>)> {
        let mut shared = Needs::new();
        // It tells the size of a pointer.
        let long = self.long().map(|(_, id)| id);
        self.trace([roots(self), Vec::from_iter(long)].concat(), &mut shared)?;
        let mut own = Vec::new();
        for module in modules {
            module.trace(roots(module), &mut shared)?;
            own.push(shared.split_off(&module.first_id()));
        }

        let mut numbers = BTreeMap::from([(0, 0)]);
        numbers.extend(shared.keys().copied().zip(1..));
        let vmlinux = self.write(&shared, 0, |id| numbers.get(&id).copied())?;
        let write_module = |(module, needs): (&&Self, Needs)| {
            let own: BTreeMap<_, _> = needs.keys().zip(numbers.len() as u32..).collect();
            let renumber = |id| numbers.get(&id).or(own.get(&id)).copied();
            let writer = module.write(&needs, vmlinux.strings_len(), renumber)?;
            Ok((!needs.is_empty()).then(|| writer.finish()))
        };
        let modules = modules.iter().zip(own).map(write_module);
        let modules = modules.collect::<Result<_>>()?;
        Ok((vmlinux.finish(), modules))
    }

    /// Adds `roots` to `needs`, with all that they mention.
    fn trace(&self, roots: Vec<TypeId>, needs: &mut Needs) -> Result<()> {
        let mut pending: Vec<_> = roots.iter().map(|id| (id.0, Need::Whole)).collect();
        while let Some((id, need)) = pending.pop() {
            if id == 0 {
                continue;
            }
            let record = (self.raw_record(TypeId(id)))
                .context("the BTF is damaged: it mentions a type that it does not have")?;
            let (need, onward) = match record.kind() {
                kind::PTR => (Need::Whole, Some(Need::Name)),
                kind::STRUCT | kind::UNION if need == Need::Name && record.name_offset() != 0 => {
                    (need, None)
                }
                kind::STRUCT | kind::UNION | kind::FUNC_PROTO | kind::ARRAY => {
                    (Need::Whole, Some(Need::Whole))
                }
                _ => (need, Some(need)),
            };
            if needs.get(&id) < Some(&need) {
                needs.insert(id, need);
                let mentioned = record.type_words().map(|at| record.word(at));
                pending.extend(mentioned.filter_map(|id| Some((id, onward?))));
            }
        }
        Ok(())
    }

    fn write(
        &self,
        needs: &Needs,
        base_strings: usize,
        renumber: impl Fn(u32) -> Option<u32>,
    ) -> Result<Writer<'_>> {
        let mut writer = Writer::new(self.is_big_endian(), base_strings);
        for (&id, &need) in needs {
            let record = self.raw_record(TypeId(id)).context("a type has gone")?;
            if need == Need::Name && record.is_composite() {
                writer.declare(self, record)?;
            } else {
                writer.copy(self, record, &renumber)?;
            }
        }
        Ok(writer)
    }
}
