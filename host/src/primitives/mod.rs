//! Device-wide scan, compaction and radix sort, for the operators' own use.
//!
//! Each takes its scratch when it is made, so that an operator can acquire everything before its first launch.

mod scan;
mod sort;
#[cfg(test)]
mod tests;

pub(crate) use scan::Scanner;
pub(crate) use sort::{Pairs, Sorter};
