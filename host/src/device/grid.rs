//! What a GPU launch needs besides the kernel's parameters.

use std::hash::{Hash, Hasher};

use gradiance_kernels::gpu::form::Form;

/// One kernel, as the driver compiles it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Function {
    pub family: &'static str,
    pub name: &'static str,
    pub form: Form,
}

/// By the name alone, since every launch hashes one, and a program uses few forms of a kernel.
impl Hash for Function {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write(self.name.as_bytes());
    }
}

#[cfg_attr(not(feature = "cuda"), expect(dead_code))]
pub(super) struct Grid {
    pub function: Function,
    pub blocks: u32,
    pub threads: u32,
    pub shared_bytes: u32,
}
