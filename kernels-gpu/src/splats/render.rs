//! Projection fused with the harmonics and with packing, and its backward pass.

use glam::{Vec2, Vec3};

use super::basis::MAX_DEGREE;
use super::bins::Intake;
use super::harmonics::{Coefficients, Reading, kernel_by_degree};
use super::pack::GradientRows;
use super::project::{Pair, Upstream};
use super::projection::{CameraGradient, Ellipse, GaussianGradient, Scene};
use super::splat::Splat;
use crate::buffer::{Input, Output};
use crate::math::float;

/// Makes the splats, and their padded colours if the coefficients are present.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ProjectSplats {
    pub scene: Scene,
    pub coefficients: Coefficients,
    pub intake: Intake,
    /// May be absent.
    pub radii: Output<i32>,
    pub colors: Output<f32>,
    pub color_stride: usize,
    pub with_depth: bool,
}

impl ProjectSplats {
    /// # Safety
    /// The row must be in range and this thread's.
    #[inline(always)]
    unsafe fn row(&self, row: usize, reading: Reading) {
        let scene = &self.scene;
        // SAFETY: the caller's contract.
        unsafe {
            let gaussian = scene.gaussian(row);
            for view in 0..scene.views {
                let pair = view * scene.count + row;
                let camera = scene.camera(view);
                let projection = scene.project(&gaussian, &camera);
                let radii = scene.radii(&gaussian, &camera, &projection);
                let Ellipse { mean, depth, conic, compensation } = projection.ellipse;
                let splat = radii.and(Splat::new(mean, conic, depth, gaussian.opacity * compensation));
                if self.radii.is_present() {
                    self.radii.write_wide(2 * pair, radii.unwrap_or_default());
                }
                if self.intake.admit(view, pair, splat, depth) && self.coefficients.values.is_present() {
                    self.shade(row, pair, camera.direction_to(gaussian.mean), reading, depth);
                }
            }
        }
    }

    /// # Safety
    /// The pair must be of this row, and this thread's.
    #[inline(always)]
    unsafe fn shade(&self, row: usize, pair: usize, direction: Vec3, reading: Reading, depth: f32) {
        let start = pair * self.color_stride;
        let channels = self.coefficients.channels;
        let padding = |channel| if self.with_depth && channel == channels { depth } else { 0.0 };
        let mut first = [padding(0), padding(1), padding(2), padding(3)];
        // SAFETY: the caller's contract.
        unsafe {
            self.coefficients.evaluate(row, direction, reading, |channel, value| {
                let color = float::positive_part(value + 0.5);
                first = core::array::from_fn(|slot| if slot == channel { color } else { first[slot] });
                if channel >= 4 {
                    self.colors.write(start + channel, color);
                }
            });
            self.colors.write_wide(start, first);
            (channels.max(4)..self.color_stride)
                .for_each(|channel| self.colors.write(start + channel, padding(channel)));
        }
    }
}

kernel_by_degree!(ProjectSplats, |kernel| kernel.scene.count, 0);

/// The gradient rows of blending, as the upstream of projection.
///
/// With coefficients, it leaves in each row what [`CoefficientGradients`](super::CoefficientGradients) needs: the
/// direction in the first floats, and no gradient for a channel that was clamped.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct SplatGradients {
    pub rows: GradientRows,
    pub coefficients: Coefficients,
    pub colors: Input<f32>,
    pub color_stride: usize,
    pub with_depth: bool,
}

impl Upstream for SplatGradients {
    const DEGREES: u32 = MAX_DEGREE + 1;

    fn reading(&self) -> Reading {
        self.coefficients.reading()
    }

    #[inline(always)]
    fn prefetch(&self, index: usize) {
        crate::gpu::memory::prefetch(self.rows.values.address(index * self.rows.stride, 1).cast());
    }

    #[inline(always)]
    unsafe fn backward(&self, pair: &Pair<'_>, sums: &mut GaussianGradient) -> CameraGradient {
        let Pair { scene, gaussian, ref camera, row, index, reading } = *pair;
        let rows = &self.rows;
        // SAFETY: the gradient row is this thread's. One that is not all 0 is of a splat that was blended, and so has a
        // colour.
        unsafe {
            let d = rows.splat(index);
            let mut is_blended = (d.mean != Vec2::ZERO) | (d.conic != Vec3::ZERO) | (d.log_opacity != 0.0);
            // A constant spares the registers of an unrolled loop.
            for quad in 0..if reading.is_wide { 1 } else { self.color_stride / 4 } {
                let d_colors = rows.values.read_wide::<4>(rows.color_index(index, 4 * quad));
                is_blended |= d_colors.iter().fold(false, |any, &d_color| any | (d_color != 0.0));
            }
            if !is_blended {
                return [Vec3::ZERO; 4];
            }

            let mut d_direction = Vec3::ZERO;
            if self.coefficients.values.is_present() {
                let direction = camera.direction_to(gaussian.mean);
                d_direction = self.coefficients.direction_gradient(row, direction, reading, |channel| {
                    let d_color = rows.values.read(rows.color_index(index, channel));
                    let is_clamped = self.colors.read(index * self.color_stride + channel) <= 0.0;
                    if is_clamped {
                        rows.values.write(rows.color_index(index, channel), 0.0);
                    }
                    if is_clamped { 0.0 } else { d_color }
                });
                rows.values.write_wide(index * rows.stride, [direction.x, direction.y, direction.z, 0.0]);
            }

            let projection = scene.project(gaussian, camera);
            let d_ellipse = Ellipse {
                mean: d.mean,
                depth: if self.with_depth {
                    rows.values.read(rows.color_index(index, self.coefficients.channels))
                } else {
                    0.0
                },
                conic: d.conic,
                compensation: d.log_opacity * float::recip(projection.ellipse.compensation),
            };
            sums.opacity += d.log_opacity * float::recip(gaussian.opacity);
            sums.mean += d_direction;
            let mut d_camera = scene.project_backward(gaussian, camera, &projection, &d_ellipse, sums);
            camera.direction_backward(d_direction, &mut d_camera);
            d_camera
        }
    }
}
