//! Drawing on the CPU, where a task owns a band of rows.
//!
//! If an image has several bands, a first pass marks which triangles touch each, so that none is projected for a band
//! that it misses. The bands do not depend on the number of threads, and so neither does the work.

use core::ops::Range;

use super::draw::Canvas;
use super::outline::Bounds;
use crate::buffer::Output;
use crate::kernel::{CpuKernel, task_range};

/// The triangles that share a word of marks.
const GROUP: usize = u64::BITS as usize;
const GROUPS_PER_TASK: usize = 32;
const MAX_BANDS: usize = 64;
/// Thinner bands would set most triangles up several times.
const MIN_BAND_ROWS: usize = 16;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Bands {
    pub canvas: Canvas,
    rows: usize,
    count: usize,
    /// Of the shape [`Bands::mark_shape`]: a bit for each triangle of a group that touches the band.
    pub marks: Output<u64>,
}

impl Bands {
    /// One band for each image, unless `split`.
    pub fn new(canvas: Canvas, split: bool) -> Self {
        let height = canvas.frame.height as usize;
        let rows = if split { height.div_ceil(MAX_BANDS).max(MIN_BAND_ROWS) } else { height.max(1) };
        Self { canvas, rows, count: height.div_ceil(rows), marks: Output::ABSENT }
    }

    /// `[images, bands, groups]`, which is empty for a lone band.
    pub fn mark_shape(&self) -> [usize; 3] {
        let groups = if self.count > 1 { (self.canvas.mesh.triangles as usize).div_ceil(GROUP) } else { 0 };
        [self.canvas.frame.images as usize, self.count, groups]
    }

    /// # Safety
    /// The image must be in range, and the band's rows lie within it and be this task's.
    #[inline(always)]
    unsafe fn draw(&self, image: u32, triangle: u32, band: &Range<usize>) {
        let canvas = &self.canvas;
        // SAFETY: the caller's contract, and bounds lie within the image.
        unsafe {
            let Some(projected) = canvas.project(image, triangle) else { return };
            let Some(outline) = projected.outline(&canvas.frame).filter(|outline| !canvas.culls(outline)) else {
                return;
            };
            let Bounds { columns, rows } = &projected.bounds;
            for row in rows.start.max(band.start as i32)..rows.end.min(band.end as i32) {
                canvas.fill::<1, false>((image, triangle), &outline, row, outline.span(row, columns.clone()), 0);
            }
        }
    }
}

/// Fills [`Bands::marks`].
#[derive(Clone, Copy)]
pub struct MarkBands(pub Bands);

impl CpuKernel for MarkBands {
    fn tasks(&self) -> usize {
        let [images, _, groups] = self.0.mark_shape();
        images * groups.div_ceil(GROUPS_PER_TASK)
    }

    #[inline(always)]
    unsafe fn cpu(&self, task: usize) {
        let Bands { canvas, rows: band_rows, marks, .. } = self.0;
        let [_, bands, groups] = self.0.mark_shape();
        let image = task / groups.div_ceil(GROUPS_PER_TASK);
        // SAFETY: the image is in range, bounds lie within it, and the groups' words are this task's.
        unsafe {
            let drawn = canvas.triangles_of(image as u32);
            for group in task_range(task % groups.div_ceil(GROUPS_PER_TASK), GROUPS_PER_TASK, groups) {
                let mut words = [0u64; MAX_BANDS];
                for triangle in (drawn.start as usize).max(group * GROUP)..(drawn.end as usize).min((group + 1) * GROUP)
                {
                    let Some(projected) = canvas.project(image as u32, triangle as u32) else { continue };
                    let rows = projected.bounds.rows;
                    let touched = rows.start as usize / band_rows..(rows.end as usize).div_ceil(band_rows);
                    words[touched].iter_mut().for_each(|word| *word |= 1 << (triangle % GROUP));
                }
                for band in 0..bands {
                    marks.write((image * bands + band) * groups + group, words[band]);
                }
            }
        }
    }
}

/// Clears and draws each band, after [`MarkBands`].
#[derive(Clone, Copy)]
pub struct DrawBands(pub Bands);

impl CpuKernel for DrawBands {
    fn tasks(&self) -> usize {
        self.0.canvas.frame.images as usize * self.0.count
    }

    #[inline(always)]
    unsafe fn cpu(&self, task: usize) {
        let Bands { canvas, rows, count, marks } = self.0;
        let [_, _, groups] = self.0.mark_shape();
        let image = task / count;
        let height = canvas.frame.height as usize;
        let width = canvas.frame.width as usize;
        let band = task_range(task % count, rows, height);
        // SAFETY: the image is in range, and the band's rows and marks are this task's.
        unsafe {
            canvas.keys.slice((image * height + band.start) * width..(image * height + band.end) * width).fill(0);
            if count == 1 {
                for triangle in canvas.triangles_of(image as u32) {
                    self.0.draw(image as u32, triangle, &band);
                }
            }
            for group in 0..groups {
                let mut word = marks.read(task * groups + group);
                while word != 0 {
                    self.0.draw(image as u32, (group * GROUP) as u32 + word.trailing_zeros(), &band);
                    word &= word - 1;
                }
            }
        }
    }
}

cpu_entries!(MarkBands, DrawBands);
