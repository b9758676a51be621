//! Moving between a cube map and rows that hold all 48 images of a texel.
//!
//! On the GPU a block transposes one patch through shared memory, so that it reads and writes runs on both sides.

use super::{COLUMNS, PATCH, PATCH_TEXELS, Patch, Record, SYMMETRIES, Table};
use crate::buffer::{Input, Output, Sink};
use crate::gpu::{shared::Shared, thread};
use crate::kernel::Kernel;
use crate::math::float::recip;

/// Where a symmetry sends the texels of one face.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct TexelMap {
    /// The first texel of the face that they land on.
    pub face_start: i32,
    pub origin: i32,
    pub x_step: i32,
    pub y_step: i32,
}

// SAFETY: four `i32`.
unsafe impl Record for TexelMap {}

/// A texel's index in its face and in the cube map.
#[derive(Clone, Copy, Default)]
struct Texel {
    in_face: u32,
    in_cube: u32,
}

impl TexelMap {
    #[inline(always)]
    fn apply(self, x: u32, y: u32) -> Texel {
        let in_face = self.origin + x as i32 * self.x_step + y as i32 * self.y_step;
        Texel { in_face: in_face as u32, in_cube: (self.face_start + in_face) as u32 }
    }
}

/// A factor for each texel.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Scale {
    table: Input<f32>,
    divides: bool,
}

impl Scale {
    pub const ONE: Self = Self { table: Input::ABSENT, divides: false };

    /// Multiplies by `areas [size, size]`, alike on all faces.
    pub fn times(areas: Input<f32>) -> Self {
        Self { table: areas, divides: false }
    }

    /// Divides by `weight_sums [6, size, size]`.
    pub fn over(weight_sums: Input<f32>) -> Self {
        Self { table: weight_sums, divides: true }
    }

    /// The factors of several texels. The branches are outside the loops, so that the loads overlap.
    ///
    /// # Safety
    /// The texels must exist.
    #[inline(always)]
    unsafe fn at<const N: usize>(self, texels: &[Texel; N]) -> [f32; N] {
        let mut factors = [1.0; N];
        // SAFETY: the caller's contract.
        unsafe {
            if self.divides {
                (0..N).for_each(|i| factors[i] = recip(self.table.read(texels[i].in_cube as usize)));
            } else if self.table.is_present() {
                (0..N).for_each(|i| factors[i] = self.table.read(texels[i].in_face as usize));
            }
        }
        factors
    }
}

/// Floats in one image of a patch.
const IMAGE: u32 = 3 * PATCH_TEXELS as u32;
/// Images that a block handles at once.
const IMAGES: u32 = 4;
const THREADS: u32 = IMAGE * IMAGES;
/// Images that each thread has a share in.
const TURNS: usize = SYMMETRIES / IMAGES as usize;
/// Groups of four floats in a row, and those of a patch that each thread moves.
const ROW_QUADS: u32 = COLUMNS as u32 / 4;
const THREAD_QUADS: usize = PATCH_TEXELS * ROW_QUADS as usize / THREADS as usize;
/// Words between rows in shared memory, padded to spread a column over the banks.
const ROW_STRIDE: u32 = COLUMNS as u32 + 4;
const SHARED_BYTES: u32 = PATCH_TEXELS as u32 * ROW_STRIDE * 4;

/// The first symmetry, the texel of the patch and the channel that this thread handles on the cube map's side.
#[inline(always)]
fn image_share() -> (u32, u32, u32) {
    let index = thread::thread_idx();
    (index / IMAGE, index % IMAGE / 3, index % 3)
}

/// The images of a texel of `face` that fall to a thread whose first symmetry is `first`.
///
/// # Safety
/// `maps` must cover the face.
#[inline(always)]
unsafe fn images(maps: Table<TexelMap>, face: u32, first: u32, (x, y): (u32, u32)) -> [Texel; TURNS] {
    let mut images = [Texel::default(); TURNS];
    for turn in 0..TURNS {
        // SAFETY: the caller's contract.
        images[turn] =
            unsafe { maps.get(face as usize * SYMMETRIES + first as usize + turn * IMAGES as usize) }.apply(x, y);
    }
    images
}

/// The texel of the patch and the first of four columns that this thread handles on the rows' side.
#[inline(always)]
fn row_share(turn: usize) -> (u32, u32) {
    let quad = turn as u32 * THREADS + thread::thread_idx();
    (quad / ROW_QUADS, quad % ROW_QUADS * 4)
}

impl Patch {
    /// The column and row of the patch's texel `texel`, or of the nearest texel that is on the face.
    #[inline(always)]
    fn position(&self, texel: u32, size: u32) -> (u32, u32) {
        ((self.x + texel % PATCH as u32).min(size - 1), (self.y + texel / PATCH as u32).min(size - 1))
    }

    /// `None` if the tile's texel `texel` is outside the wedge. Otherwise the bits of a symmetry's number that name
    /// a mirror through the texel: such a symmetry only repeats another's image, and must not write it again.
    #[inline(always)]
    fn mirrors(&self, texel: u32, size: u32) -> Option<u32> {
        let x = self.x + texel % PATCH as u32;
        let y = self.y + texel / PATCH as u32;
        let mirrors = u32::from(2 * x + 1 == size) | u32::from(2 * y + 1 == size) << 1 | u32::from(x == y) << 2;
        (x <= y && 2 * y < size).then_some(mirrors)
    }
}

/// Gathers the first three channels of `cube [6, size, size, channels]`, scaled, into `folded [sources, COLUMNS]`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Fold {
    pub cube: Input<f32>,
    pub folded: Output<f32>,
    pub scale: Scale,
    /// Indexed by face and then by symmetry.
    pub maps: Table<TexelMap>,
    pub patches: Table<Patch>,
    pub patch_count: usize,
    pub size: u32,
    pub channels: u32,
}

impl Fold {
    /// # Safety
    /// The texel must exist, and `channel` be below 3.
    #[inline(always)]
    unsafe fn read(&self, texel: Texel, channel: u32) -> f32 {
        // SAFETY: the caller's contract.
        unsafe { self.cube.read((texel.in_cube * self.channels + channel) as usize) }
    }
}

impl Kernel for Fold {
    const THREADS: u32 = THREADS;
    const SHARED_BYTES: u32 = SHARED_BYTES;

    fn blocks(&self) -> usize {
        self.patch_count
    }

    #[inline(always)]
    unsafe fn gpu(&self) {
        let rows = Shared::<f32>::at(0);
        // SAFETY: positions are clamped to the face. Each shared word has one writer, before the barrier, and the
        // patch's rows are this block's.
        unsafe {
            let patch = self.patches.get(thread::block_idx() as usize);
            let (first, texel, channel) = image_share();
            let images = images(self.maps, patch.face, first, patch.position(texel, self.size));
            let mut values = [0.0; TURNS];
            (0..TURNS).for_each(|turn| values[turn] = self.read(images[turn], channel));
            let factors = self.scale.at(&images);
            for turn in 0..TURNS {
                rows.write(
                    texel * ROW_STRIDE + 3 * (first + turn as u32 * IMAGES) + channel,
                    values[turn] * factors[turn],
                );
            }
            thread::sync_threads();
            for turn in 0..THREAD_QUADS {
                let (texel, column) = row_share(turn);
                let row = patch.source(texel as usize, self.patch_count * PATCH) * COLUMNS;
                self.folded.write_wide(row + column as usize, rows.read4(texel * ROW_STRIDE + column));
            }
        }
    }

    fn tasks(&self) -> usize {
        self.patch_count
    }

    #[inline(always)]
    unsafe fn cpu(&self, task: usize) {
        // SAFETY: positions are clamped to the face, and the patch's rows are this task's.
        unsafe {
            let patch = self.patches.get(task);
            for texel in 0..PATCH_TEXELS {
                let (x, y) = patch.position(texel as u32, self.size);
                let row = patch.source(texel, self.patch_count * PATCH) * COLUMNS;
                for symmetry in 0..SYMMETRIES {
                    let image = self.maps.get(patch.face as usize * SYMMETRIES + symmetry).apply(x, y);
                    let color = [self.read(image, 0), self.read(image, 1), self.read(image, 2)];
                    let [scale] = self.scale.at(&[image]);
                    self.folded.write_array(row + 3 * symmetry, [color[0] * scale, color[1] * scale, color[2] * scale]);
                }
            }
        }
    }
}

/// Adds up the parts of `sums [tiles, parts, PATCH_TEXELS, COLUMNS]` and puts them, scaled, into
/// `cube [6, size, size, channels]`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Unfold {
    pub sums: Input<f32>,
    pub cube: Sink,
    pub scale: Scale,
    /// `[6, size, size]`: the fourth channel, if there is one.
    pub fourth: Input<f32>,
    /// Indexed by symmetry, for face 0.
    pub maps: Table<TexelMap>,
    pub tiles: Table<Patch>,
    pub tile_count: usize,
    pub parts: usize,
    pub size: u32,
    /// 1, 3 or 4.
    pub channels: u32,
}

impl Kernel for Unfold {
    const THREADS: u32 = THREADS;
    const SHARED_BYTES: u32 = SHARED_BYTES;

    fn blocks(&self) -> usize {
        self.tile_count
    }

    #[inline(always)]
    unsafe fn gpu(&self) {
        /// Parts loaded at once. A small map has few tiles and many parts, and would wait for each in turn.
        const BATCH: usize = 4;
        let index = thread::block_idx() as usize;
        let rows = Shared::<f32>::at(0);
        // SAFETY: parts are in range. Each shared word has one writer, before the barrier. Every texel of the cube
        // is the image of one texel of the wedge, under one symmetry that `mirrors` lets through.
        unsafe {
            let tile = self.tiles.get(index);
            let mut totals = [[0.0; 4]; THREAD_QUADS];
            let mut add_part = |part: usize| {
                for turn in 0..THREAD_QUADS {
                    let quad = turn * THREADS as usize + thread::thread_idx() as usize;
                    let terms =
                        self.sums.read_wide::<4>((index * self.parts + part) * PATCH_TEXELS * COLUMNS + 4 * quad);
                    for column in 0..4 {
                        totals[turn][column] += terms[column];
                    }
                }
            };
            for batch in 0..self.parts / BATCH {
                (0..BATCH).for_each(|part| add_part(batch * BATCH + part));
            }
            (self.parts / BATCH * BATCH..self.parts).for_each(add_part);
            for turn in 0..THREAD_QUADS {
                let (texel, column) = row_share(turn);
                rows.write4(texel * ROW_STRIDE + column, totals[turn]);
            }
            thread::sync_threads();

            let (first, texel, channel) = image_share();
            let Some(mirrors) = tile.mirrors(texel, self.size) else { return };
            let images = images(self.maps, 0, first, tile.position(texel, self.size));
            let mut values = self.scale.at(&images);
            let symmetry = |turn: usize| first + turn as u32 * IMAGES;
            (0..TURNS).for_each(|turn| values[turn] *= rows.read(texel * ROW_STRIDE + 3 * symmetry(turn) + channel));
            let put = |channel: u32, values: [f32; TURNS]| {
                for turn in 0..TURNS {
                    if symmetry(turn) & mirrors == 0 {
                        self.cube.put((images[turn].in_cube * self.channels + channel) as usize, [values[turn]]);
                    }
                }
            };
            if channel < self.channels {
                put(channel, values);
            }
            if self.channels == 4 && channel == 0 {
                (0..TURNS).for_each(|turn| values[turn] = self.fourth.read(images[turn].in_cube as usize));
                put(3, values);
            }
        }
    }

    fn tasks(&self) -> usize {
        self.tile_count
    }

    #[inline(always)]
    unsafe fn cpu(&self, task: usize) {
        // SAFETY: as for the GPU.
        unsafe {
            let tile = self.tiles.get(task);
            for texel in 0..PATCH_TEXELS {
                let Some(mirrors) = tile.mirrors(texel as u32, self.size) else { continue };
                let mut totals = [0.0; COLUMNS];
                for part in 0..self.parts {
                    let row = ((task * self.parts + part) * PATCH_TEXELS + texel) * COLUMNS;
                    totals.iter_mut().zip(self.sums.slice(row..row + COLUMNS)).for_each(|(total, term)| *total += term);
                }
                let (x, y) = tile.position(texel as u32, self.size);
                for symmetry in (0..SYMMETRIES).filter(|&symmetry| symmetry as u32 & mirrors == 0) {
                    let image = self.maps.get(symmetry).apply(x, y);
                    let [scale] = self.scale.at(&[image]);
                    let start = (image.in_cube * self.channels) as usize;
                    let [r, g, b] = [0, 1, 2].map(|channel| totals[3 * symmetry + channel] * scale);
                    match self.channels {
                        1 => self.cube.put(start, [r]),
                        3 => self.cube.put(start, [r, g, b]),
                        _ => self.cube.put(start, [r, g, b, self.fourth.read(image.in_cube as usize)]),
                    }
                }
            }
        }
    }
}
