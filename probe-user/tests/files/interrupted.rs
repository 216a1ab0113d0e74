//! Inputs that change during a run, and limits of the process.
