//! Batches of points (`OUT = 4`) or vectors (`OUT = 3`) under column-major 4×4 matrices.

use crate::buffer::{Input, Output, Sink};
use crate::gpu::{block, shared::Shared, thread};
use crate::kernel::{Kernel, task_range};
use crate::math::Divisor;

const THREADS: usize = 256;
/// Points for each GPU thread, to keep enough loads in flight.
const POINTS: usize = 4;

const MATRIX_SUM_BYTES: u32 = block::sum_bytes(THREADS as u32, 16);

type Matrix = [[f32; 4]; 4];

/// # Safety
/// The batch must be in range.
#[inline(always)]
unsafe fn read_matrix(matrices: Input<f32>, batch: usize) -> Matrix {
    // SAFETY: the caller passes a batch in range.
    core::array::from_fn(|column| unsafe { matrices.read_wide(batch * 16 + column * 4) })
}

#[inline(always)]
fn transform<const OUT: usize>(matrix: &Matrix, [x, y, z]: [f32; 3]) -> [f32; OUT] {
    core::array::from_fn(|row| {
        let linear = matrix[0][row] * x + matrix[1][row] * y + matrix[2][row] * z;
        if OUT == 4 { linear + matrix[3][row] } else { linear }
    })
}

#[inline(always)]
fn add_source_gradient<const OUT: usize>(matrix: &Matrix, d_out: [f32; OUT], d_source: &mut [f32; 3]) {
    for column in 0..3 {
        for row in 0..OUT {
            d_source[column] += matrix[column][row] * d_out[row];
        }
    }
}

#[inline(always)]
fn add_matrix_gradient<const OUT: usize>([x, y, z]: [f32; 3], d_out: [f32; OUT], d_matrix: &mut [f32; 16]) {
    for column in 0..OUT {
        for row in 0..OUT {
            d_matrix[column * 4 + row] += [x, y, z, 1.0][column] * d_out[row];
        }
    }
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Transform<const OUT: usize> {
    /// `[batches or 1, count, 3]`.
    pub sources: Input<f32>,
    /// `[batches, 4, 4]`.
    pub matrices: Input<f32>,
    /// `[batches, count, OUT]`.
    pub transformed: Output<f32>,
    /// `count`, or 0 if all batches share the sources.
    pub source_stride: usize,
    pub count: usize,
    pub batches: Divisor,
}

impl<const OUT: usize> Kernel for Transform<OUT> {
    fn blocks(&self) -> usize {
        self.batches.get() * self.count.div_ceil(THREADS * POINTS)
    }

    #[inline(always)]
    unsafe fn gpu(&self) {
        let (chunk, batch) = self.batches.div_rem(thread::block_idx() as usize);
        let point = |turn: usize| (chunk * POINTS + turn) * THREADS + thread::thread_idx() as usize;
        // SAFETY: reads are clamped to the batch's last point, and each point below `count` has one writer.
        unsafe {
            let read =
                |turn| self.sources.read_array((batch * self.source_stride + point(turn).min(self.count - 1)) * 3);
            let sources: [[f32; 3]; POINTS] = core::array::from_fn(read);
            let matrix = read_matrix(self.matrices, batch);
            let first = batch * self.count;
            for turn in 0..POINTS {
                if OUT == 3 {
                    let vector = transform(&matrix, sources[turn]);
                    Sink::set(self.transformed).put_warp_triples(first + point(turn), first + self.count, vector);
                } else if point(turn) < self.count {
                    self.transformed.write_wide::<4>((first + point(turn)) * 4, transform(&matrix, sources[turn]));
                }
            }
        }
    }

    fn tasks(&self) -> usize {
        self.blocks()
    }

    #[inline(always)]
    unsafe fn cpu(&self, task: usize) {
        let (chunk, batch) = self.batches.div_rem(task);
        // SAFETY: the points are in range and this task's.
        unsafe {
            let matrix = read_matrix(self.matrices, batch);
            for point in task_range(chunk, THREADS * POINTS, self.count) {
                let source = self.sources.read_array((batch * self.source_stride + point) * 3);
                self.transformed.write_array::<OUT>((batch * self.count + point) * OUT, transform(&matrix, source));
            }
        }
    }
}

/// With `SHARED`, all batches read one set of sources, and a thread sums its point's gradient over them.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct TransformBackward<const OUT: usize, const SHARED: bool> {
    pub sources: Input<f32>,
    pub matrices: Input<f32>,
    pub d_transformed: Input<f32>,
    pub d_sources: Sink,
    /// Optional, `[chunks, batches, 4, 4]`: each chunk's share of the matrices' gradient.
    pub d_matrix_shares: Output<f32>,
    pub count: usize,
    pub batches: usize,
    pub chunks: Divisor,
}

impl<const OUT: usize, const SHARED: bool> TransformBackward<OUT, SHARED> {
    /// A GPU thread loads this many points of this many batches at once.
    const POINTS: usize = if SHARED { 1 } else { POINTS };
    const BATCHES: usize = POINTS / Self::POINTS;
    pub const CHUNK_LEN: usize = THREADS * Self::POINTS;

    /// The chunk, its batches, and the index of the first source of those.
    #[inline(always)]
    fn locate(&self, block: usize) -> (usize, core::ops::Range<usize>, usize) {
        let (batch, chunk) = self.chunks.div_rem(block);
        (chunk, if SHARED { 0..self.batches } else { batch..batch + 1 }, batch * self.count)
    }

    /// # Safety
    /// The batch and the point must be in range.
    #[inline(always)]
    unsafe fn upstream(&self, batch: usize, point: usize) -> [f32; OUT] {
        let index = (batch * self.count + point) * OUT;
        // SAFETY: the caller passes a batch and a point in range.
        unsafe {
            if OUT == 4 {
                let wide = self.d_transformed.read_wide::<4>(index);
                core::array::from_fn(|row| wide[row])
            } else {
                self.d_transformed.read_array(index)
            }
        }
    }
}

impl<const OUT: usize, const SHARED: bool> Kernel for TransformBackward<OUT, SHARED> {
    const SHARED_BYTES: u32 = Self::BATCHES as u32 * MATRIX_SUM_BYTES;

    fn blocks(&self) -> usize {
        self.count.div_ceil(Self::CHUNK_LEN) * if SHARED { 1 } else { self.batches }
    }

    #[inline(always)]
    unsafe fn gpu(&self) {
        let index = thread::thread_idx() as usize;
        let (chunk, mut batches, first) = self.locate(thread::block_idx() as usize);
        let point = |turn: usize| chunk * Self::CHUNK_LEN + turn * THREADS + index;
        let partials = |step: usize| Shared::at(step as u32 * MATRIX_SUM_BYTES);
        let clamped = |turn| point(turn).min(self.count - 1);
        let mut sources = [[0.0; 3]; POINTS];
        let mut d_sources = [[0.0; 3]; POINTS];
        // SAFETY: reads are clamped to the last point and batch; each result has one writer; branches around the block's
        // sums are the same in all of it.
        unsafe {
            if self.d_matrix_shares.is_present() {
                for turn in 0..Self::POINTS {
                    sources[turn] = self.sources.read_array((first + clamped(turn)) * 3);
                }
            }
            while batches.start < batches.end {
                let read = |slot: usize| {
                    self.upstream(
                        (batches.start + slot / Self::POINTS).min(batches.end - 1),
                        clamped(slot % Self::POINTS),
                    )
                };
                let upstream: [[f32; OUT]; POINTS] = core::array::from_fn(read);
                for step in 0..Self::BATCHES {
                    let batch = batches.start + step;
                    let matrix = read_matrix(self.matrices, batch.min(batches.end - 1));
                    if batch < batches.end {
                        for turn in 0..Self::POINTS {
                            add_source_gradient(&matrix, upstream[step + turn], &mut d_sources[turn]);
                        }
                    }
                    if batch < batches.end && self.d_matrix_shares.is_present() {
                        let mut d_matrix = [0.0; 16];
                        for turn in 0..Self::POINTS {
                            if point(turn) < self.count {
                                add_matrix_gradient(sources[turn], upstream[step + turn], &mut d_matrix);
                            }
                        }
                        block::deposit(partials(step), &d_matrix);
                    }
                }
                if self.d_matrix_shares.is_present() {
                    thread::sync_threads();
                    if index < 16 * Self::BATCHES.min(batches.len()) {
                        let total = block::collect(partials(index / 16), 16, THREADS as u32, index as u32 % 16);
                        self.d_matrix_shares.write((chunk * self.batches + batches.start) * 16 + index, total);
                    }
                    thread::sync_threads();
                }
                batches.start += Self::BATCHES;
            }
            for turn in 0..Self::POINTS {
                self.d_sources.put_warp_triples(first + point(turn), first + self.count, d_sources[turn]);
            }
        }
    }

    fn tasks(&self) -> usize {
        self.blocks()
    }

    #[inline(always)]
    unsafe fn cpu(&self, task: usize) {
        let (chunk, batches, first) = self.locate(task);
        let points = task_range(chunk, Self::CHUNK_LEN, self.count);
        let mut d_sources = [[0.0; 3]; THREADS * POINTS];
        // SAFETY: the points and batches are in range, and their results this task's.
        unsafe {
            for batch in batches {
                let matrix = read_matrix(self.matrices, batch);
                let mut d_matrix = [0.0; 16];
                for (point, d_source) in points.clone().zip(&mut d_sources) {
                    add_source_gradient(&matrix, self.upstream(batch, point), d_source);
                }
                if self.d_matrix_shares.is_present() {
                    for point in points.clone() {
                        add_matrix_gradient(
                            self.sources.read_array((first + point) * 3),
                            self.upstream(batch, point),
                            &mut d_matrix,
                        );
                    }
                    self.d_matrix_shares.write_array((chunk * self.batches + batch) * 16, d_matrix);
                }
            }
            for (point, d_source) in points.zip(d_sources) {
                self.d_sources.put((first + point) * 3, d_source);
            }
        }
    }
}
