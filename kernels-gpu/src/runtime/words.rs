//! A few words written from a kernel's parameters: an upload could wait, and cannot be captured in a graph.

use crate::buffer::Output;
use crate::kernel::ItemKernel;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct WriteWords {
    pub words: [u32; Self::MOST],
    /// At most [`WriteWords::MOST`] long.
    pub target: Output<u32>,
}

impl WriteWords {
    pub const MOST: usize = 32;
}

impl ItemKernel for WriteWords {
    fn items(&self) -> usize {
        1
    }

    #[inline(always)]
    unsafe fn item(&self, _: usize) {
        for place in 0..Self::MOST {
            if place < self.target.count() {
                // SAFETY: the place is in range, and there is one item.
                unsafe { self.target.write(place, self.words[place]) }
            }
        }
    }
}
