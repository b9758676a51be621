//! Dense buffers as kernels see them. Indices count scalars; debug builds check them on the host.

use crate::gpu::{atomic, memory, warp};
use crate::math::resize;

/// Memory that nothing writes while the kernel runs. It starts on a 16-byte boundary on the GPU.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Input<T> {
    start: *const T,
    len: usize,
}

/// Memory that the kernel may write. It starts on a 16-byte boundary on the GPU.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Output<T> {
    start: *mut T,
    len: usize,
}

// SAFETY: these are bare addresses; every access is unsafe and rules out races.
unsafe impl<T> Sync for Input<T> {}
// SAFETY: as for `Input`.
unsafe impl<T> Sync for Output<T> {}

impl<T: Copy> Input<T> {
    /// An optional input that was not given.
    pub const ABSENT: Self = Self { start: core::ptr::null(), len: 0 };

    #[inline(always)]
    pub fn is_present(self) -> bool {
        !self.start.is_null()
    }

    /// An empty buffer counts as not given.
    pub fn or_absent(self) -> Self {
        if self.len == 0 { Self::ABSENT } else { self }
    }

    /// The address of `count` scalars from `index` on.
    #[inline(always)]
    pub fn address(self, index: usize, count: usize) -> *const T {
        Output::new(self.start.cast_mut(), self.len).address(index, count)
    }

    /// # Safety
    /// `index` must be in bounds.
    #[inline(always)]
    pub unsafe fn read(self, index: usize) -> T {
        // SAFETY: the caller's contract.
        unsafe { memory::load_constant(self.address(index, 1)) }
    }

    /// `N` scalars from `index` on, one access each.
    ///
    /// # Safety
    /// All must be in bounds.
    #[inline(always)]
    pub unsafe fn read_array<const N: usize>(self, index: usize) -> [T; N] {
        // SAFETY: the caller's contract.
        unsafe {
            let mut values = [self.read(index); N];
            for offset in 1..N {
                values[offset] = self.read(index + offset);
            }
            values
        }
    }

    /// `N` scalars, 16 bytes at most, in one access.
    ///
    /// # Safety
    /// All must be in bounds, and `index` a multiple of `N`.
    #[inline(always)]
    pub unsafe fn read_wide<const N: usize>(self, index: usize) -> [T; N] {
        // SAFETY: the caller's contract.
        unsafe { memory::load_constant(self.address(index, N).cast()) }
    }

    /// `N` scalars, in one access if there are 2 or 4.
    ///
    /// # Safety
    /// All must be in bounds, and on the GPU `index` a multiple of `N` if that is 2 or 4.
    #[inline(always)]
    pub unsafe fn read_chunk<const N: usize>(self, index: usize) -> [T; N]
    where
        T: Default,
    {
        // SAFETY: the caller's contract.
        unsafe {
            match N {
                2 => resize(self.read_wide::<2>(index)),
                4 => resize(self.read_wide::<4>(index)),
                _ => self.read_array(index),
            }
        }
    }

    /// A chunk that is not needed again, and so should not push a table out of the cache.
    ///
    /// # Safety
    /// As for [`Input::read_chunk`].
    #[inline(always)]
    pub unsafe fn read_once<const N: usize>(self, index: usize) -> [T; N]
    where
        T: Default,
    {
        let start = self.address(index, N);
        // SAFETY: the caller's contract.
        unsafe {
            match N {
                2 => resize(memory::load_once::<[T; 2]>(start.cast())),
                4 => resize(memory::load_once::<[T; 4]>(start.cast())),
                _ => core::array::from_fn(|offset| memory::load_once(start.add(offset))),
            }
        }
    }

    /// Like [`Input::read_wide`], `steps * step_bytes` bytes past `index`. That takes one instruction, which the compiler
    /// does not split into terms that it then keeps in registers.
    ///
    /// # Safety
    /// As for [`Input::read_wide`], at that place.
    #[inline(always)]
    pub unsafe fn read_stepped<const N: usize>(self, index: usize, steps: u32, step_bytes: u32) -> [T; N] {
        self.address(index + steps as usize * step_bytes as usize / size_of::<T>(), N);
        // SAFETY: the caller's contract.
        unsafe {
            memory::load_constant(memory::offset(self.address(index, 0).cast_mut().cast(), steps, step_bytes).cast())
        }
    }

    /// A range as a slice, for CPU schedules.
    ///
    /// # Safety
    /// It must be in bounds, and the slice dropped before the task ends.
    #[inline(always)]
    pub unsafe fn slice<'a>(self, range: core::ops::Range<usize>) -> &'a [T] {
        // SAFETY: the caller's contract.
        unsafe { core::slice::from_raw_parts(self.address(range.start, range.len()), range.len()) }
    }
}

impl<T: Copy> Output<T> {
    /// An optional output that was not asked for.
    pub const ABSENT: Self = Self { start: core::ptr::null_mut(), len: 0 };

    #[inline(always)]
    pub fn new(start: *mut T, len: usize) -> Self {
        Self { start, len }
    }

    #[inline(always)]
    pub fn is_present(self) -> bool {
        !self.start.is_null()
    }

    /// An empty buffer counts as not asked for.
    pub fn or_absent(self) -> Self {
        if self.len == 0 { Self::ABSENT } else { self }
    }

    /// The number of scalars.
    #[inline(always)]
    pub fn count(self) -> usize {
        self.len
    }

    /// The same memory, for a later kernel to read.
    #[inline(always)]
    pub fn as_input(self) -> Input<T> {
        Input { start: self.start, len: self.len }
    }

    /// `count` scalars from `index` on. The GPU needs them to start on a 16-byte boundary for wide accesses.
    #[inline(always)]
    pub fn part(self, index: usize, count: usize) -> Self {
        Self::new(self.address(index, count), count)
    }

    /// The same words as another type.
    #[inline(always)]
    pub fn cast<U>(self) -> Output<U> {
        const { assert!(size_of::<T>() == size_of::<U>()) };
        Output { start: self.start.cast(), len: self.len }
    }

    /// The address of `count` scalars from `index` on, for atomics.
    #[inline(always)]
    pub fn address(self, index: usize, count: usize) -> *mut T {
        debug_assert!(index <= self.len && count <= self.len - index, "{count} at {index} of {}", self.len);
        self.start.wrapping_add(index)
    }

    /// # Safety
    /// `index` must be in bounds, and no other thread may write it.
    #[inline(always)]
    pub unsafe fn read(self, index: usize) -> T {
        // SAFETY: the caller's contract.
        unsafe { memory::load(self.address(index, 1)) }
    }

    /// # Safety
    /// As for [`Output::read`], for all `N`, and `index` must be a multiple of `N`.
    #[inline(always)]
    pub unsafe fn read_wide<const N: usize>(self, index: usize) -> [T; N] {
        // SAFETY: the caller's contract.
        unsafe { memory::load(self.address(index, N).cast()) }
    }

    /// # Safety
    /// `index` must be in bounds, and no other thread may touch it.
    #[inline(always)]
    pub unsafe fn write(self, index: usize, value: T) {
        // SAFETY: the caller's contract.
        unsafe { memory::store(self.address(index, 1), value) }
    }

    /// # Safety
    /// As for [`Output::write`], for all `N`.
    #[inline(always)]
    pub unsafe fn write_array<const N: usize>(self, index: usize, values: [T; N]) {
        for offset in 0..N {
            // SAFETY: the caller's contract.
            unsafe { self.write(index + offset, values[offset]) }
        }
    }

    /// # Safety
    /// As for [`Output::write`], for all `N`, and `index` must be a multiple of `N`.
    #[inline(always)]
    pub unsafe fn write_wide<const N: usize>(self, index: usize, values: [T; N]) {
        // SAFETY: the caller's contract.
        unsafe { memory::store(self.address(index, N).cast(), values) }
    }

    /// A range as a slice, for CPU schedules.
    ///
    /// # Safety
    /// It must be in bounds and belong to this task alone, and the slice be dropped before the task ends.
    #[inline(always)]
    pub unsafe fn slice<'a>(self, range: core::ops::Range<usize>) -> &'a mut [T] {
        // SAFETY: the caller's contract.
        unsafe { core::slice::from_raw_parts_mut(self.address(range.start, range.len()), range.len()) }
    }
}

/// What to do with a result.
#[repr(u32)]
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Write {
    Skip,
    Set,
    Add,
}

/// A gradient of which each element has exactly one writer, which must put it even if it is 0.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Sink {
    pub target: Output<f32>,
    pub write: Write,
}

impl Sink {
    pub const SKIP: Self = Self { target: Output::ABSENT, write: Write::Skip };

    /// Overwrites `target`, unless that is absent.
    #[inline(always)]
    pub fn set(target: Output<f32>) -> Self {
        Self { target, write: if target.is_present() { Write::Set } else { Write::Skip } }
    }

    #[inline(always)]
    pub fn is_wanted(self) -> bool {
        self.write != Write::Skip
    }

    /// Sets, adds or drops `N` scalars from `index` on.
    ///
    /// # Safety
    /// If wanted, as for [`Output::write_array`].
    #[inline(always)]
    pub unsafe fn put<const N: usize>(self, index: usize, values: [f32; N]) {
        // SAFETY: the caller's contract.
        unsafe {
            match self.write {
                Write::Skip => {}
                Write::Set => self.target.write_array(index, values),
                Write::Add => {
                    for offset in 0..N {
                        add_exclusive(self.target.address(index + offset, 1), [values[offset]]);
                    }
                }
            }
        }
    }

    /// Puts triple number `item`, if that is below `end`, with stores that fill whole sectors.
    ///
    /// # Safety
    /// A whole warp must call it with consecutive items. If wanted, those below `end` must be this warp's to write.
    #[inline(always)]
    pub unsafe fn put_warp_triples(self, item: usize, end: usize, triple: [f32; 3]) {
        let lane = warp::lane_id() as usize;
        let words = warp::transpose3(triple);
        for turn in 0..3 {
            let index = (item - lane) * 3 + lane + turn * warp::SIZE as usize;
            if index < end * 3 {
                // SAFETY: the caller's contract.
                unsafe { self.put(index, [words[turn]]) }
            }
        }
    }

    /// Like [`Sink::put`], in one access of 2 or 4 scalars.
    ///
    /// # Safety
    /// If wanted, as for [`Output::write_wide`].
    #[inline(always)]
    pub unsafe fn put_wide<const N: usize>(self, index: usize, values: [f32; N]) {
        // SAFETY: the caller's contract.
        unsafe {
            match self.write {
                Write::Skip => {}
                Write::Set => self.target.write_wide(index, values),
                Write::Add => add_exclusive(self.target.address(index, N), values),
            }
        }
    }
}

/// Adds to floats that have no other writer. The GPU uses an atomic all the same, since it need not wait for one.
///
/// # Safety
/// The floats must be writable, aligned to their joint size, and touched by no other thread.
#[inline(always)]
pub unsafe fn add_exclusive<const N: usize>(address: *mut f32, values: [f32; N]) {
    // SAFETY: the caller's contract.
    unsafe {
        if cfg!(target_os = "cuda") {
            atomic::add_f32(address, values);
        } else {
            let mut sums: [f32; N] = memory::load(address.cast());
            for lane in 0..N {
                sums[lane] += values[lane];
            }
            memory::store(address.cast(), sums);
        }
    }
}
