//! The launches of fused rendering, which the operator and the training step share.

use gradiance_kernels::buffer::{Input, Output, Sink};
use gradiance_kernels::splats::{
    CoefficientGradients, Coefficients, Directions, MOMENTS, ProjectBackward, ProjectSplats, Scene, SplatGradients,
    Target, UnpackSplats,
};

use super::blending::{Blending, Colors, Pictures, Unblending};
use super::harmonics::coefficient_gradients;
use super::plan::{Parts, Plan};
use crate::Result;
use crate::call::{Call, Scattered};

/// The inputs' buffers.
#[derive(Clone, Copy)]
pub(super) struct Renderer {
    pub plan: Plan,
    pub scene: Scene,
    /// Their values are absent if there are `colors`.
    pub coefficients: Coefficients,
    pub colors: Option<Colors>,
    pub background: Input<f32>,
}

/// Where the gradients go.
pub(super) struct Destinations {
    pub means: Target,
    pub quats: Target,
    pub scales: Target,
    pub opacities: Target,
    pub coeffs: Target,
    /// The size of Adam's step for the first coefficient.
    pub constant_step_size: f32,
    /// Added to the gradient of each opacity, and of each scale.
    pub penalties: [f32; 2],
    pub colors: Sink,
    pub background: Scattered,
    pub viewmat_partials: Output<f32>,
    pub means2d: Sink,
    pub means2d_abs: Sink,
}

impl Renderer {
    /// # Safety
    /// All buffers must come from `call`, and be of the plan's sizes or, if they are results, absent.
    pub unsafe fn draw(
        &self,
        call: &Call<'_>,
        blending: &Blending,
        radii: Output<i32>,
        pictures: Pictures<Output<f32>>,
    ) -> Result<()> {
        let Self { plan, scene, coefficients, colors, background } = *self;
        // Empty coefficients may be absent, and the padding must be written all the same.
        let colors =
            colors.or((!coefficients.values.is_present()).then_some(Colors { values: Input::ABSENT, rows: 0 }));
        let project = ProjectSplats {
            scene,
            coefficients,
            intake: blending.intake,
            radii,
            colors: blending.padded_colors(),
            color_stride: plan.color_stride(),
            with_depth: plan.has_depth(),
        };
        // SAFETY: the caller's contract.
        unsafe { blending.draw(call, || call.launch(&project), colors, background, pictures) }
    }

    /// # Safety
    /// As for [`Renderer::draw`], which must have filled `parts`. Coefficients that are wanted need a view, and with Adam
    /// exactly one.
    pub unsafe fn undraw(
        &self,
        call: &mut Call<'_>,
        parts: &Parts,
        unblending: &Unblending,
        upstream: Pictures<Input<f32>>,
        to: &Destinations,
    ) -> Result<()> {
        let Self { plan, scene, coefficients, colors, background } = *self;
        let Destinations { means, quats, scales, opacities, penalties, viewmat_partials, .. } = *to;
        let rows = unblending.rows;
        let statistics = UnpackSplats {
            rows,
            pairs: plan.pairs(),
            opacities: Input::ABSENT,
            d_means2d: to.means2d,
            d_means2d_abs: to.means2d_abs,
            d_conics: Sink::SKIP,
            d_opacities: Sink::SKIP,
        };
        let upstream_rows = SplatGradients {
            rows,
            coefficients,
            colors: parts.colors.as_input(),
            color_stride: plan.color_stride(),
            with_depth: plan.has_depth(),
        };
        let Plan { count, views, .. } = plan;
        let vectors = rows.values.as_input();
        let directions = Directions { vectors, stride: rows.stride, mask: Input::ABSENT, count, views };
        // SAFETY: the caller's contract. The statistics are read before projection puts directions in their place, and
        // projection reads the coefficients before Adam changes them.
        unsafe {
            unblending.sum(
                call,
                plan.canvas(parts, background),
                upstream,
                to.background,
                to.means2d_abs.is_wanted(),
            )?;
            if to.means2d.is_wanted() || to.means2d_abs.is_wanted() {
                call.launch(&statistics)?;
            }
            colors.map_or(Ok(()), |colors| unblending.unpack_colors(call, colors.rows, to.colors))?;
            let upstream = upstream_rows;
            call.launch(&ProjectBackward {
                scene,
                upstream,
                means,
                quats,
                scales,
                opacities,
                penalties,
                viewmat_partials,
            })?;
            if to.coeffs.is_wanted() {
                let kernel =
                    coefficient_gradients(coefficients, directions, vectors, [rows.stride, MOMENTS], to.coeffs);
                call.launch(&CoefficientGradients { constant_step_size: to.constant_step_size, ..kernel })?;
            }
        }
        Ok(())
    }
}
