//! Devices: where tensors live and kernels run.

mod allocator;
mod buffer;
pub(crate) mod cpu;
#[cfg(feature = "cuda")]
mod cuda;
#[cfg(not(feature = "cuda"))]
#[path = "no_cuda.rs"]
mod cuda;
mod grid;
mod handle;
mod interop;
mod ledger;
mod recording;
pub(crate) mod thread_state;

pub use allocator::{Allocation, Allocator, ScalarType};
pub(crate) use buffer::Buffer;
pub use handle::Device;
pub use interop::Graph;
pub use recording::Recording;
