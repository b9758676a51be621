//! The real spherical harmonics as features: polynomials in `z` times powers of `x + iy`, with nothing normalised.
//!
//! A thread takes a direction, and follows the strides and the storage of the features itself. With the harmonics first
//! a warp's accesses are consecutive; with the directions first they take four floats at once where they can.

use glam::{Vec2, Vec3};

use crate::buffer::{Input, Sink};
use crate::gpu::form::{self, Form};
use crate::gpu::{memory, thread};
use crate::kernel::{Kernel, task_range};
use crate::math::{half, legendre};
use crate::matrix::{Format, Matrix};

pub const MAX_DEGREE: usize = 8;
const COLUMNS: usize = MAX_DEGREE * MAX_DEGREE;
const ROWS_PER_TASK: usize = 2048;

/// Runs `$body` for each band `$l` below `$degree` and each order `$k` up to it, both as constants.
macro_rules! for_each_harmonic {
    ($degree:expr, |$l:ident, $k:ident| $body:block) => {
        for_each_harmonic!(@ $degree, $l, $k, $body, 0 [0] 1 [0 1] 2 [0 1 2] 3 [0 1 2 3] 4 [0 1 2 3 4] 5 [0 1 2 3 4 5]
            6 [0 1 2 3 4 5 6] 7 [0 1 2 3 4 5 6 7])
    };
    (@ $degree:expr, $l:ident, $k:ident, $body:block, $($each_l:literal [$($each_k:literal)*])*) => {$(
        if $degree > $each_l {$({
            const $l: usize = $each_l;
            const $k: usize = $each_k;
            $body
        })*}
    )*};
}

/// A polynomial whose powers of `z` are `highest`, `highest - 2` and so on.
#[inline(always)]
fn evaluate(coefficients: [f32; MAX_DEGREE], highest: usize, z: f32) -> f32 {
    let mut sum = coefficients[highest];
    for term in 0..highest / 2 {
        sum = sum * (z * z) + coefficients[highest - 2 * term - 2];
    }
    if highest % 2 == 1 { sum * z } else { sum }
}

/// Of `x + iy`.
#[inline(always)]
fn powers(direction: Vec3) -> [Vec2; MAX_DEGREE] {
    let mut powers = [direction.truncate(); MAX_DEGREE];
    powers[0] = Vec2::X;
    for power in 2..MAX_DEGREE {
        powers[power] = powers[power / 2].rotate(powers[power - power / 2]);
    }
    powers
}

/// Those from `degree²` on are 0.
#[inline(always)]
fn harmonics(direction: Vec3, degree: usize) -> [f32; COLUMNS] {
    let powers = powers(direction);
    let mut values = [0.0; COLUMNS];
    for_each_harmonic!(degree, |L, K| {
        let polar = evaluate(const { legendre(L, K, K) }, L - K, direction.z);
        values[L * L + L - K] = polar * powers[K].y;
        values[L * L + L + K] = polar * powers[K].x;
    });
    values
}

/// Adjoint of [`harmonics`].
#[inline(always)]
fn harmonics_backward(direction: Vec3, degree: usize, d_values: &[f32; COLUMNS]) -> Vec3 {
    let powers = powers(direction);
    let mut gradient = Vec3::ZERO;
    for_each_harmonic!(degree, |L, K| {
        let d = Vec2::new(d_values[L * L + L + K], if K == 0 { 0.0 } else { d_values[L * L + L - K] });
        if let Some(highest) = L.checked_sub(K + 1) {
            gradient.z += evaluate(const { legendre(L, K, K + 1) }, highest, direction.z) * d.dot(powers[K]);
        }
        if let Some(lower) = K.checked_sub(1) {
            let polar = K as f32 * evaluate(const { legendre(L, K, K) }, L - K, direction.z);
            gradient.x += polar * d.dot(powers[lower]);
            gradient.y += polar * d.dot(powers[lower].perp());
        }
    });
    gradient
}

/// Bits of [`Form::paths`]: how a row is reached, if not float by float.
const BF16: u32 = 1;
const F16: u32 = 2;
const QUADS: u32 = 4;

/// `rows` by `degree²` of them. Unlike other matrices, the CPU takes these in place too.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Features {
    pub matrix: Matrix,
    pub rows: usize,
    /// From 1 to [`MAX_DEGREE`].
    pub degree: usize,
}

impl Features {
    #[inline(always)]
    fn paths(&self) -> u32 {
        match self.matrix.format {
            Format::Bf16 => BF16,
            Format::F16 => F16,
            Format::F32 if self.matrix.is_wide => QUADS,
            Format::F32 => 0,
        }
    }

    fn form(&self) -> Form {
        Form { paths: self.paths(), variant: self.degree as u32 - 1 }
    }

    #[inline(always)]
    fn address<T>(&self, row: usize, column: usize) -> *mut T {
        self.matrix.element(if size_of::<T>() == 2 { Format::F16 } else { Format::F32 }, row, column)
    }

    /// # Safety
    /// The row must be in range and this thread's, and `degree` and `has` must tell the matrix's degree and paths.
    #[inline(always)]
    unsafe fn write(&self, row: usize, degree: usize, has: impl Fn(u32) -> bool, values: &[f32; COLUMNS]) {
        // SAFETY: the caller's contract; `QUADS` is only for aligned rows of a multiple of 4 floats.
        unsafe {
            if has(QUADS) {
                for_each_quad(degree, |first| {
                    let quad = [values[first], values[first + 1], values[first + 2], values[first + 3]];
                    memory::store(self.address(row, first), quad);
                });
            } else if has(BF16) {
                for_each(degree, |column| memory::store(self.address(row, column), half::to_bf16(values[column])));
            } else if has(F16) {
                for_each(degree, |column| memory::store(self.address(row, column), half::to_f16(values[column])));
            } else {
                for_each(degree, |column| memory::store(self.address(row, column), values[column]));
            }
        }
    }

    /// # Safety
    /// The row must be in range, and `degree` and `has` must tell the matrix's degree and paths.
    #[inline(always)]
    unsafe fn read(&self, row: usize, degree: usize, has: impl Fn(u32) -> bool) -> [f32; COLUMNS] {
        let mut values = [0.0; COLUMNS];
        // SAFETY: the caller's contract; `QUADS` is only for aligned rows of a multiple of 4 floats.
        unsafe {
            let word = |column| memory::load_half_word(self.address(row, column));
            if has(QUADS) {
                for_each_quad(degree, |first| {
                    [values[first], values[first + 1], values[first + 2], values[first + 3]] =
                        memory::load_constant::<[f32; 4]>(self.address(row, first));
                });
            } else if has(BF16) {
                for_each(degree, |column| values[column] = f32::from_bits(word(column) << 16));
            } else if has(F16) {
                for_each(degree, |column| values[column] = half::from_f16(word(column)));
            } else {
                for_each(degree, |column| values[column] = memory::load_constant(self.address(row, column)));
            }
        }
        values
    }
}

/// Each column below `degree²`, in loops of fixed lengths, so that arrays stay in registers.
#[inline(always)]
fn for_each(degree: usize, mut visit: impl FnMut(usize)) {
    for band in 0..MAX_DEGREE {
        if band < degree {
            for order in 0..2 * MAX_DEGREE - 1 {
                if order <= 2 * band {
                    visit(band * band + order);
                }
            }
        }
    }
}

/// Every fourth of those.
#[inline(always)]
fn for_each_quad(degree: usize, mut visit: impl FnMut(usize)) {
    for quad in 0..COLUMNS / 4 {
        if 4 * quad < degree * degree {
            visit(4 * quad);
        }
    }
}

/// Runs `$body` with `$degree` as a constant, so that the CPU's loops hold no tests of it.
macro_rules! with_constant {
    ($degree:expr, |$constant:ident| $body:expr) => {
        with_constant!(@ $degree, $constant, $body, 1 2 3 4 5 6 7 8)
    };
    (@ $degree:expr, $constant:ident, $body:expr, $($each:literal)*) => {
        match $degree {
            $($each => {
                const $constant: usize = $each;
                $body
            })*
            _ => {}
        }
    };
}

/// `directions` has an element for each row of `features`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Harmonics {
    pub directions: Input<f32>,
    pub features: Features,
}

impl Harmonics {
    /// # Safety
    /// As for [`Matrix::write`].
    #[inline(always)]
    unsafe fn encode(&self, row: usize, degree: usize, has: impl Fn(u32) -> bool) {
        // SAFETY: the caller's contract.
        unsafe {
            self.features.write(row, degree, has, &harmonics(self.directions.read_array(3 * row).into(), degree));
        }
    }
}

impl Kernel for Harmonics {
    const VARIANTS: u32 = MAX_DEGREE as u32;

    fn form(&self) -> Form {
        self.features.form()
    }

    fn blocks(&self) -> usize {
        self.features.rows.div_ceil(Self::THREADS as usize)
    }

    #[inline(always)]
    unsafe fn gpu(&self) {
        let row = thread::global_idx(Self::THREADS as usize);
        if row < self.features.rows {
            // SAFETY: the row is this thread's, and the form is that of the features.
            unsafe { self.encode(row, form::variant() as usize + 1, form::has_path) }
        }
    }

    fn tasks(&self) -> usize {
        self.features.rows.div_ceil(ROWS_PER_TASK)
    }

    #[inline(always)]
    unsafe fn cpu(&self, task: usize) {
        let paths = self.features.paths();
        with_constant!(self.features.degree, |DEGREE| {
            for row in task_range(task, ROWS_PER_TASK, self.features.rows) {
                // SAFETY: the row is this task's.
                unsafe { self.encode(row, DEGREE, |path| paths == path) }
            }
        })
    }
}

/// `upstream` is only read. The other two have an element for each of its rows.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct HarmonicsBackward {
    pub directions: Input<f32>,
    pub upstream: Features,
    pub d_directions: Sink,
}

impl HarmonicsBackward {
    /// # Safety
    /// As for [`Matrix::read`].
    #[inline(always)]
    unsafe fn gradient(&self, row: usize, degree: usize, has: impl Fn(u32) -> bool) -> [f32; 3] {
        // SAFETY: the caller's contract.
        unsafe {
            let direction = self.directions.read_array(3 * row).into();
            harmonics_backward(direction, degree, &self.upstream.read(row, degree, has)).into()
        }
    }
}

impl Kernel for HarmonicsBackward {
    const VARIANTS: u32 = MAX_DEGREE as u32;

    fn form(&self) -> Form {
        self.upstream.form()
    }

    fn blocks(&self) -> usize {
        self.upstream.rows.div_ceil(Self::THREADS as usize)
    }

    #[inline(always)]
    unsafe fn gpu(&self) {
        let row = thread::global_idx(Self::THREADS as usize);
        let rows = self.upstream.rows;
        // SAFETY: loads are clamped to the rows, of which there is one at least, and the whole warp stores its own.
        unsafe {
            let gradient = self.gradient(row.min(rows - 1), form::variant() as usize + 1, form::has_path);
            self.d_directions.put_warp_triples(row, rows, gradient);
        }
    }

    fn tasks(&self) -> usize {
        self.upstream.rows.div_ceil(ROWS_PER_TASK)
    }

    #[inline(always)]
    unsafe fn cpu(&self, task: usize) {
        let paths = self.upstream.paths();
        with_constant!(self.upstream.degree, |DEGREE| {
            for row in task_range(task, ROWS_PER_TASK, self.upstream.rows) {
                // SAFETY: the row is this task's.
                unsafe { self.d_directions.put(3 * row, self.gradient(row, DEGREE, |path| paths == path)) }
            }
        })
    }
}
