//! Rows of floats that a GPU kernel reads or writes in place, whatever their strides and storage.

use crate::buffer::Output;
use crate::gpu::{form, memory};
use crate::math::half;

#[repr(u32)]
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    F32 = 0,
    F16 = 1,
    Bf16 = 3,
}

/// Where a kernel's [`Form::paths`](form::Form::paths) describes a matrix. The bits from 9 on are free.
#[derive(Clone, Copy)]
pub enum Slot {
    Read = 0,
    Written = 3,
    Table = 6,
}

/// How a matrix is moved. Methods take it apart from the matrix, so that it can be a constant.
#[derive(Clone, Copy)]
pub struct Access {
    pub format: Format,
    is_wide: bool,
}

impl Access {
    /// What the launch's form says.
    #[inline(always)]
    pub fn of(slot: Slot) -> Self {
        let format = match (form::has_path(1 << slot as u32), form::has_path(2 << slot as u32)) {
            (false, _) => Format::F32,
            (true, false) => Format::F16,
            (true, true) => Format::Bf16,
        };
        Self { format, is_wide: !form::has_path(4 << slot as u32) }
    }
}

impl Format {
    #[inline(always)]
    pub fn bytes(self) -> usize {
        if self == Self::F32 { 4 } else { 2 }
    }

    #[inline(always)]
    fn widen(self, word: u32) -> [f32; 2] {
        if self == Self::F16 { half::unpack_f16(word) } else { [word << 16, word & 0xffff_0000].map(f32::from_bits) }
    }

    #[inline(always)]
    fn narrow(self, value: f32) -> u16 {
        if self == Self::F16 { half::to_f16(value) } else { half::to_bf16(value) }
    }
}

/// It has at least one column.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Matrix {
    /// From the first scalar to the last. The gaps are not the kernel's.
    bytes: Output<u8>,
    /// From row to row and from column to column, in scalars.
    steps: [usize; 2],
    pub columns: u32,
    pub format: Format,
    /// Whether each four columns from a multiple of 4 can be moved in one access.
    pub(crate) is_wide: bool,
}

impl Matrix {
    pub const ABSENT: Self =
        Self { bytes: Output::ABSENT, steps: [0; 2], columns: 1, format: Format::F32, is_wide: false };

    pub fn new(start: *mut u8, [rows, columns]: [usize; 2], steps: [usize; 2], format: Format) -> Self {
        let len = if rows == 0 { 0 } else { (rows - 1) * steps[0] + (columns - 1) * steps[1] + 1 };
        let is_aligned = start.addr().is_multiple_of(4 * format.bytes()) && steps[0].is_multiple_of(4);
        let is_wide = is_aligned && steps[1] == 1 && columns.is_multiple_of(4);
        Self { bytes: Output::new(start, len * format.bytes()), steps, columns: columns as u32, format, is_wide }
    }

    pub fn dense(start: *const f32, shape: [usize; 2]) -> Self {
        Self::new(start.cast_mut().cast(), shape, [shape[1], 1], Format::F32)
    }

    pub fn paths(&self, slot: Slot) -> u32 {
        (self.format as u32 | u32::from(!self.is_wide) << 2) << slot as u32
    }

    /// For a matrix that has no slot, and whose format the kernel fixes.
    #[inline(always)]
    pub fn access(&self, format: Format) -> Access {
        Access { format, is_wide: self.is_wide }
    }

    #[inline(always)]
    pub fn is_present(&self) -> bool {
        self.bytes.is_present()
    }

    #[inline(always)]
    fn address<T>(&self, format: Format, index: usize) -> *mut T {
        self.bytes.address(index * format.bytes(), size_of::<T>()).cast()
    }

    /// `format` must have scalars of the matrix's size.
    #[inline(always)]
    pub(crate) fn element<T>(&self, format: Format, row: usize, column: usize) -> *mut T {
        self.address(format, row * self.steps[0] + column * self.steps[1])
    }

    /// `count` scalars (1, 2 or 4) from scalar `index` on, in one access, and zeros after them.
    ///
    /// # Safety
    /// They must be in bounds, and aligned to their joint size.
    #[inline(always)]
    pub unsafe fn read_run(&self, format: Format, index: usize, count: u32) -> [f32; 4] {
        // SAFETY: the caller's contract.
        unsafe {
            match (format == Format::F32, count) {
                (true, 1) => [memory::load_constant(self.address(format, index)), 0.0, 0.0, 0.0],
                (true, 2) => {
                    let [a, b]: [f32; 2] = memory::load_constant(self.address(format, index));
                    [a, b, 0.0, 0.0]
                }
                (true, _) => memory::load_constant(self.address(format, index)),
                (false, 1) => [format.widen(memory::load_half_word(self.address(format, index)))[0], 0.0, 0.0, 0.0],
                (false, 2) => {
                    let [a, b] = format.widen(memory::load_constant(self.address(format, index)));
                    [a, b, 0.0, 0.0]
                }
                (false, _) => {
                    let [low, high]: [u32; 2] = memory::load_constant(self.address(format, index));
                    let ([a, b], [c, d]) = (format.widen(low), format.widen(high));
                    [a, b, c, d]
                }
            }
        }
    }

    /// `count` columns (1, 2 or 4) of each of `rows`, from `column` on. Those past the last are `padding`.
    ///
    /// # Safety
    /// The rows must exist, and `column` be a multiple of `count`.
    #[inline(always)]
    pub unsafe fn read<const R: usize>(
        &self,
        Access { format, is_wide }: Access,
        rows: [u32; R],
        [column, count]: [u32; 2],
        padding: f32,
    ) -> [[f32; 4]; R] {
        let mut values = [[0.0; 4]; R];
        // SAFETY: the columns are clamped, and a wide matrix has aligned runs.
        unsafe {
            if is_wide {
                let first = column.min(self.columns - count) as usize;
                for row in 0..R {
                    values[row] = self.read_run(format, rows[row] as usize * self.steps[0] + first, count);
                }
            } else {
                for offset in 0..4 {
                    let first = (column + offset as u32).min(self.columns - 1) as usize * self.steps[1];
                    for row in 0..R {
                        if (offset as u32) < count {
                            values[row][offset] =
                                self.read_run(format, rows[row] as usize * self.steps[0] + first, 1)[0];
                        }
                    }
                }
            }
        }
        for row in 0..R {
            for offset in 0..4 {
                values[row][offset] =
                    if column + (offset as u32) < self.columns { values[row][offset] } else { padding };
            }
        }
        values
    }

    /// Whether [`Matrix::read_halves`] can read every block of 16 columns.
    pub fn has_whole_blocks(&self) -> bool {
        self.is_wide && self.columns.is_multiple_of(16) && self.steps[0] < 1 << 30
    }

    /// Four columns as f16.
    ///
    /// # Safety
    /// The matrix must have whole blocks and these elements, and `column` be a multiple of 4.
    #[inline(always)]
    pub unsafe fn read_halves(&self, format: Format, row: u32, column: u32) -> [u32; 2] {
        let start = memory::offset(self.address(format, column as usize), row, (self.steps[0] * format.bytes()) as u32);
        // SAFETY: the caller's contract.
        let [a, b, c, d] = unsafe {
            match format {
                Format::F16 => return memory::load_constant(start.cast()),
                Format::F32 => memory::load_constant(start.cast()),
                Format::Bf16 => {
                    let [[a, b], [c, d]] =
                        memory::load_constant::<[u32; 2]>(start.cast()).map(|word| format.widen(word));
                    [a, b, c, d]
                }
            }
        };
        [half::pack_f16(a, b), half::pack_f16(c, d)]
    }

    /// Asks the L2 cache for the start of a row, if it exists and its columns lie together.
    #[inline(always)]
    pub fn prefetch(&self, Access { format, is_wide }: Access, row: u32) {
        let (start, len) = (row as usize * self.steps[0] * format.bytes(), self.columns as usize * format.bytes());
        for offset in [0, 64] {
            if is_wide && offset < len && start + offset < self.bytes.count() {
                memory::prefetch(self.bytes.address(start + offset, 1));
            }
        }
    }

    /// Writes those of the four columns from `column` on that exist.
    ///
    /// # Safety
    /// The row must exist, `column` be a multiple of 4, and the elements this thread's.
    #[inline(always)]
    pub unsafe fn write(&self, Access { format, is_wide }: Access, row: u32, column: u32, values: [f32; 4]) {
        let index = |offset: usize| row as usize * self.steps[0] + (column as usize + offset) * self.steps[1];
        // SAFETY: the caller's contract, and a wide matrix has aligned runs.
        unsafe {
            if !is_wide {
                for offset in 0..4 {
                    if column + (offset as u32) >= self.columns {
                    } else if format == Format::F32 {
                        memory::store(self.address(format, index(offset)), values[offset]);
                    } else {
                        memory::store(self.address(format, index(offset)), format.narrow(values[offset]));
                    }
                }
            } else if column >= self.columns {
            } else if format == Format::F32 {
                memory::store(self.address(format, index(0)), values);
            } else {
                let pair = |low, high| match format {
                    Format::Bf16 => half::pack_bf16(low, high),
                    _ => u32::from(half::to_f16(low)) | u32::from(half::to_f16(high)) << 16,
                };
                let words = [pair(values[0], values[1]), pair(values[2], values[3])];
                memory::store(self.address(format, index(0)), words);
            }
        }
    }

    /// All of a dense matrix of f32, for CPU schedules.
    #[inline(always)]
    pub fn floats(&self) -> Output<f32> {
        Output::new(self.bytes.address(0, 0).cast(), self.bytes.count() / 4)
    }
}
