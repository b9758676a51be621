//! The tape and its optimiser.

#[path = "../support/mod.rs"]
mod support;

mod adam;
mod expressions;
mod misuse;
mod operators;
mod wild;
