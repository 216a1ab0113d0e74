//! Verdicts where evidence is missing.
