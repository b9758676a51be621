//! A warp takes a ray, 32 steps at a time.

use glam::Vec3;

use super::{Pixel, Render, RenderBackward, Scene};
use crate::gpu::shared::Shared;
use crate::gpu::{thread, warp};
use crate::math::float::sigmoid;
use crate::volume::composite::{Front, goes_on, scan_backward, scan_forward};
use crate::volume::lattice::{Channels, NodeSum, Position};
use crate::volume::ray::Path;

/// A position and four gradients for each lane's sample, in 16 bytes each.
pub const STAGE_BYTES: u32 = 2 * 16 * warp::SIZE;
/// Its place among those gradients, after the colour's.
const DENSITY_CHANNEL: u32 = 3;

/// A lane's step.
struct Sample {
    step: u32,
    position: Position,
    /// 0 unless it is kept.
    alpha: f32,
    alpha_by_raw: f32,
    kept: bool,
    front: Front,
}

impl Sample {
    /// Takes `transmittance` through the 32 steps from `first` on. `None`, in all lanes, if none of them is kept.
    #[inline(always)]
    unsafe fn take(scene: &Scene, path: &Path, first: u32, transmittance: &mut f32) -> Option<Self> {
        let step = first + warp::lane_id();
        let (point, occupancy) = (path.point(step), &scene.occupancy);
        // SAFETY: the mask is present, and the node its own.
        let occupied = !occupancy.mask.is_present() || unsafe { occupancy.holds(occupancy.node(point)) };
        let live = occupied & (step < path.steps);
        if warp::ballot(live) == 0 {
            return None;
        }
        let position = scene.lattice.locate(point);
        // SAFETY: the cell is the lattice's.
        let alpha =
            scene.opacity.of(if live { unsafe { scene.raw_density(&scene.lattice.cell(position)) } } else { 0.0 });
        let kept = live & scene.keeps(alpha.value);
        if warp::ballot(kept) == 0 {
            return None;
        }
        let (alpha, alpha_by_raw) = (if kept { alpha.value } else { 0.0 }, alpha.by_raw);
        Some(Self { step, position, alpha, alpha_by_raw, kept, front: scan_forward(alpha, scene.stop, transmittance) })
    }

    /// Its weight and colour, if it shows.
    #[inline(always)]
    unsafe fn shade(&self, scene: &Scene) -> Option<(f32, Vec3)> {
        let weight = self.front.transmittance * self.alpha;
        if self.kept & self.front.used & scene.keeps(weight) {
            // SAFETY: the cell is the lattice's.
            let [red, green, blue] = unsafe { scene.raw_color(&scene.lattice.cell(self.position)) };
            Some((weight, Vec3::new(sigmoid(red), sigmoid(green), sigmoid(blue))))
        } else {
            None
        }
    }
}

#[inline(always)]
pub unsafe fn forward(render: &Render, ray: usize) {
    let (scene, mut pixel, mut transmittance, mut first) = (&render.scene, Pixel::default(), 1.0, 0);
    // SAFETY: the caller passes a ray of this warp's own.
    unsafe {
        let path = scene.path(ray);
        while first < path.steps && goes_on(transmittance, scene.stop) {
            if let Some(sample) = Sample::take(scene, &path, first, &mut transmittance)
                && let Some((weight, color)) = sample.shade(scene)
            {
                pixel.add(weight, color, path.t(sample.step));
            }
            first += warp::SIZE;
        }
        let rgb = Vec3::new(warp::sum(pixel.rgb.x), warp::sum(pixel.rgb.y), warp::sum(pixel.rgb.z));
        let pixel = Pixel { rgb, depth: warp::sum(pixel.depth) };
        if warp::lane_id() == 0 {
            render.put(ray, pixel, transmittance);
        }
    }
}

/// Some steps of a ray, and the transmittance before them.
#[derive(Clone, Copy)]
struct Stretch {
    first: u32,
    end: u32,
    transmittance: f32,
}

/// A stretch cut into at most 32 pieces of `LEN` steps, to be taken from back to front. Lane `i` holds the
/// transmittance before piece `i`, so this takes no memory.
struct Checkpoints<const LEN: u32> {
    whole: Stretch,
    /// A bit for each piece that is still to be taken, and that may hold samples.
    pending: u32,
}

impl<const LEN: u32> Checkpoints<LEN> {
    /// Marches up to the last piece, which is not at all if there is only one. The stretch is not empty.
    #[inline(always)]
    unsafe fn record(scene: &Scene, path: &Path, whole: Stretch) -> Self {
        let (last, mut offset, mut transmittance) = ((whole.end - whole.first - 1) / LEN, 0, whole.transmittance);
        let mut checkpoints = Self { whole, pending: 0 };
        while offset < last * LEN && goes_on(transmittance, scene.stop) {
            // SAFETY: the caller passes the scene's own path.
            if unsafe { Sample::take(scene, path, whole.first + offset, &mut transmittance) }.is_some() {
                checkpoints.pending |= 1 << (offset / LEN);
                if warp::lane_id() > offset / LEN {
                    checkpoints.whole.transmittance = transmittance;
                }
            }
            offset += warp::SIZE;
        }
        checkpoints.pending |= u32::from(goes_on(transmittance, scene.stop)) << last;
        checkpoints
    }

    #[inline(always)]
    fn pop(&mut self) -> Option<Stretch> {
        let piece = self.pending.checked_ilog2()?;
        self.pending ^= 1 << piece;
        let (first, transmittance) = (self.whole.first + piece * LEN, warp::shuffle(self.whole.transmittance, piece));
        Some(Stretch { first, end: self.whole.end.min(first + LEN), transmittance })
    }
}

/// Hands the gradients of samples to the grids. Each lane follows one corner in one channel along the ray, so a node
/// gets one atomic from each ray, and the channels of a node go out in one transaction.
struct Spreader<'a> {
    pass: &'a RenderBackward,
    sum: NodeSum<1>,
}

impl Spreader<'_> {
    #[inline(always)]
    fn emitter(pass: &RenderBackward) -> impl FnOnce(u32, [f32; 1]) {
        #[inline(always)]
        |node, sum| {
            let channel = warp::lane_id() % 4;
            // SAFETY: the node is a corner's, and so the lattice's.
            unsafe {
                if channel == DENSITY_CHANNEL {
                    Channels::ALL.add(&pass.d_density, node, sum);
                } else {
                    Channels { first: channel, count: 3 }.add(&pass.d_color, node, sum);
                }
            }
        }
    }

    /// Takes in the sample of each lane where it `counts`, from back to front.
    #[inline(always)]
    fn spread(&mut self, [x, y, z]: [f32; 3], gradients: [f32; 4], counts: bool) {
        let (lane, start) = (warp::lane_id(), thread::thread_idx() / warp::SIZE * STAGE_BYTES);
        let (staged_cells, staged_gradients) = (Shared::at(start), Shared::at(start + STAGE_BYTES / 2));
        let mut pending = warp::ballot(counts);
        // SAFETY: the stage is this warp's, and barriers part its writes from its reads.
        unsafe {
            staged_cells.write4(4 * lane, [x, y, z, 0.0]);
            staged_gradients.write4(4 * lane, gradients);
            warp::sync_warp();
            while let Some(sample) = pending.checked_ilog2() {
                pending ^= 1 << sample;
                let ([x, y, z, _], gradient) =
                    (staged_cells.read4(4 * sample), staged_gradients.read(4 * sample + lane % 4));
                let (node, weight) = self.pass.scene.lattice.corner([x, y, z], lane / 4);
                self.sum.push(node, [weight * gradient], Self::emitter(self.pass));
            }
            warp::sync_warp();
        }
    }
}

/// Marches forward through the densities alone to record checkpoints, then back over the steps that hold samples.
#[inline(always)]
pub unsafe fn backward(pass: &RenderBackward, ray: usize) {
    const SHORT: u32 = warp::SIZE;
    const MEDIUM: u32 = SHORT * warp::SIZE;
    const LONG: u32 = MEDIUM * warp::SIZE;
    const { assert!((LONG * warp::SIZE) as usize == super::MAX_STEPS) };
    let (scene, mut spreader) = (&pass.scene, Spreader { pass, sum: NodeSum::EMPTY });
    // SAFETY: the caller passes a ray in range.
    unsafe {
        let (path, (d_pixel, mut behind)) = (scene.path(ray), pass.upstream(ray));
        if path.steps == 0 {
            return;
        }
        let mut long =
            Checkpoints::<LONG>::record(scene, &path, Stretch { first: 0, end: path.steps, transmittance: 1.0 });
        while let Some(stretch) = long.pop() {
            let mut medium = Checkpoints::<MEDIUM>::record(scene, &path, stretch);
            while let Some(stretch) = medium.pop() {
                let mut short = Checkpoints::<SHORT>::record(scene, &path, stretch);
                while let Some(Stretch { first, mut transmittance, .. }) = short.pop() {
                    let Some(sample) = Sample::take(scene, &path, first, &mut transmittance) else { continue };
                    let (d_weight, d_color) = match sample.shade(scene) {
                        Some((weight, color)) => d_pixel.add_backward(weight, color, path.t(sample.step)),
                        None => (0.0, Vec3::ZERO),
                    };
                    let d_density =
                        scan_backward(sample.alpha, sample.front, d_weight, &mut behind) * sample.alpha_by_raw;
                    let counts = sample.kept & sample.front.used & sample.position.reached;
                    spreader.spread(sample.position.cells, [d_color.x, d_color.y, d_color.z, d_density], counts);
                }
            }
        }
    }
    spreader.sum.flush(Spreader::emitter(pass));
}
