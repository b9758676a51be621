//! A task takes its rays in turn, and each in tiles of occupied steps. Arithmetic and lookups are in separate loops,
//! so that the former vectorise.

use core::ops::Range;
use std::vec::Vec;

use glam::Vec3;

use super::{Pixel, Render, RenderBackward, Scene};
use crate::math::float;
use crate::math::over::{self, clearness};
use crate::volume::composite::goes_on;
use crate::volume::lattice::{CellTile, Channels, TILE};
use crate::volume::ray::{Path, PathGradient};

/// Steps that are tested for occupancy together.
const STRIDE: u32 = TILE as u32;

/// A step that dims its ray.
#[derive(Clone, Copy, Default)]
struct Sample {
    step: u32,
    /// Where the tile holds its cell.
    slot: u32,
    alpha: f32,
    alpha_by_raw: f32,
    transmittance: f32,
}

impl Sample {
    #[inline(always)]
    fn weight(&self) -> f32 {
        self.transmittance * self.alpha
    }
}

/// Lists the occupied steps among the `STRIDE` from `first` on, and gives their number.
///
/// # Safety
/// The scene's occupancy mask must be absent, or as large as it states.
#[inline(always)]
unsafe fn occupied_steps(scene: &Scene, path: &Path, first: u32, steps: &mut [u32; TILE]) -> usize {
    let len = STRIDE.min(path.steps - first) as usize;
    let occupancy = &scene.occupancy;
    if !occupancy.mask.is_present() {
        *steps = core::array::from_fn(|slot| first + slot as u32);
        return len;
    }
    let mut nodes = [0; TILE];
    let mut count = 0;
    for slot in 0..CellTile::padded(len) {
        nodes[slot] = occupancy.node(path.point(first + slot as u32));
    }
    for slot in 0..len {
        steps[count % TILE] = first + slot as u32;
        // SAFETY: the mask is present, and the node its own.
        count += usize::from(unsafe { occupancy.holds(nodes[slot]) });
    }
    count
}

/// Hands `visit` the ray's samples from front to back, a tile at a time, and gives the final transmittance.
///
/// # Safety
/// The path must come from this scene.
#[inline(always)]
unsafe fn march(scene: &Scene, path: &Path, tile: &mut CellTile, mut visit: impl FnMut(&CellTile, &[Sample])) -> f32 {
    let mut steps = [0; TILE];
    let mut samples = [Sample::default(); TILE];
    let [mut raws, mut alphas, mut alphas_by_raw] = [[0.0; TILE]; 3];
    let mut transmittance = 1.0;
    for first in (0..path.steps).step_by(STRIDE as usize) {
        // SAFETY: the caller passes the scene's own path.
        let len = unsafe { occupied_steps(scene, path, first, &mut steps) }.min(TILE);
        if len == 0 {
            continue;
        }
        tile.fill(&scene.lattice, len, |slot| path.point(steps[slot]));
        for slot in 0..len {
            // SAFETY: the cell is the lattice's.
            raws[slot] = unsafe { scene.raw_density(&tile.get(slot)) };
        }
        for slot in 0..CellTile::padded(len) {
            let alpha = scene.opacity.of(raws[slot]);
            (alphas[slot], alphas_by_raw[slot]) = (alpha.value, alpha.by_raw);
        }
        let mut count = 0;
        for slot in 0..len {
            let step = steps[slot];
            let alpha = alphas[slot];
            let alpha_by_raw = alphas_by_raw[slot];
            if scene.keeps(alpha) && goes_on(transmittance, scene.stop) {
                samples[count % TILE] = Sample { step, slot: slot as u32, alpha, alpha_by_raw, transmittance };
                transmittance *= clearness(alpha);
                count += 1;
            }
        }
        visit(tile, &samples[..count]);
        if !goes_on(transmittance, scene.stop) {
            break;
        }
    }
    transmittance
}

/// Finds the colours of those of a tile's samples that show.
///
/// # Safety
/// The tile must hold cells of the scene's lattice.
#[inline(always)]
unsafe fn shade(scene: &Scene, tile: &CellTile, samples: &[Sample], colors: &mut [[f32; 3]; TILE]) {
    for (sample, color) in samples.iter().zip(colors.iter_mut()) {
        let shows = scene.keeps(sample.weight());
        // SAFETY: the caller passes cells of the lattice.
        *color = if shows { unsafe { scene.raw_color(&tile.get(sample.slot as usize)) } } else { [0.0; 3] };
    }
    for value in &mut colors.as_flattened_mut()[..(3 * samples.len()).next_multiple_of(8)] {
        *value = float::sigmoid(*value);
    }
}

/// # Safety
/// The rays must be in range and this task's.
#[inline(always)]
pub unsafe fn forward(render: &Render, rays: Range<usize>) {
    let scene = &render.scene;
    let mut tile = CellTile::EMPTY;
    let mut colors = [[0.0; 3]; TILE];
    for ray in rays {
        // SAFETY: the caller passes rays of its own.
        unsafe {
            let path = scene.path(ray);
            let mut pixel = Pixel::default();
            let transmittance = march(
                scene,
                &path,
                &mut tile,
                #[inline(always)]
                |tile, samples| {
                    shade(scene, tile, samples, &mut colors);
                    // Summed apart, so that long rays keep their precision.
                    let mut part = Pixel::default();
                    for (sample, &color) in samples.iter().zip(&colors) {
                        if scene.keeps(sample.weight()) {
                            part.add(sample.weight(), color.into(), path.t(sample.step));
                        }
                    }
                    pixel = Pixel { rgb: pixel.rgb + part.rgb, depth: pixel.depth + part.depth };
                },
            );
            render.put(ray, pixel, transmittance);
        }
    }
}

/// Keeps the samples of one ray at a time, to go back over them.
///
/// # Safety
/// The rays must be in range and this task's.
#[inline(always)]
pub unsafe fn backward<const RAYS: bool>(pass: &RenderBackward<RAYS>, rays: Range<usize>) {
    let scene = &pass.scene;
    let mut tile = CellTile::EMPTY;
    let mut colors = [[0.0; 3]; TILE];
    let mut kept = Vec::new();
    let mut steps = [0; TILE];
    for ray in rays {
        // SAFETY: the caller passes rays of its own, and all cells are the lattice's.
        unsafe {
            let path = scene.path(ray);
            let (d_pixel, mut behind) = pass.upstream(ray);
            let mut d_path = PathGradient::default();
            kept.clear();
            march(scene, &path, &mut tile, |_, samples| kept.extend_from_slice(samples));
            for samples in kept.rchunks_mut(TILE) {
                for (slot, sample) in samples.iter_mut().enumerate() {
                    (steps[slot], sample.slot) = (sample.step, slot as u32);
                }
                tile.fill(&scene.lattice, samples.len(), |slot| path.point(steps[slot]));
                shade(scene, &tile, samples, &mut colors);
                for (slot, sample) in samples.iter().enumerate().rev() {
                    let cell = tile.get(slot);
                    let mut d_weight = 0.0;
                    let mut d_color = Vec3::ZERO;
                    let shows = scene.keeps(sample.weight());
                    if shows {
                        (d_weight, d_color) = d_pixel.add_backward(
                            sample.weight(),
                            pass.if_seen(colors[slot].into()),
                            path.t(sample.step),
                        );
                        cell.spread(&pass.d_color, Channels::ALL, d_color.to_array());
                    }
                    let d_density = over::d_alpha(sample.transmittance, d_weight, behind) * sample.alpha_by_raw;
                    cell.spread(&pass.d_density, Channels::ALL, [d_density]);
                    behind = over::in_front(sample.alpha, d_weight, behind);
                    if RAYS {
                        let position = scene.lattice.locate(path.point(sample.step));
                        let d_t = if shows { d_pixel.depth * sample.weight() } else { 0.0 };
                        d_path.add(sample.step, pass.point_backward(position, d_density, d_color, shows), d_t);
                    }
                }
            }
            if RAYS {
                pass.put_ray(ray, &path, &d_path);
            }
        }
    }
}
