//! Where results are written, and what they never replace.
