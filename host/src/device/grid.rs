//! What a GPU launch needs besides the kernel's parameters.

use gradiance_kernels::gpu::form::Form;

/// One kernel, as the driver compiles it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Function {
    pub family: &'static str,
    pub name: &'static str,
    pub form: Form,
}

#[cfg_attr(not(feature = "cuda"), expect(dead_code))]
pub(super) struct Grid {
    pub function: Function,
    pub blocks: u32,
    pub threads: u32,
    pub shared_bytes: u32,
}
