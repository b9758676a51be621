//! `gradiance._native`: the operators by name, on torch's tensors, and the readers of files.
//!
//! It reaches torch through Python alone, so it depends on no version of libtorch.

mod borrow;
mod describe;
mod files;
mod initial;
mod memory;
mod node;
mod operator;
mod pass;
mod site;
mod threads;
mod torch;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::borrow::Plan;
    #[pymodule_export]
    use crate::files::{Frame, read_scene, read_splats};
    #[pymodule_export]
    use crate::initial::{brdf_table, initial_table, initial_weights};
    #[pymodule_export]
    use crate::node::Node;
    #[pymodule_export]
    use crate::operator::{Operator, operators};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
