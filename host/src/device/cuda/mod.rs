//! The CUDA back end: one stream, on which everything is allocated, copied, launched and freed.

mod context;
mod driver;
mod graph;
mod launch;
mod modules;
mod source;
mod staging;
mod stream;

pub(super) use graph::Executable;
pub(super) use stream::Stream;
