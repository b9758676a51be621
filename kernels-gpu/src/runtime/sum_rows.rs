use crate::buffer::{Input, Sink, Write};
use crate::gpu::{shared::Shared, thread, warp};
use crate::kernel::{Kernel, task_range};
use crate::math::Divisor;

const THREADS: u32 = 1024;
/// Rows that one GPU thread adds in series: few enough to keep f32 accurate.
const ROWS_PER_THREAD: usize = 16;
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

/// Independent sums in one launch, since a small one costs little more than its launch.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct SumBatch {
    jobs: [SumRows; Self::MAX_JOBS],
    first_blocks: [usize; Self::MAX_JOBS + 1],
}

impl SumBatch {
    pub const MAX_JOBS: usize = 4;

    pub fn new(given: &[SumRows]) -> Self {
        let jobs = core::array::from_fn(|job| given.get(job).copied().unwrap_or(SumRows::new(Input::ABSENT, 0, 0)));
        let blocks = |count: usize| jobs[..count].iter().map(SumRows::blocks).sum();
        Self { jobs, first_blocks: core::array::from_fn(blocks) }
    }
}

impl Kernel for SumBatch {
    const THREADS: u32 = THREADS;
    const SHARED_BYTES: u32 = THREADS * 4;

    fn blocks(&self) -> usize {
        self.first_blocks[Self::MAX_JOBS]
    }

    #[inline(always)]
    unsafe fn gpu(&self) {
        let block = thread::block_idx() as usize;
        // Chosen first, so that the driver compiles the sum once and not for each job.
        let mut job = self.jobs[0];
        let mut first = 0;
        for later in 1..Self::MAX_JOBS {
            if block >= self.first_blocks[later] {
                job = self.jobs[later];
                first = self.first_blocks[later];
            }
        }
        // SAFETY: the block is one of this job's.
        unsafe { job.gpu((block - first) as u32) }
    }

    fn tasks(&self) -> usize {
        self.jobs.iter().map(SumRows::tasks).sum()
    }

    #[inline(always)]
    unsafe fn cpu(&self, mut task: usize) {
        for job in &self.jobs {
            if task < job.tasks() {
                // SAFETY: the task is one of this job's.
                return unsafe { job.cpu(task) };
            }
            task -= job.tasks();
        }
    }
}

impl SumRows {
    fn blocks(&self) -> usize {
        if self.columns == 0 { 0 } else { self.slabs() * self.column_blocks.get() }
    }

    /// # Safety
    /// The buffers must have the stated sizes, and the whole block call it with one of this job's numbers.
    #[inline(always)]
    unsafe fn gpu(&self, block: u32) {
        let index = thread::thread_idx();
        let width = 1 << self.column_shift;
        let (slab, column_block) = self.column_blocks.div_rem32(block);
        let column = ((column_block as usize) << self.column_shift) + (index & (width - 1)) as usize;
        let first = slab as usize * self.slab_rows() + (index >> self.column_shift) as usize;
        let mut terms = [0.0; ROWS_PER_THREAD];
        let partials = Shared::<f32>::at(0);
        // SAFETY: rows and columns are tested; shared slots are below `THREADS`, and written before the barrier.
        unsafe {
            for turn in 0..ROWS_PER_THREAD {
                let row = first + turn * (THREADS >> self.column_shift) as usize;
                if row < self.rows && column < self.columns {
                    terms[turn] = self.input.read(row * self.columns + column);
                }
            }
            let mut sum: f32 = terms.iter().sum();
            for level in 0..5 {
                let other = warp::shuffle_xor(sum, 1 << level);
                sum += if 1 << level >= width { other } else { 0.0 };
            }
            partials.write(index, sum);
            thread::sync_threads();
            if index < width && column < self.columns {
                let mut slot = index + width.max(warp::SIZE);
                while slot < THREADS {
                    sum += partials.read(slot);
                    slot += width.max(warp::SIZE);
                }
                self.sums.put(slab as usize * self.columns + column, [sum]);
            }
        }
    }

    fn tasks(&self) -> usize {
        self.slabs() * self.columns.div_ceil(COLUMNS_PER_TASK)
    }

    /// # Safety
    /// The buffers must have the stated sizes, and the task be one of this job's, run once.
    #[inline(always)]
    unsafe fn cpu(&self, task: usize) {
        let across = self.columns.div_ceil(COLUMNS_PER_TASK);
        let slab = task / across;
        let columns = task_range(task % across, COLUMNS_PER_TASK, self.columns);
        if self.rows == 1 && self.sums.write == Write::Add {
            // SAFETY: the columns are in range, and these sums are this task's.
            return unsafe { add_sparse(self.sums.target.slice(columns.clone()), self.input.slice(columns)) };
        }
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

/// Adds a second thread's copy of a gradient. Much of that is often zero, and there `sums` is not even loaded.
#[inline(always)]
fn add_sparse(sums: &mut [f32], terms: &[f32]) {
    const RUN: usize = 256;
    for (sums, terms) in sums.chunks_mut(RUN).zip(terms.chunks(RUN)) {
        if terms.iter().fold(0, |bits, term| bits | term.to_bits()) != 0 {
            sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
        }
    }
}
