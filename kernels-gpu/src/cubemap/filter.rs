//! The product of a tile's weights with the folded rows of its sources.

use super::{COLUMNS, PATCH_TEXELS, Patch, Record, Table};
use crate::buffer::Output;
use crate::gpu::{shared::Shared, thread, warp};
use crate::kernel::Kernel;
use crate::math::Divisor;
use crate::math::float::{mul_add, mul_rounded, recip};

/// The weight of a pair of directions: `scale min(c, max_cos) / (peak + slope q)²`, for their cosine `c` and their
/// squared distance `q <= max_chord_sq`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Lobe {
    max_chord_sq: f32,
    max_cos: f32,
    peak: f32,
    slope: f32,
    scale: f32,
}

impl Lobe {
    /// The clamped cosine over π.
    pub const DIFFUSE: Self =
        Self { max_chord_sq: 2.0, max_cos: 0.999, peak: 1.0, slope: 0.0, scale: core::f32::consts::FRAC_1_PI };

    /// The cosine times a quarter of the GGX distribution at the half vector, for `cos_cutoff >= 0`.
    ///
    /// Karis, "Real Shading in Unreal Engine 4", 2013. The half angle's squared sine is `q / 4`, which keeps its
    /// accuracy in a narrow lobe where `1 - c` would not.
    pub fn specular(roughness: f64, cos_cutoff: f64) -> Self {
        let alpha_sq = roughness * roughness * roughness * roughness;
        Self {
            max_chord_sq: (2.0 - 2.0 * cos_cutoff) as f32,
            max_cos: 1.0,
            peak: alpha_sq as f32,
            slope: ((1.0 - alpha_sq) / 4.0) as f32,
            scale: (alpha_sq / (4.0 * core::f64::consts::PI)) as f32,
        }
    }

    #[inline(always)]
    fn weight(&self, a: [f32; 3], b: [f32; 3]) -> f32 {
        let square = |axis: usize| mul_rounded(a[axis] - b[axis], a[axis] - b[axis]);
        let (x, y, z) = (square(0), square(1), square(2));
        // The two passes meet a pair under different symmetries, which permute the axes. Adding the largest square
        // last gives both the same bits, and so puts the pair on the same side of the cut-off.
        let chord_sq = (lesser(x, y) + lesser(greater(x, y), z)) + greater(greater(x, y), z);
        let cos = lesser(mul_add(chord_sq, -0.5, 1.0), self.max_cos);
        let spread = mul_add(chord_sq, self.slope, self.peak);
        let weight = self.scale * cos * recip(spread * spread);
        if chord_sq <= self.max_chord_sq { weight } else { 0.0 }
    }
}

/// `min` for numbers that are not NaN, in the form that is one instruction on each device.
#[inline(always)]
fn lesser(a: f32, b: f32) -> f32 {
    crate::gpu::per_target!(ptx: a.min(b), host: if a < b { a } else { b })
}

/// `max`, as [`lesser`] is `min`.
#[inline(always)]
fn greater(a: f32, b: f32) -> f32 {
    crate::gpu::per_target!(ptx: a.max(b), host: if a > b { a } else { b })
}

/// Consecutive sources in a tile's list: position `k`, from the previous span's `end` on, is source `k + offset`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Span {
    pub end: u32,
    /// Added modulo 2³².
    pub offset: u32,
}

/// Positions `begin..end` of one tile's list of sources: the work of a warp or of a CPU task.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Job {
    /// The span that holds `begin`.
    pub span: u32,
    pub begin: u32,
    pub end: u32,
    /// Where its sums go: `tile * parts + part`.
    pub slot: u32,
}

// SAFETY: two `u32`.
unsafe impl Record for Span {}
// SAFETY: four `u32`.
unsafe impl Record for Job {}

/// Walks forwards through a tile's list of sources.
struct Cursor {
    spans: Table<Span>,
    index: u32,
    span: Span,
}

impl Cursor {
    /// # Safety
    /// `position` must be in the list, and not before the last one asked for.
    #[inline(always)]
    unsafe fn source(&mut self, position: u32) -> u32 {
        while position >= self.span.end {
            self.index += 1;
            // SAFETY: the list goes on past this span.
            self.span = unsafe { self.spans.get(self.index as usize) };
        }
        position.wrapping_add(self.span.offset)
    }
}

/// Multiplies `folded [sources, COLUMNS]` by each job's weights, into `sums [jobs, PATCH_TEXELS, COLUMNS]`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Filter {
    /// Only read, but with ordered loads, which a barrier keeps from drifting down to their use.
    pub folded: Output<f32>,
    pub sums: Output<f32>,
    /// One for each source.
    pub directions: Table<[f32; 4]>,
    pub tiles: Table<Patch>,
    pub spans: Table<Span>,
    pub jobs: Table<Job>,
    pub job_count: usize,
    pub parts: Divisor,
    /// The width of the image of all sources.
    pub width: usize,
    pub lobe: Lobe,
}

pub const JOBS_PER_BLOCK: usize = 4;
/// Lanes that share a source. The two halves of a warp take [`RING`] sources in turn.
const HALF_WARP: u32 = warp::SIZE / 2;
/// Columns that a lane sums, for every texel of the tile.
const LANE_COLUMNS: usize = COLUMNS / HALF_WARP as usize;
/// Words between the weights of two sources in shared memory, padded so that writing them meets no bank twice.
const WEIGHT_STRIDE: u32 = PATCH_TEXELS as u32 + 4;
/// A warp's shared memory: the tile's directions, then a source for each lane, then their weights.
const WARP_WORDS: u32 = AXIS_WORDS + warp::SIZE + warp::SIZE * WEIGHT_STRIDE;
const AXIS_WORDS: u32 = 4 * PATCH_TEXELS as u32;
/// Rows that a lane holds: one in use, and the others on their way.
const RING: usize = 4;
/// Sources in one round of the inner loop.
const ROUND: u32 = 2 * RING as u32;

/// Sources whose rows and weights stay in the CPU's first-level cache together.
const CPU_BATCH: usize = 32;
/// Texels and columns of the sums that the CPU holds in registers: 12 vectors of 8.
const CPU_TEXELS: usize = 4;
const CPU_COLUMNS: usize = 24;

impl Filter {
    /// # Safety
    /// `index` must be below `job_count`.
    #[inline(always)]
    unsafe fn job(&self, index: usize) -> (Job, Patch, Cursor) {
        // SAFETY: a job names a tile and a span that exist.
        unsafe {
            let job = self.jobs.get(index);
            let cursor = Cursor { spans: self.spans, index: job.span, span: self.spans.get(job.span as usize) };
            (job, self.tiles.get(self.parts.div_rem32(job.slot).0 as usize), cursor)
        }
    }

    /// Where a lane's columns start in a row: two groups of four and a single one, so that each access is dense.
    #[inline(always)]
    fn lane_columns() -> [usize; 3] {
        let lane = (warp::lane_id() % HALF_WARP) as usize;
        let lanes = HALF_WARP as usize;
        [4 * lane, 4 * (lanes + lane), 8 * lanes + lane]
    }

    /// This lane's columns of a source's row.
    ///
    /// # Safety
    /// The source must exist.
    #[inline(always)]
    unsafe fn lane_row(&self, source: u32) -> [f32; LANE_COLUMNS] {
        let row = source as usize * COLUMNS;
        let [first, second, last] = Self::lane_columns();
        // SAFETY: the columns are within the row, and rows are a multiple of 4 long.
        unsafe {
            let [a, b, c, d] = self.folded.read_wide(row + first);
            let [e, f, g, h] = self.folded.read_wide(row + second);
            [a, b, c, d, e, f, g, h, self.folded.read(row + last)]
        }
    }
}

impl Kernel for Filter {
    const THREADS: u32 = JOBS_PER_BLOCK as u32 * warp::SIZE;
    const RESIDENT_BLOCKS: u32 = 2;
    const SHARED_BYTES: u32 = JOBS_PER_BLOCK as u32 * WARP_WORDS * 4;

    fn blocks(&self) -> usize {
        self.job_count.div_ceil(JOBS_PER_BLOCK)
    }

    /// A warp takes 32 sources at a time. Each lane works out the 16 weights of one and shares them; then each half
    /// of the warp runs through 16 of the sources, with 144 multiply-adds in a lane for 7 loads.
    #[inline(always)]
    unsafe fn gpu(&self) {
        let warp_index = thread::thread_idx() / warp::SIZE;
        let lane = warp::lane_id();
        let index = thread::block_idx() as usize * JOBS_PER_BLOCK + warp_index as usize;
        if index >= self.job_count {
            return;
        }
        let axes = Shared::<f32>::at(warp_index * WARP_WORDS * 4);
        let sources = Shared::<u32>::at((warp_index * WARP_WORDS + AXIS_WORDS) * 4);
        let weights = Shared::<f32>::at((warp_index * WARP_WORDS + AXIS_WORDS + warp::SIZE) * 4);
        // The upper half keeps texel `t` in `sums[t ^ 8]`, so that in the end both halves hand over `sums[8..]`.
        let half = lane / HALF_WARP;
        let mut sums = [[0.0; LANE_COLUMNS]; PATCH_TEXELS];
        // SAFETY: positions are clamped to the job, whose sources exist. The shared words are this warp's, with a
        // barrier between each write and the reads on either side of it. The slot is this job's alone.
        unsafe {
            let (job, tile, mut cursor) = self.job(index);
            if half == 0 {
                axes.write4(4 * lane, self.directions.get(tile.source(lane as usize, self.width)));
            }
            let mut start = job.begin;
            while start < job.end {
                let source = cursor.source((start + lane).min(job.end - 1));
                let [x, y, z, _] = self.directions.get(source as usize);
                let mut rows = [[0.0; LANE_COLUMNS]; RING];
                warp::sync_warp();
                sources.write(lane, source);
                warp::sync_warp();
                let first = sources.read4(RING as u32 * half);
                for step in 0..RING - 1 {
                    rows[step] = self.lane_row(first[step]);
                }
                warp::sync_warp();

                let lobe = Lobe {
                    max_chord_sq: if start + lane < job.end { self.lobe.max_chord_sq } else { -1.0 },
                    ..self.lobe
                };
                for group in 0..4 {
                    let mut four = [0.0; 4];
                    for texel in 0..4 {
                        let [u, v, w, _] = axes.read4(4 * (4 * group + texel) as u32);
                        four[texel] = lobe.weight([u, v, w], [x, y, z]);
                    }
                    weights.write4(lane * WEIGHT_STRIDE + 4 * group as u32, four);
                }
                warp::sync_warp();

                let mut done = 0;
                let count = (job.end - start).min(warp::SIZE);
                while done < count {
                    // The last round loads the first rows again, which is cheaper than a branch.
                    let [a, b, c, _] = sources.read4((done + ROUND) % warp::SIZE + RING as u32 * half);
                    let next = [sources.read(done + RING as u32 * half + 3), a, b, c];
                    for step in 0..RING {
                        rows[(step + RING - 1) % RING] = self.lane_row(next[step]);
                        warp::sync_warp();
                        let holder = done + RING as u32 * half + step as u32;
                        for group in 0..4 {
                            let four = weights.read4(holder * WEIGHT_STRIDE + 4 * (group as u32 ^ (2 * half)));
                            for texel in 0..4 {
                                add_scaled(&mut sums[4 * group + texel], four[texel], &rows[step]);
                            }
                        }
                    }
                    done += ROUND;
                }
                start += warp::SIZE;
            }

            let [first, second, last] = Self::lane_columns();
            for texel in 0..PATCH_TEXELS / 2 {
                let mut total = sums[texel];
                for column in 0..LANE_COLUMNS {
                    total[column] += warp::shuffle_xor(sums[texel + 8][column], HALF_WARP);
                }
                let [a, b, c, d, e, f, g, h, i] = total;
                let row = (job.slot as usize * PATCH_TEXELS + texel + 8 * half as usize) * COLUMNS;
                self.sums.write_wide(row + first, [a, b, c, d]);
                self.sums.write_wide(row + second, [e, f, g, h]);
                self.sums.write(row + last, i);
            }
        }
    }

    fn tasks(&self) -> usize {
        self.job_count
    }

    #[inline(always)]
    unsafe fn cpu(&self, task: usize) {
        // SAFETY: positions are within the job, whose sources exist, and the slot is this job's alone.
        unsafe {
            let (job, tile, mut cursor) = self.job(task);
            let mut axes = [[0.0; PATCH_TEXELS]; 3];
            for texel in 0..PATCH_TEXELS {
                [axes[0][texel], axes[1][texel], axes[2][texel], _] =
                    self.directions.get(tile.source(texel, self.width));
            }
            let slot = job.slot as usize * PATCH_TEXELS * COLUMNS;
            let sums = self.sums.slice(slot..slot + PATCH_TEXELS * COLUMNS);
            sums.fill(0.0);

            let mut weights = [[0.0; PATCH_TEXELS]; CPU_BATCH];
            let mut rows = [0; CPU_BATCH];
            for start in (job.begin..job.end).step_by(CPU_BATCH) {
                let count = CPU_BATCH.min((job.end - start) as usize);
                for k in 0..count {
                    let source = cursor.source(start + k as u32) as usize;
                    let [x, y, z, _] = self.directions.get(source);
                    rows[k] = source * COLUMNS;
                    for texel in 0..PATCH_TEXELS {
                        weights[k][texel] =
                            self.lobe.weight([axes[0][texel], axes[1][texel], axes[2][texel]], [x, y, z]);
                    }
                }
                for column in (0..COLUMNS).step_by(CPU_COLUMNS) {
                    for first in (0..PATCH_TEXELS).step_by(CPU_TEXELS) {
                        let mut block = [[0.0; CPU_COLUMNS]; CPU_TEXELS];
                        for k in 0..count {
                            let row = self.folded.as_input().read_array(rows[k] + column);
                            for texel in 0..CPU_TEXELS {
                                add_scaled(&mut block[texel], weights[k][first + texel], &row);
                            }
                        }
                        for texel in 0..CPU_TEXELS {
                            let sums = &mut sums[(first + texel) * COLUMNS + column..][..CPU_COLUMNS];
                            sums.iter_mut().zip(block[texel]).for_each(|(sum, term)| *sum += term);
                        }
                    }
                }
            }
        }
    }
}

#[inline(always)]
fn add_scaled<const N: usize>(sums: &mut [f32; N], weight: f32, row: &[f32; N]) {
    for column in 0..N {
        sums[column] = mul_add(weight, row[column], sums[column]);
    }
}
