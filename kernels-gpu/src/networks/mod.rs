//! Small networks: Müller et al., "Real-time Neural Radiance Caching for Path Tracing", 2021.
//!
//! On the GPU a warp takes its rows through all layers in registers, and reads the weights through the L1 cache, in
//! the order that [`Pack`] gives them. [`Forward`] may keep a bit for each hidden unit. The backward pass scales the
//! upstream gradient into the range of f16. [`Shallow`] does all of it for a small network, and any other goes through
//! [`Seed`], [`Unfold`] and [`SumPanels`]. The CPU has a schedule of its own.

mod block;
mod chain;
#[cfg(not(target_os = "cuda"))]
mod cpu;
mod deep;
mod forward;
mod gradients;
mod network;
mod outer;
mod pack;
#[cfg(not(target_os = "cuda"))]
mod product;
mod seed;
mod shallow;

pub use chain::Chain;
#[cfg(not(target_os = "cuda"))]
pub use cpu::{CpuBackward, CpuForward, CpuNetwork, Transpose};
pub use deep::{Cuts, Stretch, SumPanels, Unfold};
pub use forward::{Forward, Inference};
pub use gradients::Gradients;
pub use network::{Activation, Network};
pub use pack::Pack;
pub use seed::{Seed, Upstream};
pub use shallow::{Shallow, is_shallow, shallow_slabs};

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
    shallow_16 = Shallow<1>,
    shallow_32 = Shallow<2>,
    shallow_64 = Shallow<4>,
    unfold_16 = Unfold<1>,
    unfold_32 = Unfold<2>,
    unfold_64 = Unfold<4>,
    unfold_128 = Unfold<8>,
    sum_panels_16 = SumPanels<1, 2, 1>,
    sum_panels_32 = SumPanels<2, 2, 1>,
    sum_panels_64 = SumPanels<4, 2, 2>,
    sum_panels_128 = SumPanels<8, 1, 4>,
);

#[cfg(not(target_os = "cuda"))]
cpu_entries!(Transpose, CpuForward, CpuBackward);
