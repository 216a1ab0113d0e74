//! Messages about what the verifier refuses.

use super::text::{Mood, Text};
use crate::diagnostic::VerifierFault;

pub fn fault(fault: &VerifierFault, _: Mood) -> Text {
    match *fault {}
}
