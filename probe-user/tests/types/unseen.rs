//! Types whose BTF is not at hand.
