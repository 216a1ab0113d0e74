//! One name across kernels: its distinct layouts, and the changes between them.

use kcompat_kernel::{
    Attachability, Kernel,
    lookup::{Definition, ItemKind, Presence, Suggestions},
};

use super::groups::{Axis, KernelGroup, Position};
use crate::type_diff::{
    Change, ChangeKind, Limits, Match, compare, compare_within, match_definitions,
};

/// The result for one name and kind.
#[derive(Debug)]
pub struct NameResult {
    pub name: String,
    /// `None` if no kernel has the name.
    pub kind: Option<ItemKind>,
    /// The name's definitions in each kernel.
    pub presence: Vec<Presence>,
    /// For a function, whether a program can attach to it in each kernel; otherwise empty.
    pub reach: Vec<Attachability>,
    /// The distinct outer layouts, in the order of the kernels in their groups.
    pub layouts: Vec<Layout>,
    pub differences: Vec<Difference>,
    pub suggestions: Suggestions,
}

/// One outer layout of a name.
#[derive(Debug, Default)]
pub struct Layout {
    /// The distinct C declarations with this layout. Never empty.
    pub variants: Vec<Variant>,
    /// The outer keys of its definitions. The enums of old BTF can give one layout several.
    keys: Vec<(u64, u64, u64)>,
}

/// A C declaration, and the kernels that have exactly that one.
#[derive(Debug)]
pub struct Variant {
    pub definition: Definition,
    pub kernels: Vec<usize>,
}

/// The comparison of one definition between the kernels `from` and `to`.
#[derive(Debug)]
pub struct Difference {
    /// The index of the [`KernelGroup`] in which the kernels were compared.
    pub group: usize,
    pub axis: Axis,
    pub from: usize,
    pub to: usize,
    /// The index of the definition among those of `to`; `None` if it was removed.
    pub definition: Option<usize>,
    /// The indices of the old and the new layout; `None` where the definition is absent.
    pub layouts: (Option<usize>, Option<usize>),
    /// Empty if the definitions are the same.
    pub changes: Vec<Change>,
}

impl NameResult {
    /// Returns the index of the layout of `definition`.
    pub fn layout_of(&self, definition: &Definition) -> Option<usize> {
        let key = definition.outer_key();
        (self.layouts.iter()).position(|layout| layout.keys.contains(&key))
    }

    pub(super) fn collect_layouts(&mut self, groups: &[KernelGroup]) {
        let mut is_seen = vec![false; self.presence.len()];
        for member in groups.iter().flat_map(|group| &group.members) {
            if std::mem::replace(&mut is_seen[member.kernel], true) {
                continue;
            }
            for definition in self.presence[member.kernel].definitions() {
                let known = (self.layout_of(definition)).or_else(|| {
                    self.layouts
                        .iter()
                        .position(|layout| layout.fits(definition))
                });
                let index = known.unwrap_or(self.layouts.len());
                if known.is_none() {
                    self.layouts.push(Layout::default());
                }
                self.layouts[index].add(definition, member.kernel);
            }
        }
    }

    /// Compares each kernel with the first of its baselines in which the name is fully known.
    pub(super) fn collect_differences(
        &mut self,
        kernels: &[Kernel],
        groups: &[KernelGroup],
        positions: &[Position],
    ) {
        let mut differences = Vec::new();
        for (index, group) in groups.iter().enumerate() {
            for member in &group.members {
                let (to, mut baselines) = (member.kernel, member.baselines.iter().copied());
                if self.is_known(to)
                    && let Some(from) = baselines.find(|&kernel| self.is_known(kernel))
                {
                    let axis = match group.axis {
                        Axis::Other => positions[from].axis_to(&positions[to]),
                        axis => axis,
                    };
                    differences.extend(self.compare(kernels, index, axis, from, to));
                }
            }
        }
        self.differences = differences;
    }

    fn is_known(&self, kernel: usize) -> bool {
        match &self.presence[kernel] {
            Presence::Present(all) => !all.is_empty() && all.iter().all(|found| !found.is_partial),
            Presence::Absent => true,
            Presence::Unknown { .. } => false,
        }
    }

    fn compare(
        &self,
        kernels: &[Kernel],
        group: usize,
        axis: Axis,
        from: usize,
        to: usize,
    ) -> impl Iterator<Item = Difference> {
        let sides @ [_, definitions] = [from, to].map(|kernel| self.presence[kernel].definitions());
        let matches = match_definitions([&kernels[from], &kernels[to]], sides);
        matches.into_iter().filter_map(move |found| {
            let (old, new, changes) = match found {
                Match::Both(old, new) => (Some(old), Some(new), compare(&old.member, &new.member)),
                Match::Added(new) => (None, Some(new), vec![Change::of_type(ChangeKind::ADDED)]),
                Match::Removed(old) => {
                    (Some(old), None, vec![Change::of_type(ChangeKind::Removed)])
                }
                Match::Unknown { .. } => return None,
            };
            Some(Difference {
                group,
                axis,
                from,
                to,
                definition: new.and_then(|new| definitions.element_offset(new)),
                layouts: [old, new].map(|side| self.layout_of(side?)).into(),
                changes,
            })
        })
    }
}

impl Layout {
    /// Returns the first definition with this layout.
    pub fn definition(&self) -> &Definition {
        &self.variants[0].definition
    }

    /// Whether `definition` has this outer layout as far as BTF shows, though its key differs.
    fn fits(&self, definition: &Definition) -> bool {
        self.variants.iter().all(|variant| {
            let (known, other) = (&variant.definition.member, &definition.member);
            variant.definition.is_partial == definition.is_partial
                && known.size() == other.size()
                && known.shape.members().len() == other.shape.members().len()
                && compare_within(known, other, Limits::OUTER).is_empty()
        })
    }

    fn add(&mut self, definition: &Definition, kernel: usize) {
        let key = definition.outer_key();
        if !self.keys.contains(&key) {
            self.keys.push(key);
        }
        let mut variants = self.variants.iter_mut();
        match variants.find(|known| known.definition.member.is_declared_as(&definition.member)) {
            Some(variant) if variant.kernels.last() == Some(&kernel) => {}
            Some(variant) => variant.kernels.push(kernel),
            None => self.variants.push(Variant {
                definition: definition.clone(),
                kernels: vec![kernel],
            }),
        }
    }
}
