//! The kernels of projection. A thread takes a Gaussian through every view.

use glam::Vec3;

use super::harmonics::Reading;
use super::lens::Model;
use super::projection::{Camera, CameraGradient, Ellipse, Gaussian, GaussianGradient, Scene};
use super::target::Target;
use crate::buffer::{Input, Output, Sink};
use crate::gpu::form::{self, Form};
use crate::gpu::{memory, thread, warp};
use crate::kernel::{ItemKernel, Kernel, task_range};

/// Each output is `[V, N, ..]`, or absent.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Project {
    pub scene: Scene,
    pub radii: Output<i32>,
    pub means2d: Output<f32>,
    pub depths: Output<f32>,
    pub conics: Output<f32>,
    pub compensations: Output<f32>,
}

impl ItemKernel for Project {
    fn items(&self) -> usize {
        self.scene.count
    }

    #[inline(always)]
    unsafe fn item(&self, index: usize) {
        let scene = &self.scene;
        // SAFETY: the Gaussian's row in each view is this item's.
        unsafe {
            let gaussian = scene.gaussian(index);
            for view in 0..scene.views {
                let pair = view * scene.count + index;
                let camera = scene.camera(view);
                let projection = scene.project(&gaussian, &camera);
                let radii = scene.radii(&gaussian, &camera, &projection);
                let ellipse = if radii.is_some() { projection.ellipse } else { Ellipse::default() };
                if self.radii.is_present() {
                    self.radii.write_wide(2 * pair, radii.unwrap_or_default());
                }
                Sink::set(self.means2d).put_wide(2 * pair, ellipse.mean.to_array());
                Sink::set(self.depths).put(pair, [ellipse.depth]);
                Sink::set(self.conics).put(3 * pair, ellipse.conic.to_array());
                Sink::set(self.compensations).put(pair, [ellipse.compensation]);
            }
        }
    }
}

/// One Gaussian in one view.
pub struct Pair<'a> {
    pub scene: &'a Scene,
    pub gaussian: &'a Gaussian,
    pub camera: Camera,
    /// The Gaussian's row.
    pub row: usize,
    /// Its place among those of all views.
    pub index: usize,
    /// Of the harmonics.
    pub reading: Reading,
}

/// Where the gradients of the ellipses come from.
pub trait Upstream: Copy + Sync {
    /// The number of degrees that [`Upstream::reading`] may have.
    const DEGREES: u32 = 1;

    fn reading(&self) -> Reading {
        Reading::default()
    }

    /// Asks the GPU's cache for what [`Upstream::backward`] will read of a pair that is in range.
    fn prefetch(&self, index: usize);

    /// Adds the pair's share to `sums`, and returns the camera's.
    ///
    /// # Safety
    /// The pair must be in range and this thread's.
    unsafe fn backward(&self, pair: &Pair<'_>, sums: &mut GaussianGradient) -> CameraGradient;
}

/// The upstream gradients of [`Project`], each of which may be absent.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct EllipseGradients {
    pub means2d: Input<f32>,
    pub depths: Input<f32>,
    pub conics: Input<f32>,
    pub compensations: Input<f32>,
}

/// Row `index`, or zeros if the buffer is absent.
///
/// # Safety
/// The row must be in bounds, unless the buffer is absent.
#[inline(always)]
pub(super) unsafe fn row_or_zeros<const N: usize>(buffer: Input<f32>, index: usize) -> [f32; N] {
    // SAFETY: the caller's contract.
    if buffer.is_present() { unsafe { buffer.read_chunk(N * index) } } else { [0.0; N] }
}

impl Upstream for EllipseGradients {
    #[inline(always)]
    fn prefetch(&self, index: usize) {
        for (buffer, width) in [(self.means2d, 2), (self.depths, 1), (self.conics, 3), (self.compensations, 1)] {
            if buffer.is_present() {
                memory::prefetch(buffer.address(width * index, 1).cast());
            }
        }
    }

    #[inline(always)]
    unsafe fn backward(&self, pair: &Pair<'_>, sums: &mut GaussianGradient) -> CameraGradient {
        let Pair { scene, gaussian, ref camera, index, .. } = *pair;
        // SAFETY: the caller's contract.
        let d = unsafe {
            Ellipse {
                mean: row_or_zeros(self.means2d, index).into(),
                depth: row_or_zeros::<1>(self.depths, index)[0],
                conic: row_or_zeros(self.conics, index).into(),
                compensation: row_or_zeros::<1>(self.compensations, index)[0],
            }
        };
        let projection = scene.project(gaussian, camera);
        match scene.radii(gaussian, camera, &projection) {
            Some(_) => scene.project_backward(gaussian, camera, &projection, &d, sums),
            None => [Vec3::ZERO; 4],
        }
    }
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct ProjectBackward<U> {
    pub scene: Scene,
    pub upstream: U,
    /// All four step, or none does.
    pub means: Target,
    pub quats: Target,
    pub scales: Target,
    pub opacities: Target,
    /// Added to the gradient of each opacity, and of each scale.
    pub penalties: [f32; 2],
    /// `[groups, V, 16]`, or absent.
    pub viewmat_partials: Output<f32>,
}

/// The Gaussians of a CPU task.
const TASK: usize = 256;

/// The rows of partial sums for the view matrices.
pub fn camera_groups(count: usize, on_gpu: bool) -> usize {
    count.div_ceil(if on_gpu { warp::SIZE as usize } else { TASK })
}

#[inline(always)]
fn matrix_of(columns: CameraGradient) -> [f32; 16] {
    core::array::from_fn(|cell| if cell % 4 == 3 { 0.0 } else { columns[cell / 4][cell % 4] })
}

const FISHEYE: u32 = Reading::WIDE << 1;
const ORTHOGRAPHIC: u32 = Reading::WIDE << 2;
const CAMERAS: u32 = Reading::WIDE << 3;
const STEPS: u32 = Reading::WIDE << 4;
/// Any number of views but one.
const VIEWS: u32 = Reading::WIDE << 5;

impl<U: Upstream> ProjectBackward<U> {
    /// The same kernel with what its form says as constants, which frees the registers of the paths not taken.
    #[inline(always)]
    fn of_form(mut self) -> Self {
        let has = form::has_path;
        self.scene.model = if has(FISHEYE) {
            Model::Fisheye
        } else if has(ORTHOGRAPHIC) {
            Model::Orthographic
        } else {
            Model::Pinhole
        };
        self.scene.views = if has(VIEWS) { self.scene.views } else { 1 };
        self.viewmat_partials = if has(CAMERAS) { self.viewmat_partials } else { Output::ABSENT };
        self.means.adam.value = if has(STEPS) { self.means.adam.value } else { Output::ABSENT };
        self
    }

    /// # Safety
    /// `row` must be in range, and this thread's unless it is idle.
    #[inline(always)]
    unsafe fn gaussian(
        &self,
        row: usize,
        is_idle: bool,
        reading: Reading,
        mut add_camera: impl FnMut(usize, [f32; 16]),
    ) {
        let scene = &self.scene;
        let mut sums = GaussianGradient::default();
        // SAFETY: the caller's contract.
        unsafe {
            let gaussian = scene.gaussian(row);
            for view in 0..scene.views {
                let index = view * scene.count + row;
                let pair = Pair { scene, gaussian: &gaussian, camera: scene.camera(view), row, index, reading };
                let d_camera = if is_idle { [Vec3::ZERO; 4] } else { self.upstream.backward(&pair, &mut sums) };
                if self.viewmat_partials.is_present() {
                    add_camera(view, matrix_of(d_camera));
                }
            }
            if is_idle {
                return;
            }
            // What is not finite was culled, and keeps its gradient of 0.
            let chained = |d: f32, slope: f32| if scene.raw & (d != 0.0) { d * slope } else { d };
            let is_sound = (0.0 * gaussian.scales).element_sum() + 0.0 * gaussian.opacity == 0.0;
            let penalties = if is_sound { self.penalties } else { [0.0; 2] };
            let d_opacity = chained(sums.opacity + penalties[0], gaussian.opacity * (1.0 - gaussian.opacity));
            let d_scale = |axis: usize| chained(sums.scales[axis] + penalties[1], gaussian.scales[axis]);
            let d_mean = sums.mean.to_array();
            let d_quat = gaussian.rotation.backward(sums.torque);
            let d_scales = [d_scale(0), d_scale(1), d_scale(2)];
            if !self.means.steps() {
                self.means.sink.put(3 * row, d_mean);
                self.quats.sink.put_wide(4 * row, d_quat);
                self.scales.sink.put(3 * row, d_scales);
                return self.opacities.sink.put(row, [d_opacity]);
            }
            // A load after a store would wait for the loads before it.
            let [means, quats, scales, opacities] =
                [self.means.adam, self.quats.adam, self.scales.adam, self.opacities.adam];
            let moments = (means.load(3 * row), quats.load(4 * row), scales.load(3 * row), opacities.load(row));
            means.step(3 * row, moments.0, d_mean, [means.step_size; 3]);
            quats.step(4 * row, moments.1, d_quat, [quats.step_size; 4]);
            scales.step(3 * row, moments.2, d_scales, [scales.step_size; 3]);
            opacities.step(row, moments.3, [d_opacity], [opacities.step_size]);
        }
    }
}

impl<U: Upstream> Kernel for ProjectBackward<U> {
    const THREADS: u32 = 128;
    // Left to itself, the assembler spills.
    const RESIDENT_BLOCKS: u32 = 3;
    const VARIANTS: u32 = U::DEGREES;

    fn form(&self) -> Form {
        let Form { paths, variant } = self.upstream.reading().form();
        let taken = [
            (FISHEYE, self.scene.model == Model::Fisheye),
            (ORTHOGRAPHIC, self.scene.model == Model::Orthographic),
            (CAMERAS, self.viewmat_partials.is_present()),
            (STEPS, self.means.steps()),
            (VIEWS, self.scene.views != 1),
        ];
        Form {
            paths: taken.iter().fold(paths, |paths, &(path, is_taken)| paths | if is_taken { path } else { 0 }),
            variant,
        }
    }

    fn blocks(&self) -> usize {
        self.scene.count.div_ceil(Self::THREADS as usize)
    }

    #[inline(always)]
    unsafe fn gpu(&self) {
        let row = thread::global_idx(Self::THREADS as usize);
        let lane = warp::lane_id() as usize;
        let kernel = self.of_form();
        let Scene { count, views, .. } = kernel.scene;
        if row - lane >= count {
            return;
        }
        if row < count && views > 0 {
            self.upstream.prefetch(row);
        }
        // SAFETY: each row has one thread, and each row of partial sums one warp. An idle lane repeats the last
        // Gaussian, which its own warp writes only after the last exchange.
        unsafe {
            kernel.gaussian(row.min(count - 1), row >= count, Reading::of_form(), |view, d_viewmat| {
                let sum = warp::sum_each(&d_viewmat);
                if lane < 16 {
                    self.viewmat_partials.write((row / warp::SIZE as usize * views + view) * 16 + lane, sum);
                }
            });
        }
    }

    fn tasks(&self) -> usize {
        camera_groups(self.scene.count, false)
    }

    #[inline(always)]
    unsafe fn cpu(&self, task: usize) {
        let cells = 16 * self.scene.views;
        // SAFETY: the rows, and this row of partial sums, are the task's.
        unsafe {
            let is_wanted = self.viewmat_partials.is_present();
            let sums = if is_wanted { self.viewmat_partials.slice(task * cells..(task + 1) * cells) } else { &mut [] };
            sums.fill(0.0);
            for row in task_range(task, TASK, self.scene.count) {
                self.gaussian(row, false, self.upstream.reading(), |view, d_viewmat| {
                    sums[16 * view..].iter_mut().zip(d_viewmat).for_each(|(sum, term)| *sum += term);
                });
            }
        }
    }
}
