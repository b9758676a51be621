//! Addressing tensors that hold a list for each pixel, in whatever order their axes lie.

use crate::buffer::{Input, Sink};
use crate::gpu::{memory, warp};
use crate::math::Divisor;

/// `a * b + c`, hidden from the compiler, which would keep the parts of every slot's address in registers across loops.
#[inline(always)]
pub(super) fn multiply_add(a: u32, b: u32, c: usize) -> usize {
    memory::offset(core::ptr::without_provenance_mut(c), a, b).addr()
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Pixels {
    /// Of all images together.
    pub count: usize,
    pub height: Divisor,
    pub width: Divisor,
}

impl Pixels {
    pub fn new(images: usize, height: usize, width: usize) -> Self {
        Self { count: images * height * width, height: Divisor::new(height), width: Divisor::new(width) }
    }

    /// The image, the row and the column.
    #[inline(always)]
    pub(super) fn locate(&self, pixel: usize) -> [usize; 3] {
        let (line, column) = self.width.div_rem(pixel);
        let (image, row) = self.height.div_rem(line);
        [image, row, column]
    }
}

/// The strides of a tensor `[N, len, H, W]`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Planes {
    pixel_strides: [usize; 3],
    stride: u32,
    pub len: u32,
    /// Every list is made of aligned groups of four adjacent scalars.
    pub in_quads: bool,
}

impl Planes {
    /// The most entries in a list, and the greatest stride between them.
    pub const MAX_LEN: usize = 1 << 29;
    pub const MAX_STRIDE: usize = u32::MAX as usize;

    pub fn new(start: *const u8, shape: [usize; 4], strides: [usize; 4]) -> Self {
        let pixel_strides = [0, 2, 3].map(|axis| if shape[axis] > 1 { strides[axis] } else { 0 });
        let aligned = start.addr().is_multiple_of(16) && pixel_strides.iter().all(|stride| stride.is_multiple_of(4));
        let (stride, len) = (strides[1] as u32, shape[1] as u32);
        Self { pixel_strides, stride, len, in_quads: aligned && stride == 1 && len.is_multiple_of(4) }
    }

    /// Of a dense, aligned `[N, height, width, len]`.
    pub fn slots_last(height: usize, width: usize, len: usize) -> Self {
        Self {
            pixel_strides: [height * width * len, width * len, len],
            stride: 1,
            len: len as u32,
            in_quads: len.is_multiple_of(4),
        }
    }

    /// Where a pixel's list starts.
    #[inline(always)]
    pub(super) fn list(&self, [image, row, column]: [usize; 3]) -> usize {
        image * self.pixel_strides[0] + row * self.pixel_strides[1] + column * self.pixel_strides[2]
    }

    #[inline(always)]
    pub(super) fn place(&self, list: usize, entry: u32) -> usize {
        multiply_add(self.stride, entry, list)
    }

    /// How many of the `N` entries from `first` on exist.
    #[inline(always)]
    pub(super) fn present<const N: usize>(&self, first: u32) -> u32 {
        (self.len - first).min(N as u32)
    }

    /// `N` entries of a list from `first` on. Those past its end repeat earlier ones.
    ///
    /// # Safety
    /// `list` must come from a pixel in range, `first` be below `len`, and both it and `N` be multiples of 4.
    #[inline(always)]
    pub(super) unsafe fn read<T: Copy + Default, const N: usize>(
        &self,
        input: Input<T>,
        list: usize,
        first: u32,
    ) -> [T; N] {
        let mut values = [T::default(); N];
        let present = self.present::<N>(first);
        let start = self.place(list, first);
        // SAFETY: every entry is clamped to the list.
        unsafe {
            if self.in_quads {
                for quad in 0..N / 4 {
                    let loaded: [T; 4] = input.read_stepped(start, (quad as u32).min(present / 4 - 1), 16);
                    for lane in 0..4 {
                        values[4 * quad + lane] = loaded[lane];
                    }
                }
            } else {
                for entry in 0..N {
                    [values[entry]] = input.read_stepped(start, self.stride, 4 * (entry as u32).min(present - 1));
                }
            }
        }
        values
    }

    /// The four entries from `first` on, with zeros past the end of the list.
    ///
    /// # Safety
    /// As for [`Planes::read`].
    #[inline(always)]
    pub(super) unsafe fn read_padded(&self, input: Input<f32>, list: usize, first: u32) -> [f32; 4] {
        // SAFETY: the caller's contract.
        let mut values: [f32; 4] = unsafe { self.read(input, list, first) };
        for lane in 1..4 {
            values[lane] = if (lane as u32) < self.present::<4>(first) { values[lane] } else { 0.0 };
        }
        values
    }

    /// Puts those of `N` entries from `first` on that exist.
    ///
    /// # Safety
    /// As for [`Planes::read`], and the entries must be this thread's to write.
    #[inline(always)]
    pub(super) unsafe fn put<const N: usize>(&self, sink: Sink, list: usize, first: u32, values: [f32; N]) {
        let start = self.place(list, first);
        let present = self.present::<N>(first);
        // SAFETY: only entries within the list are written.
        unsafe {
            if self.in_quads {
                for quad in 0..N / 4 {
                    if 4 * (quad as u32) < present {
                        sink.put_wide(start + 4 * quad, values.as_chunks::<4>().0[quad]);
                    }
                }
            } else {
                for entry in 0..N {
                    if (entry as u32) < present {
                        sink.put(self.place(start, entry as u32), [values[entry]]);
                    }
                }
            }
        }
    }
}

/// Channels are handled four at a time. On the GPU a team of up to four neighbouring threads shares a pixel's quads,
/// so that a warp fills whole sectors both along the channels and along the row.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Teams {
    pub quads: u32,
    /// The logarithm of a team's size.
    shift: u32,
}

impl Teams {
    pub fn new(channels: usize, on_gpu: bool) -> Self {
        let quads = channels.div_ceil(4) as u32;
        Self { quads, shift: if on_gpu { quads.clamp(1, 4).ilog2() } else { 0 } }
    }

    pub(super) fn threads(&self, teams: usize) -> usize {
        teams << self.shift
    }

    #[inline(always)]
    pub(super) fn team(&self, thread: usize) -> usize {
        thread >> self.shift
    }

    /// The thread's place in its team, which is also its first quad.
    #[inline(always)]
    pub(super) fn member(&self, thread: usize) -> u32 {
        thread as u32 & (self.size() - 1)
    }

    #[inline(always)]
    pub(super) fn size(&self) -> u32 {
        1 << self.shift
    }

    /// Sums each value over the team. The whole warp must call it together.
    #[inline(always)]
    pub(super) fn sum<const N: usize>(&self, values: &mut [f32; N]) {
        for level in 0..2 {
            if level < self.shift {
                for value in values.iter_mut() {
                    *value += warp::shuffle_xor(*value, 1 << level);
                }
            }
        }
    }
}
