//! Tracepoints' records, with and without their evidence.
