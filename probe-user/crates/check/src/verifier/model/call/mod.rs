//! Calls of helpers, kfuncs and subprograms.

mod argument;
mod dispatch;
mod dynptr;
mod format;
mod global;
mod graph;
mod helper;
mod helper_argument;
mod helper_result;
mod iterator;
mod kfunc;
mod kfunc_argument;
mod lock;
mod subprogram;
