//! The compositors. A thread, or a team of them, takes a pixel, and reads the features in their packed form.

use super::blend::{BATCH, Front, NORMALIZED, OVER, PerSlot, WEIGHTED, alphas_backward};
use super::planes::multiply_add;
use super::warm::warm;
use super::{Pixels, Planes, Teams, is_filled};
use crate::accumulator::Accumulator;
use crate::buffer::{Input, Output, Sink};
use crate::gpu::warp;
use crate::kernel::ItemKernel;

/// What both passes read.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Layers {
    pub pixels: Pixels,
    pub teams: Teams,
    pub points: u32,
    /// `[points, quads, 4]`.
    pub features: Input<f32>,
    pub indices: Input<i32>,
    pub index_planes: Planes,
    pub alphas: Input<f32>,
    pub alpha_planes: Planes,
}

struct Batch {
    /// Negative in an empty slot.
    points: [i32; BATCH],
    alphas: PerSlot,
    any_filled: bool,
}

impl Layers {
    #[inline(always)]
    fn batches(&self) -> u32 {
        self.index_planes.len.div_ceil(BATCH as u32)
    }

    /// # Safety
    /// The pixel and the batch must be in range.
    #[inline(always)]
    unsafe fn batch(&self, pixel: [usize; 3], number: u32) -> Batch {
        let first = number * BATCH as u32;
        let indices = &self.index_planes;
        let alphas = &self.alpha_planes;
        // SAFETY: the caller passes a pixel and a batch in range.
        let mut batch = unsafe {
            Batch {
                points: indices.read(self.indices, indices.list(pixel), first),
                alphas: alphas.read(self.alphas, alphas.list(pixel), first),
                any_filled: false,
            }
        };
        for slot in 0..BATCH {
            let filled = is_filled(batch.points[slot], self.points) & ((slot as u32) < indices.present::<BATCH>(first));
            batch.points[slot] = if filled { batch.points[slot] } else { -1 };
            batch.alphas[slot] = if filled { batch.alphas[slot] } else { 0.0 };
            batch.any_filled |= filled;
        }
        batch
    }

    /// `tables` are packed like the features.
    ///
    /// # Safety
    /// The pixel must be in range.
    #[inline(always)]
    unsafe fn warm<const TABLES: usize>(&self, pixel: [usize; 3], tables: [Input<f32>; TABLES]) {
        let tables = tables.map(|table| (table, 4 * self.teams.quads as usize));
        // SAFETY: the caller passes a pixel in range.
        unsafe { warm(&self.pixels, pixel, (self.indices, &self.index_planes), self.points, tables) }
    }

    /// # Safety
    /// The quad must be in range, and the batch have a filled slot.
    #[inline(always)]
    unsafe fn gather(&self, batch: &Batch, quad: u32) -> [[f32; 4]; BATCH] {
        let mut features = [[0.0; 4]; BATCH];
        for slot in 0..BATCH {
            let point = batch.points[slot].max(0) as u32;
            // SAFETY: the caller passes a quad in range and a batch with a filled slot, so the first point exists.
            features[slot] = unsafe { self.features.read_stepped(4 * quad as usize, point, 16 * self.teams.quads) };
        }
        features
    }
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Composite<const BLEND: u8> {
    pub layers: Layers,
    pub image: Output<f32>,
    pub image_planes: Planes,
}

impl<const BLEND: u8> ItemKernel for Composite<BLEND> {
    const ITEMS_PER_TASK: usize = 1024;
    const MIN_RESIDENT_BLOCKS: u32 = 3;

    fn items(&self) -> usize {
        self.layers.teams.threads(self.layers.pixels.count)
    }

    #[inline(always)]
    unsafe fn item(&self, item: usize) {
        let Self { layers, image, image_planes } = self;
        let pixel = layers.pixels.locate(layers.teams.team(item));
        let mut quad = layers.teams.member(item);
        // SAFETY: the pixel, the batches and the quads are in range, and the pixel's quads this item's.
        unsafe {
            layers.warm(pixel, [layers.features]);
            while quad < layers.teams.quads {
                let mut sums = [0.0; 4];
                let mut front = Front::<BLEND>::START;
                for number in 0..layers.batches() {
                    let batch = layers.batch(pixel, number);
                    if batch.any_filled {
                        let features = layers.gather(&batch, quad);
                        let visibility = front.pass(&batch.alphas);
                        for slot in 0..BATCH {
                            if batch.points[slot] >= 0 {
                                for lane in 0..4 {
                                    sums[lane] += batch.alphas[slot] * visibility[slot] * features[slot][lane];
                                }
                            }
                        }
                    }
                }
                let scaled = sums.map(|sum| sum * front.scale());
                image_planes.put(Sink::set(*image), image_planes.list(pixel), 4 * quad, scaled);
                quad += layers.teams.size();
            }
        }
    }
}

/// It goes through all batches but the last from the front, then through all of them from the back.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct CompositeBackward<const BLEND: u8> {
    pub layers: Layers,
    pub d_image: Input<f32>,
    pub d_image_planes: Planes,
    /// Packed like the features.
    pub d_features: Accumulator,
    pub d_alphas: Sink,
    pub d_alpha_planes: Planes,
    /// Scratch of the shape that [`CompositeBackward::checkpoint_shape`] gives.
    pub checkpoints: Output<f32>,
}

impl<const BLEND: u8> CompositeBackward<BLEND> {
    /// The transmittance in front of each batch but the first and the last: `[items, batches - 2]`.
    pub fn checkpoint_shape(layers: &Layers) -> [usize; 2] {
        let threads = layers.teams.threads(layers.pixels.count).next_multiple_of(warp::SIZE as usize);
        [threads, if BLEND == OVER { layers.batches().saturating_sub(2) as usize } else { 0 }]
    }

    /// # Safety
    /// The pixel and the quad must be in range.
    #[inline(always)]
    unsafe fn upstream(&self, pixel: [usize; 3], quad: u32) -> [f32; 4] {
        // SAFETY: the caller passes a pixel and a quad in range.
        unsafe { self.d_image_planes.read_padded(self.d_image, self.d_image_planes.list(pixel), 4 * quad) }
    }

    /// The whole warp must call it together.
    ///
    /// # Safety
    /// The pixel and the quad must be in range, and the batch be that pixel's.
    #[inline(always)]
    unsafe fn dots(&self, pixel: [usize; 3], mut quad: u32, batch: &Batch) -> PerSlot {
        let teams = &self.layers.teams;
        let mut dots = [0.0; BATCH];
        while batch.any_filled && quad < teams.quads {
            // SAFETY: the pixel and the quad are in range, and a slot is filled.
            let (upstream, features) = unsafe { (self.upstream(pixel, quad), self.layers.gather(batch, quad)) };
            for slot in 0..BATCH {
                let [x, y, z, w]: [f32; 4] = core::array::from_fn(|lane| upstream[lane] * features[slot][lane]);
                dots[slot] += if batch.points[slot] >= 0 { x + y + z + w } else { 0.0 };
            }
            quad += teams.size();
        }
        teams.sum(&mut dots);
        dots
    }

    /// # Safety
    /// The pixel and the quad must be in range, and the batch be that pixel's.
    #[inline(always)]
    unsafe fn scatter(&self, pixel: [usize; 3], mut quad: u32, batch: &Batch, weights: &PerSlot) {
        // SAFETY: the pixel and the quad are in range, and so is the point of a filled slot.
        unsafe {
            while batch.any_filled && quad < self.layers.teams.quads {
                let upstream = self.upstream(pixel, quad);
                for slot in 0..BATCH {
                    if batch.points[slot] >= 0 {
                        let terms = upstream.map(|upstream| weights[slot] * upstream);
                        let place =
                            multiply_add(batch.points[slot] as u32, 4 * self.layers.teams.quads, 4 * quad as usize);
                        self.d_features.add_wide(place, terms);
                    }
                }
                quad += self.layers.teams.size();
            }
        }
    }
}

#[inline(always)]
fn blend(alphas: &PerSlot, dots: &PerSlot) -> f32 {
    (0..BATCH).map(|slot| alphas[slot] * dots[slot]).sum()
}

impl<const BLEND: u8> ItemKernel for CompositeBackward<BLEND> {
    const ITEMS_PER_TASK: usize = 1024;
    const MIN_RESIDENT_BLOCKS: u32 = 2;

    /// Whole warps, for the sums over teams. The spare items follow the last pixel and write no gradient.
    fn items(&self) -> usize {
        Self::checkpoint_shape(&self.layers)[0]
    }

    #[inline(always)]
    unsafe fn item(&self, item: usize) {
        let layers = &self.layers;
        let team = layers.teams.team(item);
        let member = layers.teams.member(item);
        let batches = layers.batches();
        let is_spare = team >= layers.pixels.count;
        let pixel = layers.pixels.locate(team.min(layers.pixels.count - 1));
        let checkpoint = |number: u32| item * (batches - 2) as usize + (number - 1) as usize;
        let mut front = Front::<BLEND>::START;
        let mut blended = 0.0;
        let mut displaced = 0.0;
        // SAFETY: the pixel and the batches are in range. The checkpoints are this item's, and the pixel's alphas its
        // first member's. The branches around `dots` are the same in the whole grid.
        unsafe {
            layers.warm(pixel, [layers.features, self.d_features.target.as_input()]);
            for number in 0..if BLEND == WEIGHTED { 0 } else { batches.saturating_sub(1) } {
                let batch = layers.batch(pixel, number);
                if BLEND == OVER && number > 0 {
                    self.checkpoints.write(checkpoint(number), front.0);
                }
                front.pass(&batch.alphas);
                if BLEND == NORMALIZED && self.d_alphas.is_wanted() {
                    blended += blend(&batch.alphas, &self.dots(pixel, member, &batch));
                }
            }
            for number in (0..batches).rev() {
                let batch = layers.batch(pixel, number);
                let is_last = number + 1 == batches;
                let mut visibility = [1.0; BATCH];
                if BLEND == OVER {
                    if !is_last {
                        front =
                            if number == 0 { Front::START } else { Front(self.checkpoints.read(checkpoint(number))) };
                    }
                    visibility = front.pass(&batch.alphas);
                } else if BLEND == NORMALIZED {
                    if is_last {
                        front.pass(&batch.alphas);
                    }
                    visibility = [front.scale(); BATCH];
                }
                if self.d_features.is_wanted() && !is_spare {
                    self.scatter(
                        pixel,
                        member,
                        &batch,
                        &core::array::from_fn(|slot| batch.alphas[slot] * visibility[slot]),
                    );
                }
                if self.d_alphas.is_wanted() {
                    let dots = self.dots(pixel, member, &batch);
                    if BLEND == NORMALIZED && is_last {
                        displaced = front.dilution(blended + blend(&batch.alphas, &dots));
                    }
                    let mut d_alphas = alphas_backward::<BLEND>(&batch.alphas, &visibility, &dots, &mut displaced);
                    for slot in 0..BATCH {
                        let counts = (batch.points[slot] >= 0) & (self.layers.teams.quads > 0);
                        d_alphas[slot] = if counts { d_alphas[slot] } else { 0.0 };
                    }
                    if member == 0 && !is_spare {
                        let planes = &self.d_alpha_planes;
                        planes.put(self.d_alphas, planes.list(pixel), number * BATCH as u32, d_alphas);
                    }
                }
            }
        }
    }
}
