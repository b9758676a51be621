//! Finding the nearest triangle at each pixel.
//!
//! A pixel keeps the largest key drawn to it: nearness above, the triangle below, and 0 while it is empty. That does
//! not depend on order. On the GPU a thread draws a small, whole triangle itself and queues any other, which is then
//! cut into parts of about equal area, a warp to each. On the CPU a task owns a band of rows: see `bands.rs`.

use core::ops::Range;

use super::outline::{Bounds, Outline, Projected};
use super::queue::{Queue, THREADS};
use crate::buffer::{Input, Output};
use crate::gpu::form::{self, Form, has_path};
use crate::gpu::{atomic, thread, warp};
use crate::kernel::{ItemKernel, Kernel};
use crate::raster::scene::{Frame, Mesh};

const WARPS: u32 = THREADS / warp::SIZE;
/// The most pixels in the bounds of a triangle that one thread draws.
const SMALL_AREA: u32 = 256;
/// If no triangle of a warp has more, it tests each pixel, which is quicker than finding spans.
const TINY_AREA: u32 = 6;
/// The pixels in one part of the bounds of a queued triangle.
const PART_AREA: u32 = 4096;
/// A warp draws a strip of rows at once, with this many lanes in each, whose keys fill a sector.
const ROW_LANES: u32 = 4;
const STRIP_ROWS: u32 = warp::SIZE / ROW_LANES;

const CULLS: u32 = 1;
const RANGES: u32 = 2;
const PEELS: u32 = 4;

#[inline(always)]
fn key(nearness: u32, triangle: u32) -> u64 {
    u64::from(nearness) << 32 | u64::from(triangle)
}

/// The triangle that a key names, or -1.
#[inline(always)]
pub fn triangle_of(key: u64) -> i32 {
    if key == 0 { -1 } else { key as i32 }
}

#[inline(always)]
fn count_parts(bounds: &Bounds, queue: &Queue) -> u32 {
    bounds.area().div_ceil(PART_AREA).min(bounds.height().div_ceil(STRIP_ROWS)).min(queue.max_parts)
}

/// The faces that are not drawn.
#[repr(u32)]
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cull {
    None,
    Back,
    Front,
}

/// What is drawn, and where.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Canvas {
    pub mesh: Mesh,
    pub frame: Frame,
    /// Optional, `[images, 2]`: the first triangle of each image, and their number.
    pub ranges: Input<i32>,
    /// One for each pixel. The GPU needs them zeroed.
    pub keys: Output<u64>,
    /// Optional, one for each pixel: the keys of the layer in front.
    pub peeled: Input<u64>,
    pub cull: Cull,
}

impl Canvas {
    fn form(&self) -> Form {
        let flags =
            [(CULLS, self.cull != Cull::None), (RANGES, self.ranges.is_present()), (PEELS, self.peeled.is_present())];
        Form { paths: form::chosen(flags), variant: 0 }
    }

    /// The same canvas with what its form says as constants.
    #[inline(always)]
    fn of_form(self) -> Self {
        Self {
            cull: if has_path(CULLS) { self.cull } else { Cull::None },
            ranges: if has_path(RANGES) { self.ranges } else { Input::ABSENT },
            peeled: if has_path(PEELS) { self.peeled } else { Input::ABSENT },
            ..self
        }
    }

    #[inline(always)]
    pub(super) fn culls(&self, outline: &Outline) -> bool {
        self.cull != Cull::None && (self.cull == Cull::Back) == (outline.shows_back == 1)
    }

    /// # Safety
    /// The image must be in range.
    #[inline(always)]
    pub(super) unsafe fn triangles_of(&self, image: u32) -> Range<u32> {
        if !self.ranges.is_present() {
            return 0..self.mesh.triangles;
        }
        // SAFETY: the caller passes an image in range.
        let [first, count] = unsafe { self.ranges.read_wide(image as usize * 2) };
        let cut = |row: i32| (row.max(0) as u32).min(self.mesh.triangles);
        cut(first)..cut(first.saturating_add(count))
    }

    /// # Safety
    /// The image must be in range.
    #[inline(always)]
    pub(super) unsafe fn project(&self, image: u32, triangle: u32) -> Option<Projected> {
        // SAFETY: the caller passes an image in range.
        Projected::new(unsafe { self.mesh.fetch(image, triangle)?.1 }, &self.frame)
    }

    /// Draws the columns of a span that are `phase` modulo `STEP`.
    ///
    /// # Safety
    /// The image, the row and the span must be in range. Unless `SHARED`, no other thread may draw to that row.
    #[inline(always)]
    pub(super) unsafe fn fill<const STEP: u32, const SHARED: bool>(
        &self,
        (image, triangle): (u32, u32),
        outline: &Outline,
        row: i32,
        span: Range<i32>,
        phase: u32,
    ) {
        let first = (image * self.frame.height + row as u32) * self.frame.width;
        let mut column = (span.start as u32 / STEP * STEP + phase) as i32;
        while column < span.end {
            let pixel = (first + column as u32) as usize;
            let nearness = outline.nearness(column, row);
            // SAFETY: the caller passes an image, a row and a span in range.
            unsafe {
                let visible = (nearness != 0) & (STEP == 1 || column >= span.start);
                if visible && (!self.peeled.is_present() || key(nearness, u32::MAX) < self.peeled.read(pixel)) {
                    if SHARED {
                        atomic::max_u64(self.keys.address(pixel, 1), key(nearness, triangle));
                    } else {
                        self.keys.write(pixel, self.keys.read(pixel).max(key(nearness, triangle)));
                    }
                }
            }
            column += STEP as i32;
        }
    }

    /// Draws a triangle by testing each pixel of its bounds.
    ///
    /// # Safety
    /// The image and the bounds must be in range.
    #[inline(always)]
    unsafe fn fill_each(&self, drawn: (u32, u32), outline: &Outline, Bounds { columns, rows }: &Bounds) {
        let (mut column, mut row) = (columns.start, rows.start);
        while row < rows.end {
            if outline.covers(column, row) {
                // SAFETY: the caller's contract.
                unsafe { self.fill::<1, true>(drawn, outline, row, column..column + 1, 0) }
            }
            (column, row) = if column + 1 < columns.end { (column + 1, row) } else { (columns.start, row + 1) };
        }
    }
}

/// The GPU's first pass over the triangles.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Draw {
    pub canvas: Canvas,
    pub queue: Queue,
}

impl Kernel for Draw {
    const THREADS: u32 = THREADS;
    const RESIDENT_BLOCKS: u32 = 5;
    /// One word, for a quarter more warps.
    const SPILL_BYTES: u32 = 8;

    fn form(&self) -> Form {
        self.canvas.form()
    }

    fn blocks(&self) -> usize {
        self.queue.blocks
    }

    #[inline(always)]
    unsafe fn gpu(&self) {
        // Backwards, so that this starts where clearing the keys ended, and ends where resolving them starts.
        let block = self.queue.blocks as u32 - 1 - thread::block_idx();
        let (image, triangle) = self.queue.locate(block, thread::thread_idx());
        let canvas = self.canvas.of_form();
        let mut parts = 0;
        // SAFETY: the grid spans the images, bounds lie within one, and the whole warp reaches `push`.
        unsafe {
            let is_drawn = canvas.triangles_of(image).contains(&triangle);
            let projected = if is_drawn { canvas.project(image, triangle) } else { None };
            let area = projected.as_ref().map_or(0, |projected| projected.bounds.area());
            let are_tiny = warp::ballot(area > TINY_AREA) == 0;
            if let Some(projected) = projected {
                let bounds = &projected.bounds;
                if !projected.is_snapped() || projected.is_cut() || bounds.area() > SMALL_AREA {
                    parts = count_parts(bounds, &self.queue);
                } else if let Some(outline) = projected.snapped_outline()
                    && !canvas.culls(&outline)
                {
                    if are_tiny {
                        canvas.fill_each((image, triangle), &outline, bounds);
                    } else {
                        for row in bounds.rows.clone() {
                            let span = outline.span(row, bounds.columns.clone());
                            canvas.fill::<1, true>((image, triangle), &outline, row, span, 0);
                        }
                    }
                }
            }
            self.queue.push(block * THREADS + thread::thread_idx(), parts);
        }
    }

    fn tasks(&self) -> usize {
        0
    }

    unsafe fn cpu(&self, _: usize) {}
}

/// Draws what [`Draw`] queued on the GPU. The host does not know how much that is, so warps take parts in turn.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct DrawQueued {
    pub canvas: Canvas,
    pub queue: Queue,
}

impl Kernel for DrawQueued {
    const THREADS: u32 = THREADS;
    const RESIDENT_BLOCKS: u32 = 2;

    fn form(&self) -> Form {
        self.canvas.form()
    }

    #[inline(always)]
    fn blocks(&self) -> usize {
        // Enough to fill the largest cards, and few enough that an empty queue costs little.
        const MAX_BLOCKS: usize = 2048;
        (self.canvas.frame.pixels as usize / PART_AREA as usize + self.queue.blocks * 4).min(MAX_BLOCKS)
    }

    #[inline(always)]
    unsafe fn gpu(&self) {
        let canvas = self.canvas.of_form();
        let lane = warp::lane_id();
        // SAFETY: entries name images in range, bounds lie within one, and a warp's lanes share their part.
        unsafe {
            let totals = self.queue.totals.as_input().read(0);
            let mut part = thread::block_idx() * WARPS + thread::thread_idx() / warp::SIZE;
            while part < totals as u32 {
                let [thread, first_part] = self.queue.find(part, totals);
                let (image, triangle) = self.queue.locate(thread / THREADS, thread % THREADS);
                // It was queued because this succeeded.
                let Some(projected) = canvas.project(image, triangle) else { return };
                if let Some(outline) = projected.outline(&canvas.frame)
                    && !canvas.culls(&outline)
                {
                    let bounds = &projected.bounds;
                    let mut row = bounds.rows.start + ((part - first_part) * STRIP_ROWS + lane / ROW_LANES) as i32;
                    while row < bounds.rows.end {
                        let span = outline.span(row, bounds.columns.clone());
                        canvas.fill::<ROW_LANES, true>((image, triangle), &outline, row, span, lane % ROW_LANES);
                        row += (count_parts(bounds, &self.queue) * STRIP_ROWS) as i32;
                    }
                }
                part += self.blocks() as u32 * WARPS;
            }
        }
    }

    fn tasks(&self) -> usize {
        0
    }

    unsafe fn cpu(&self, _: usize) {}
}

/// Rebuilds the keys of a layer from its triangles, with the very depths that chose them.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct RecallDepth {
    pub canvas: Canvas,
    /// One for each pixel.
    pub triangles: Input<i32>,
}

impl ItemKernel for RecallDepth {
    fn items(&self) -> usize {
        self.canvas.frame.pixels as usize
    }

    #[inline(always)]
    unsafe fn item(&self, pixel: usize) {
        let frame = &self.canvas.frame;
        let mut nearness = 0;
        let place = frame.locate(pixel as u32);
        // SAFETY: the pixel is in range and this item's.
        unsafe {
            if let Some(projected) = self.canvas.project(place.image, self.triangles.read(pixel) as u32)
                && let Some(outline) = projected.outline(frame)
            {
                nearness = outline.nearness(place.column as i32, place.row as i32);
            }
            self.canvas.keys.write(pixel, key(nearness, 0));
        }
    }
}
