//! Why the verifier refuses a program.

use kcompat_report::Code;

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub enum VerifierFault {}

impl VerifierFault {
    pub(super) fn code(&self) -> Code {
        match *self {}
    }

    pub(super) fn subject(&self) -> Option<String> {
        match *self {}
    }
}
