//! The C spelling of a type. It is for display only: layouts are compared by their shapes.

use anyhow::Result;

use super::walk::Walk;
use crate::{Btf, Type, TypeId};

/// A type as C writes it: a base type and a declarator.
#[derive(Clone, Debug, Default, Eq, PartialEq)]
pub struct Spelling {
    /// The type specifier with its qualifiers, such as `const struct file`.
    pub base: String,
    /// The types derived from the base, in the order in which they apply to it.
    declarator: Vec<Derived>,
}

#[derive(Clone, Debug, Eq, PartialEq)]
enum Derived {
    Pointer { qualifiers: Vec<&'static str> },
    Array { len: u64 },
    Function { parameters: Vec<String> },
}

impl Spelling {
    /// Returns the spelling of a type with no declarator.
    pub fn named(base: impl Into<String>) -> Self {
        Self {
            base: base.into(),
            declarator: Vec::new(),
        }
    }

    pub(super) fn of(btf: &Btf, id: TypeId) -> Result<Self> {
        spell(btf, id, &mut Walk::default())
    }

    /// Returns a function that returns this type and has the given parameter declarations.
    pub fn function(self, parameters: Vec<String>) -> Self {
        self.derive(Derived::Function { parameters })
    }

    fn derive(mut self, derived: Derived) -> Self {
        self.declarator.push(derived);
        self
    }

    /// Returns the element type of this array type.
    pub(super) fn element(mut self) -> Self {
        let is_array = |last: &mut Derived| matches!(last, Derived::Array { .. });
        if self.declarator.pop_if(is_array).is_none() {
            // The array is behind a typedef.
            self.base = format!("typeof((*({} *)0)[0])", self.base);
        }
        self
    }

    /// Adds `qualifier` unless it is there already: GCC qualifies both an array and its elements.
    fn qualified(mut self, qualifier: &'static str) -> Self {
        let mut outermost_first = self.declarator.iter_mut().rev();
        let pointer = outermost_first.find_map(|derived| match derived {
            Derived::Pointer { qualifiers } => Some(qualifiers),
            _ => None,
        });
        match pointer {
            Some(qualifiers) if !qualifiers.contains(&qualifier) => qualifiers.push(qualifier),
            None if !self.base.split(' ').any(|word| word == qualifier) => {
                self.base = format!("{qualifier} {}", self.base);
            }
            _ => {}
        }
        self
    }

    /// Returns the declarator's text before and after the name: `(*` and `)(void)`.
    pub fn around_name(&self) -> (String, String) {
        let (mut before, mut after) = (String::new(), String::new());
        let mut follows_suffix = false;
        for derived in &self.declarator {
            match derived {
                Derived::Pointer { qualifiers } => {
                    // `[]` and `()` bind more tightly than `*`.
                    if follows_suffix {
                        before.push('(');
                        after.insert(0, ')');
                    }
                    before.push('*');
                    before.extend(qualifiers.iter().flat_map(|&word| [word, " "]));
                }
                Derived::Array { len } => after = format!("[{len}]{after}"),
                Derived::Function { parameters } => {
                    after = format!("({}){after}", parameters.join(", "));
                }
            }
            follows_suffix = !matches!(derived, Derived::Pointer { .. });
        }
        (before, after)
    }

    /// Returns the declaration of `name`, or the type alone if `name` is empty.
    pub fn declare(&self, name: &str) -> String {
        let (base, (before, after)) = (&self.base, self.around_name());
        match (before.trim_end(), name) {
            ("", "") => format!("{base}{after}"),
            (before, "") => format!("{base} {before}{after}"),
            _ => format!("{base} {before}{name}{after}"),
        }
    }
}

/// Returns the declaration of `name` with the type `id`, or just `name` if the BTF is damaged.
pub fn declare(btf: &Btf, id: TypeId, name: &str) -> String {
    Spelling::of(btf, id).map_or_else(|_| name.to_owned(), |spelling| spelling.declare(name))
}

/// Returns the type specifier of a type that is not derived from another.
pub(super) fn specifier(ty: &Type<'_>) -> String {
    let tagged = |keyword: &str, name: &str| {
        format!("{keyword} {}", if name.is_empty() { "{...}" } else { name })
    };
    match *ty {
        Type::Int { name, .. } | Type::Float { name, .. } | Type::Typedef { name, .. } => {
            name.to_owned()
        }
        Type::Record { kind, name, .. } | Type::Forward { kind, name } => {
            tagged(kind.keyword(), name)
        }
        Type::Enum { name, .. } => tagged("enum", name),
        _ => "void".to_owned(),
    }
}

fn spell(btf: &Btf, id: TypeId, walk: &mut Walk) -> Result<Spelling> {
    walk.enter(id)?;
    let spelling = match btf.get_shallow(id)? {
        Type::Pointer(pointee) => spell(btf, pointee, walk)?.derive(Derived::Pointer {
            qualifiers: Vec::new(),
        }),
        Type::Array { element, len } => spell(btf, element, walk)?.derive(Derived::Array { len }),
        Type::Qualified { qualifier, target } => qualifier
            .map(|qualifier| qualifier.keyword())
            .into_iter()
            .fold(spell(btf, target, walk)?, Spelling::qualified),
        Type::Function { prototype, .. } => spell(btf, prototype, walk)?,
        Type::Prototype {
            returns,
            parameters,
            variadic,
        } => {
            let mut list = Vec::new();
            for (name, ty) in parameters {
                list.push(spell(btf, ty, walk)?.declare(name));
            }
            if variadic || list.is_empty() {
                list.push(if variadic { "..." } else { "void" }.to_owned());
            }
            spell(btf, returns, walk)?.function(list)
        }
        named => Spelling::named(specifier(&named)),
    };
    walk.leave();
    Ok(spelling)
}
