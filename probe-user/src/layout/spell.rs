//! Writing types as C does.

use anyhow::{Result, ensure};

use super::Spelling;
use crate::btf::{Btf, MAX_DEPTH, Type, TypeId};

/// The most types that one spelling may mention. Pointers to functions can multiply them.
const MAX_STEPS: usize = 10_000;

/// How C writes the type `id`.
pub fn spell(btf: &Btf, id: TypeId) -> Result<Spelling> {
    Speller { btf, steps: 0 }.spell(id, 0)
}

/// The declaration of `name` as of the type `id`, for a message.
pub fn declare(btf: &Btf, id: TypeId, name: &str) -> String {
    spell(btf, id).map_or_else(|_| name.to_owned(), |spelling| spelling.declare(name))
}

/// What a pointer to `id` points to, with no typedef or qualifier in the name.
pub fn pointee(btf: &Btf, mut id: TypeId) -> Result<String> {
    let mut name = String::new();
    for _ in 0..MAX_DEPTH {
        let last = match btf.outline(btf.resolve(id)?)? {
            Type::Pointer(target) => {
                name.push_str("pointer to ");
                id = target;
                continue;
            }
            Type::Array { element, .. } => {
                name.push_str("array of ");
                id = element;
                continue;
            }
            // Compilers and architectures spell one integer type in several ways.
            Type::Int { size, .. } => format!("{size}-byte integer"),
            Type::Float { size, .. } => format!("{size}-byte float"),
            Type::Prototype { .. } => "function".to_owned(),
            named => leaf(&named),
        };
        return Ok(name + &last);
    }
    anyhow::bail!("the BTF is damaged: a pointer points to itself")
}

fn leaf(ty: &Type<'_>) -> String {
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
    steps: usize,
}

impl Speller<'_> {
    fn spell(&mut self, id: TypeId, depth: usize) -> Result<Spelling> {
        self.steps += 1;
        ensure!(
            depth < MAX_DEPTH && self.steps < MAX_STEPS,
            "the BTF is damaged: a type is defined in terms of itself"
        );
        let depth = depth + 1;
        Ok(match self.btf.outline(id)? {
            Type::Pointer(target) => {
                let mut spelling = self.spell(target, depth)?;
                // `[]` and `()` bind more tightly than `*`.
                if spelling.after.starts_with(['[', '(']) {
                    spelling.before.push('(');
                    spelling.after.insert(0, ')');
                }
                spelling.before.push('*');
                spelling
            }
            Type::Array { element, len } => {
                let mut spelling = self.spell(element, depth)?;
                spelling.after.insert_str(0, &format!("[{len}]"));
                spelling
            }
            Type::Qualified { word, target } => {
                let spelling = self.spell(target, depth)?;
                match word {
                    Some(word) => qualify(spelling, word),
                    None => spelling,
                }
            }
            Type::Function { prototype, .. } => self.spell(prototype, depth)?,
            Type::Prototype {
                returns,
                parameters,
                variadic,
            } => {
                let mut list = Vec::new();
                for (name, ty) in parameters {
                    list.push(self.spell(ty, depth)?.declare(name));
                }
                if variadic || list.is_empty() {
                    list.push(if variadic { "..." } else { "void" }.to_owned());
                }
                let mut spelling = self.spell(returns, depth)?;
                spelling
                    .after
                    .insert_str(0, &format!("({})", list.join(", ")));
                spelling
            }
            named => Spelling {
                base: leaf(&named),
                ..Spelling::default()
            },
        })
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
