//! Writing types as C does.

use anyhow::{Result, ensure};

use super::Spelling;
use crate::{Btf, MAX_DEPTH, Type, TypeId};

/// The most types that one declaration may mention. Pointers to functions can multiply them.
const MAX_STEPS: usize = 10_000;

/// Bounds the depth and the length of a walk through one declaration.
#[derive(Default)]
pub(super) struct Walk {
    path: Vec<TypeId>,
    steps: usize,
}

impl Walk {
    pub fn enter(&mut self, id: TypeId) -> Result<()> {
        self.path.push(id);
        self.steps += 1;
        if self.path.len() > MAX_DEPTH + 1 {
            return Err(Btf::nesting_error(&self.path));
        }
        ensure!(
            self.steps <= MAX_STEPS,
            "a declaration mentions more than {MAX_STEPS} types, which is the limit"
        );
        Ok(())
    }

    pub fn leave(&mut self) {
        self.path.pop();
    }
}

/// How C writes the type `id`.
pub fn spell(btf: &Btf, id: TypeId) -> Result<Spelling> {
    Speller {
        btf,
        walk: Walk::default(),
    }
    .spell(id)
}

/// The declaration of `name` as of the type `id`, for a message.
pub fn declare(btf: &Btf, id: TypeId, name: &str) -> String {
    spell(btf, id).map_or_else(|_| name.to_owned(), |spelling| spelling.declare(name))
}

pub(super) fn leaf(ty: &Type<'_>) -> String {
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

struct Speller<'a> {
    btf: &'a Btf,
    walk: Walk,
}

impl Speller<'_> {
    fn spell(&mut self, id: TypeId) -> Result<Spelling> {
        self.walk.enter(id)?;
        let spelling = match self.btf.outline(id)? {
            Type::Pointer(target) => {
                let mut spelling = self.spell(target)?;
                // `[]` and `()` bind more tightly than `*`.
                if spelling.after.starts_with(['[', '(']) {
                    spelling.before.push('(');
                    spelling.after.insert(0, ')');
                }
                spelling.before.push('*');
                spelling
            }
            Type::Array { element, len } => {
                let mut spelling = self.spell(element)?;
                spelling.after.insert_str(0, &format!("[{len}]"));
                spelling
            }
            Type::Qualified { word, target } => {
                let spelling = self.spell(target)?;
                match word {
                    Some(word) => qualify(spelling, word),
                    None => spelling,
                }
            }
            Type::Function { prototype, .. } => self.spell(prototype)?,
            Type::Prototype {
                returns,
                parameters,
                variadic,
            } => {
                let mut list = Vec::new();
                for (name, ty) in parameters {
                    list.push(self.spell(ty)?.declare(name));
                }
                if variadic || list.is_empty() {
                    list.push(if variadic { "..." } else { "void" }.to_owned());
                }
                let mut spelling = self.spell(returns)?;
                spelling
                    .after
                    .insert_str(0, &format!("({})", list.join(", ")));
                spelling
            }
            named => Spelling {
                base: leaf(&named),
                ..Spelling::default()
            },
        };
        self.walk.leave();
        Ok(spelling)
    }
}

fn qualify(mut spelling: Spelling, word: &str) -> Spelling {
    // GCC qualifies both an array and its elements.
    let has = |text: &str| text.split([' ', '*']).any(|found| found == word);
    match spelling.before.rsplit_once('*') {
        Some((_, after_star)) if !has(after_star) => spelling.before.push_str(&format!("{word} ")),
        None if !has(&spelling.base) => spelling.base.insert_str(0, &format!("{word} ")),
        _ => {}
    }
    spelling
}
