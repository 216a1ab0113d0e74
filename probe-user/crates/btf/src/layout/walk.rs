//! Limits on a recursive walk through one declaration.

use anyhow::{Result, ensure};

use crate::{MAX_DEPTH, TypeId, types::nesting_error};

/// The most types that one declaration may mention. Function pointers can multiply them.
const MAX_STEPS: usize = 10_000;

/// Bounds the depth and the length of a walk.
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
            return Err(nesting_error(&self.path));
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
