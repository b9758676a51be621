use crate::buffer::{Input, Sink};
use crate::gpu::{shared::Shared, thread, warp};
use crate::kernel::{Kernel, task_range};
use crate::math::Divisor;

const THREADS: u32 = 512;
/// Rows that one GPU thread adds in series: few enough to keep f32 accurate.
const ROWS_PER_THREAD: usize = 32;
const COLUMNS_PER_TASK: usize = 2048;

/// One level of a summation tree: adds the rows of `input [rows, columns]` in slabs, into `sums [slabs, columns]`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct SumRows {
    input: Input<f32>,
    pub sums: Sink,
    rows: usize,
    columns: usize,
    /// Blocks across the columns.
    column_blocks: Divisor,
    /// Log₂ of the columns in a block; its other threads spread over rows.
    column_shift: u32,
}

impl SumRows {
    pub fn new(input: Input<f32>, rows: usize, columns: usize) -> Self {
        let row_threads = rows.div_ceil(ROWS_PER_THREAD).next_power_of_two().min((THREADS / warp::SIZE) as usize);
        let block_columns = columns.next_power_of_two().min(THREADS as usize / row_threads);
        let column_blocks = Divisor::new(columns.div_ceil(block_columns));
        Self { input, sums: Sink::SKIP, rows, columns, column_blocks, column_shift: block_columns.ilog2() }
    }

    /// Rows of `sums`: at least 1.
    pub fn slabs(&self) -> usize {
        self.rows.div_ceil(self.slab_rows()).max(1)
    }

    #[inline(always)]
    fn slab_rows(&self) -> usize {
        (THREADS >> self.column_shift) as usize * ROWS_PER_THREAD
    }
}

impl Kernel for SumRows {
    const THREADS: u32 = THREADS;
    const SHARED_BYTES: u32 = THREADS * 4;

    fn blocks(&self) -> usize {
        self.slabs() * self.column_blocks.get()
    }

    #[inline(always)]
    unsafe fn gpu(&self) {
        const BATCH: usize = 8;
        let (index, width) = (thread::thread_idx(), 1 << self.column_shift);
        let (slab, column_block) = self.column_blocks.div_rem32(thread::block_idx());
        let column = ((column_block as usize) << self.column_shift) + (index & (width - 1)) as usize;
        let row_step = (THREADS >> self.column_shift) as usize;
        let mut rows = task_range(slab as usize, self.slab_rows(), self.rows);
        rows.start += (index >> self.column_shift) as usize;
        let (mut sum, partials) = (0.0, Shared::<f32>::at(0));
        // SAFETY: rows and columns are tested; shared slots are below `THREADS`, with barriers between the levels.
        unsafe {
            while column < self.columns && rows.start < rows.end {
                let mut terms = [0.0; BATCH];
                for turn in 0..BATCH {
                    let row = rows.start + turn * row_step;
                    let term = self.input.read(row.min(rows.end - 1) * self.columns + column);
                    terms[turn] = if row < rows.end { term } else { 0.0 };
                }
                sum += terms.iter().sum::<f32>();
                rows.start += BATCH * row_step;
            }
            let mut distance = THREADS / 2;
            while distance >= width {
                if (distance..2 * distance).contains(&index) {
                    partials.write(index, sum);
                }
                thread::sync_threads();
                if index < distance {
                    sum += partials.read(index + distance);
                }
                distance /= 2;
            }
            if index < width && column < self.columns {
                self.sums.put(slab as usize * self.columns + column, [sum]);
            }
        }
    }

    fn tasks(&self) -> usize {
        self.slabs() * self.columns.div_ceil(COLUMNS_PER_TASK)
    }

    #[inline(always)]
    unsafe fn cpu(&self, task: usize) {
        let across = self.columns.div_ceil(COLUMNS_PER_TASK);
        let (slab, columns) = (task / across, task_range(task % across, COLUMNS_PER_TASK, self.columns));
        let mut sums = [0.0f64; COLUMNS_PER_TASK];
        // SAFETY: rows and columns are in range, and these sums are this task's.
        unsafe {
            for row in task_range(slab, self.slab_rows(), self.rows) {
                let terms = self.input.slice(row * self.columns + columns.start..row * self.columns + columns.end);
                sums.iter_mut().zip(terms).for_each(|(sum, &term)| *sum += f64::from(term));
            }
            for (column, &sum) in columns.zip(&sums) {
                self.sums.put(slab * self.columns + column, [sum as f32]);
            }
        }
    }
}
