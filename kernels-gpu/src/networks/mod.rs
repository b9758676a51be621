//! Small networks: Müller et al., "Real-time Neural Radiance Caching for Path Tracing", 2021.
//!
//! On the GPU a warp takes its rows through all layers in registers, and reads the weights through the L1 cache, in
//! the order that [`Pack`] gives them. [`Forward`] may keep a bit for each hidden unit. [`Seed`] then scales the
//! upstream gradient into the range of f16, and [`Backward`] gives every gradient. The CPU has a schedule of its own.

mod backward;
mod block;
mod chain;
#[cfg(not(target_os = "cuda"))]
mod cpu;
mod forward;
mod network;
mod pack;
#[cfg(not(target_os = "cuda"))]
mod product;
mod seed;

pub use backward::{Backward, Gradients};
pub use chain::Chain;
#[cfg(not(target_os = "cuda"))]
pub use cpu::{CpuBackward, CpuForward, CpuNetwork, Transpose};
pub use forward::{Forward, Inference};
pub use network::{Activation, Network};
pub use pack::Pack;
pub use seed::Seed;

// Their loops run once or twice. Unrolled, they would only cost registers, and time to compile.
#[cfg(all(target_os = "cuda", ptx_family = "networks"))]
core::arch::global_asm!(r#".pragma "nounroll";"#);

entries!("networks":
    pack = Pack,
    seed = Seed,
    forward_16 = Forward<1>,
    forward_32 = Forward<2>,
    forward_64 = Forward<4>,
    forward_128 = Forward<8>,
    backward_16 = Backward<1, 2>,
    backward_32 = Backward<2, 2>,
    backward_64 = Backward<4, 2>,
    backward_128 = Backward<8, 1>,
);

#[cfg(not(target_os = "cuda"))]
cpu_entries!(Transpose, CpuForward, CpuBackward);
