//! Memory that another library supplies.

use std::any::Any;
use std::ffi::c_void;

/// What one scalar is in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ScalarType {
    /// A float in single precision.
    F32,
    /// A float in bfloat16.
    Bf16,
    /// A float in IEEE half precision.
    F16,
    /// An index.
    I32,
    /// An element of a mask.
    U8,
}

impl ScalarType {
    /// Its size.
    pub fn bytes(self) -> usize {
        match self {
            Self::F32 | Self::I32 => 4,
            Self::Bf16 | Self::F16 => 2,
            Self::U8 => 1,
        }
    }

    /// The type that kernels compute with, and that the host sees: `F32` for every float.
    pub fn widened(self) -> Self {
        match self {
            Self::F32 | Self::Bf16 | Self::F16 => Self::F32,
            Self::I32 | Self::U8 => self,
        }
    }

    /// Whether it is a float of 16 bits.
    pub(crate) fn is_narrow(self) -> bool {
        self != self.widened()
    }
}

/// Supplies the memory of results and of scratch: see [`Device::with_allocator`](crate::Device::with_allocator).
///
/// # Safety
/// An allocation must be `bytes` of the device's memory that nothing else uses while its owner lives. On CUDA it must be
/// aligned to 16 bytes, and be handed out and taken back in the order of the device's stream. On the CPU it must be
/// initialised, and aligned to its scalars, or to 16 bytes if it is scratch.
pub unsafe trait Allocator: Send + Sync {
    /// Memory for a tensor of `scalars`, or for scratch without them. `bytes` is not 0. `None` if there is no memory.
    fn allocate(&self, bytes: usize, scalars: Option<ScalarType>) -> Option<Allocation>;
}

/// What an [`Allocator`] hands out.
#[derive(Debug)]
#[non_exhaustive]
pub struct Allocation {
    /// The first byte.
    pub start: *mut c_void,
    /// Whatever frees the memory when it is dropped.
    /// [`AnyTensor::into_owner`](crate::operator::AnyTensor::into_owner) hands it back.
    pub owner: Box<dyn Any + Send + Sync>,
}

impl Allocation {
    /// The memory at `start`, which lives until `owner` is dropped.
    pub fn new(start: *mut c_void, owner: Box<dyn Any + Send + Sync>) -> Self {
        Self { start, owner }
    }
}
