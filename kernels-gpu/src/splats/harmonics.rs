//! Sums of spherical harmonics, and the gradients of their directions and coefficients.

use glam::Vec3;

use super::basis::{Direction, MAX_DEGREE, TERMS};
use super::target::Target;
use crate::buffer::{Input, Output, Sink, Write};
use crate::gpu::form::{self, Form};
use crate::gpu::shared::Shared;
use crate::gpu::{thread, warp};
use crate::kernel::{Kernel, task_range};
use crate::math::{Divisor, high_product};

/// `[N, terms, channels]`, of which `degree` uses the first terms.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Coefficients {
    pub values: Input<f32>,
    pub terms: usize,
    pub channels: usize,
    pub degree: u32,
}

#[inline(always)]
fn used_terms(degree: u32) -> usize {
    ((degree + 1) * (degree + 1)) as usize
}

/// What the GPU compiles a kernel for.
#[derive(Clone, Copy, Default)]
pub struct Reading {
    degree: u32,
    /// Colours whose rows keep their alignment, as everyone's do, are read 16 bytes at a time.
    pub is_wide: bool,
}

impl Reading {
    /// Its one bit of a form's paths.
    pub const WIDE: u32 = 1;

    pub fn form(self) -> Form {
        Form { paths: if self.is_wide { Self::WIDE } else { 0 }, variant: self.degree }
    }

    #[inline(always)]
    pub fn of_form() -> Self {
        Self { degree: form::variant(), is_wide: form::has_path(Self::WIDE) }
    }
}

impl Coefficients {
    #[inline(always)]
    pub fn reading(&self) -> Reading {
        let is_wide = (self.channels == 3) & self.terms.is_multiple_of(4) & (self.degree < MAX_DEGREE);
        Reading { degree: self.degree, is_wide }
    }

    /// # Safety
    /// `row` must be in range, and the coefficients wide.
    #[inline(always)]
    unsafe fn for_each_color(&self, row: usize, degree: u32, mut visit: impl FnMut(usize, Vec3)) {
        let mut words = [[0.0; 4]; 12];
        for quad in 0..12 {
            if 4 * quad < 3 * used_terms(degree) {
                // SAFETY: the quad starts within the row, whose length is a multiple of 4.
                words[quad] = unsafe { self.values.read_wide(row * 3 * self.terms + 4 * quad) };
            }
        }
        let word = |index: usize| words[index / 4][index % 4];
        for term in 0..16 {
            if term < used_terms(degree) {
                visit(term, Vec3::new(word(3 * term), word(3 * term + 1), word(3 * term + 2)));
            }
        }
    }

    /// # Safety
    /// `row` and `channel` must be in range.
    #[inline(always)]
    unsafe fn for_each_term(&self, row: usize, channel: usize, degree: u32, mut visit: impl FnMut(usize, f32)) {
        for term in 0..TERMS {
            if term < used_terms(degree) {
                // SAFETY: a row has the terms that its degree uses.
                visit(term, unsafe { self.values.read((row * self.terms + term) * self.channels + channel) });
            }
        }
    }

    /// Hands each channel's sum to `take`.
    ///
    /// # Safety
    /// `row` must be in range, and `reading` that of the coefficients.
    #[inline(always)]
    pub unsafe fn evaluate(&self, row: usize, direction: Vec3, reading: Reading, mut take: impl FnMut(usize, f32)) {
        let Reading { degree, is_wide } = reading;
        let harmonics = Direction::new(direction).harmonics(degree);
        // SAFETY: the caller's contract.
        unsafe {
            if is_wide {
                let mut sum = Vec3::ZERO;
                self.for_each_color(row, degree, |term, color| sum += color * harmonics[term]);
                (0..3).for_each(|channel| take(channel, sum[channel]));
                return;
            }
            for channel in 0..self.channels {
                let mut sum = 0.0;
                self.for_each_term(row, channel, degree, |term, value| sum += value * harmonics[term]);
                take(channel, sum);
            }
        }
    }

    /// The gradient of `direction`, given that of each channel.
    ///
    /// # Safety
    /// As for [`Coefficients::evaluate`].
    #[inline(always)]
    pub unsafe fn direction_gradient(
        &self,
        row: usize,
        direction: Vec3,
        Reading { degree, is_wide }: Reading,
        mut d_channel: impl FnMut(usize) -> f32,
    ) -> Vec3 {
        let mut d_harmonics = [0.0; TERMS];
        // SAFETY: the caller's contract.
        unsafe {
            if is_wide {
                let d_color = Vec3::new(d_channel(0), d_channel(1), d_channel(2));
                self.for_each_color(row, degree, |term, color| d_harmonics[term] = color.dot(d_color));
            } else {
                for channel in 0..self.channels {
                    let d = d_channel(channel);
                    self.for_each_term(row, channel, degree, |term, value| d_harmonics[term] += value * d);
                }
            }
        }
        Direction::new(direction).harmonics_backward(degree, &d_harmonics)
    }
}

/// Makes a kernel of `row(index, reading)`, which the GPU compiles for the reading of its `coefficients`.
macro_rules! kernel_by_degree {
    ($kernel:ty, |$this:ident| $rows:expr, $resident:expr) => {
        impl $crate::kernel::Kernel for $kernel {
            const THREADS: u32 = 128;
            const RESIDENT_BLOCKS: u32 = $resident;
            const VARIANTS: u32 = $crate::splats::MAX_DEGREE + 1;

            fn form(&self) -> $crate::gpu::form::Form {
                self.coefficients.reading().form()
            }

            fn blocks(&self) -> usize {
                let $this = self;
                $rows.div_ceil(Self::THREADS as usize)
            }

            #[inline(always)]
            unsafe fn gpu(&self) {
                let $this = self;
                let row = $crate::gpu::thread::global_idx(Self::THREADS as usize);
                if row < $rows {
                    // SAFETY: the row is in range and this thread's.
                    unsafe { self.row(row, $crate::splats::harmonics::Reading::of_form()) }
                }
            }

            fn tasks(&self) -> usize {
                self.blocks().div_ceil(2)
            }

            #[inline(always)]
            unsafe fn cpu(&self, task: usize) {
                let $this = self;
                for row in $crate::kernel::task_range(task, 2 * Self::THREADS as usize, $rows) {
                    // SAFETY: the row is in range and this task's.
                    unsafe { self.row(row, self.coefficients.reading()) }
                }
            }
        }
    };
}
pub(super) use kernel_by_degree;

/// So few resident blocks leave registers to spare. A row's loads then go out together, and share their sectors.
const ROOMY: u32 = 4;

/// A direction for each of `count` rows in each of `views`, at the start of each `stride` floats.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Directions {
    pub vectors: Input<f32>,
    pub stride: usize,
    /// May be absent.
    pub mask: Input<u8>,
    pub count: usize,
    pub views: usize,
}

impl Directions {
    /// # Safety
    /// `pair` must be in range.
    #[inline(always)]
    unsafe fn get(&self, pair: usize) -> Option<Vec3> {
        // SAFETY: the caller's contract.
        unsafe {
            let vector = self.vectors.read_array(pair * self.stride).into();
            (!self.mask.is_present() || self.mask.read(pair) != 0).then_some(vector)
        }
    }
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Harmonics {
    pub coefficients: Coefficients,
    pub directions: Directions,
    pub values: Output<f32>,
}

impl Harmonics {
    /// # Safety
    /// The row must be in range and this thread's.
    #[inline(always)]
    unsafe fn row(&self, row: usize, reading: Reading) {
        let channels = self.coefficients.channels;
        for view in 0..self.directions.views {
            let pair = view * self.directions.count + row;
            // SAFETY: the caller's contract.
            unsafe {
                let write = |channel, value| self.values.write(pair * channels + channel, value);
                match self.directions.get(pair) {
                    Some(direction) => self.coefficients.evaluate(row, direction, reading, write),
                    None => (0..channels).for_each(|channel| write(channel, 0.0)),
                }
            }
        }
    }
}

kernel_by_degree!(Harmonics, |kernel| kernel.directions.count, ROOMY);

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DirectionGradients {
    pub coefficients: Coefficients,
    pub directions: Directions,
    pub d_values: Input<f32>,
    pub d_directions: Sink,
}

impl DirectionGradients {
    /// # Safety
    /// The row must be in range and this thread's.
    #[inline(always)]
    unsafe fn row(&self, row: usize, reading: Reading) {
        for view in 0..self.directions.views {
            let pair = view * self.directions.count + row;
            // SAFETY: the caller's contract.
            unsafe {
                let d_channel = |channel| self.d_values.read(pair * self.coefficients.channels + channel);
                let gradient = match self.directions.get(pair) {
                    Some(direction) => self.coefficients.direction_gradient(row, direction, reading, d_channel),
                    None => Vec3::ZERO,
                };
                self.d_directions.put(3 * pair, gradient.to_array());
            }
        }
    }
}

kernel_by_degree!(DirectionGradients, |kernel| kernel.directions.count, ROOMY);

/// The gradient of all coefficients. It needs at least one view, and with Adam exactly one.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct CoefficientGradients {
    pub directions: Directions,
    /// A pair's channels start at `offset` in its `stride` floats.
    pub d_values: Input<f32>,
    pub stride: usize,
    pub offset: usize,
    pub channels: Divisor,
    /// Terms times channels.
    pub row_len: Divisor,
    pub degree: u32,
    pub target: Target,
    /// The size of Adam's step for term 0.
    pub constant_step_size: f32,
}

impl CoefficientGradients {
    /// A row's harmonics, then the gradient of its colour. An odd number keeps rows in different banks.
    const STAGED: u32 = TERMS as u32 + 4;

    /// # Safety
    /// The pair and the channel must be in range.
    #[inline(always)]
    unsafe fn d_value(&self, pair: usize, channel: u32) -> f32 {
        // SAFETY: the caller's contract.
        unsafe { self.d_values.read(pair * self.stride + self.offset + channel as usize) }
    }

    #[inline(always)]
    fn step_size(&self, term: u32) -> f32 {
        if term == 0 { self.constant_step_size } else { self.target.adam.step_size }
    }

    /// # Safety
    /// As for [`Target::put_sized`].
    #[inline(always)]
    unsafe fn put<const N: usize>(&self, view: usize, index: usize, terms: [(f32, f32); N]) {
        let grad = terms.map(|(grad, _)| grad);
        // SAFETY: the caller's contract; the same thread has put these elements for the views before.
        unsafe {
            if view == 0 {
                self.target.put_sized(index, grad, terms.map(|(_, size)| size));
            } else if grad.iter().fold(false, |any, &grad| any | (grad != 0.0)) {
                Target::from(Sink { write: Write::Add, ..self.target.sink }).put(index, grad);
            }
        }
    }
}

impl Kernel for CoefficientGradients {
    const THREADS: u32 = 128;
    const SHARED_BYTES: u32 = Self::THREADS * Self::STAGED * 4;
    const VARIANTS: u32 = MAX_DEGREE + 1;

    fn form(&self) -> Form {
        let is_wide = self.channels.get() == 3 && self.row_len.get().is_multiple_of(4);
        Reading { degree: self.degree, is_wide }.form()
    }

    fn blocks(&self) -> usize {
        self.directions.count.div_ceil(Self::THREADS as usize)
    }

    /// Each lane finds one row's harmonics, and the warp then runs along all 32 rows, so that its accesses coalesce.
    #[inline(always)]
    unsafe fn gpu(&self) {
        let Directions { count, views, .. } = self.directions;
        let lane = warp::lane_id();
        let first_row = thread::global_idx(Self::THREADS as usize) - lane as usize;
        if first_row >= count {
            return;
        }
        let staged = Shared::<f32>::at((thread::thread_idx() - lane) * Self::STAGED * 4);
        let Reading { degree, is_wide } = Reading::of_form();
        let used = used_terms(degree) as u32;
        let start = first_row * self.row_len.get();
        let len = (count - first_row).min(warp::SIZE as usize) as u32 * self.row_len.get() as u32;
        for view in 0..views {
            let first_pair = view * count + first_row;
            // SAFETY: the rows are this warp's, each element has one lane, and barriers surround the staging.
            unsafe {
                let pair = view * count + (first_row + lane as usize).min(count - 1);
                let direction = self.directions.get(pair);
                if is_wide {
                    let d_color = [0, 1, 2].map(|channel| self.d_value(pair, channel));
                    (0..3).for_each(|slot| staged.write(lane * Self::STAGED + (TERMS + slot) as u32, d_color[slot]));
                }
                let unmasked = warp::ballot(direction.is_some());
                let harmonics = Direction::new(direction.unwrap_or_default()).harmonics(degree);
                for term in 0..TERMS {
                    if (term as u32) < used {
                        staged.write(lane * Self::STAGED + term as u32, harmonics[term]);
                    }
                }
                warp::sync_warp();
                let element = |(row, cell): (u32, u32)| {
                    let (term, d_value) = if is_wide {
                        let term = high_product(cell, u32::MAX / 3 + 1);
                        (term, staged.read(row * Self::STAGED + TERMS as u32 + cell - 3 * term))
                    } else {
                        let (term, channel) = self.channels.div_rem32(cell);
                        (term, self.d_value(first_pair + row as usize, channel))
                    };
                    let product = staged.read(row * Self::STAGED + term.min(used - 1)) * d_value;
                    (if (term < used) & (unmasked >> row & 1 == 1) { product } else { 0.0 }, self.step_size(term))
                };
                let mut index = 4 * lane;
                while index + 4 <= len {
                    let (row, cell) = self.row_len.div_rem32(index);
                    let place = |step| if is_wide { (row, cell + step) } else { self.row_len.div_rem32(index + step) };
                    let terms = [element(place(0)), element(place(1)), element(place(2)), element(place(3))];
                    self.put(view, start + index as usize, terms);
                    index += 4 * warp::SIZE;
                }
                let last = (len & !3) + lane;
                if last < len {
                    self.put(view, start + last as usize, [element(self.row_len.div_rem32(last))]);
                }
                warp::sync_warp();
            }
        }
    }

    fn tasks(&self) -> usize {
        self.directions.count.div_ceil(512)
    }

    #[inline(always)]
    unsafe fn cpu(&self, task: usize) {
        const RUN: usize = 16;
        let Directions { count, views, .. } = self.directions;
        let len = self.row_len.get();
        for row in task_range(task, 512, count) {
            for view in 0..views {
                let pair = view * count + row;
                // SAFETY: the row is this task's.
                unsafe {
                    let direction = self.directions.get(pair);
                    let used = if direction.is_some() { used_terms(self.degree) } else { 0 };
                    let harmonics = Direction::new(direction.unwrap_or_default()).harmonics(self.degree);
                    let mut term = 0;
                    let mut channel = 0;
                    let mut next = || {
                        let grad = if term < used { harmonics[term] * self.d_value(pair, channel) } else { 0.0 };
                        let size = self.step_size(term as u32);
                        (term, channel) = if channel as usize + 1 == self.channels.get() {
                            (term + 1, 0)
                        } else {
                            (term, channel + 1)
                        };
                        (grad, size)
                    };
                    for run in 0..len / RUN {
                        self.put::<RUN>(view, row * len + run * RUN, core::array::from_fn(|_| next()));
                    }
                    (len - len % RUN..len).for_each(|index| self.put(view, row * len + index, [next()]));
                }
            }
        }
    }
}
