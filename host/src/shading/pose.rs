use gradiance_kernels::buffer::Write;
use gradiance_kernels::shading as kernels;

use crate::call::{Arg, map};
use crate::tensor::RawView;
use crate::{Mat4, Result, Tensor, Vec3, View, ViewMut};

operator! {
    /// The matrix that rotates and then translates, for [`TransformPoints`](super::TransformPoints) and
    /// [`TransformVectors`](super::TransformVectors). With `r = rotation` and `θ = |r|`:
    ///
    /// ```text
    /// matrix · (p, 1) = (p + (sin θ / θ) r × p + ((1 − cos θ) / θ²) r × (r × p) + translation, 1)
    /// ```
    ///
    /// Both passes keep their accuracy at and near `θ = 0`. The error is within `1e-6 max(θ, 1)`. At a whole turn
    /// all axes give the same matrix, and the gradient across the axis vanishes: keep `θ` well below 2π in a fit.
    ///
    /// # Shapes
    /// The inputs have one rank or one element, and size 1 along an axis repeats. The output has the common shape.
    ///
    /// # Errors
    /// [`Error::Shape`](crate::Error::Shape) if shapes do not agree, [`Error::Device`](crate::Error::Device) if devices
    /// differ, [`Error::Argument`](crate::Error::Argument) for a gradient target that is not f32.
    ///
    /// # Examples
    /// ```
    /// # use gradiance::*;
    /// use gradiance::shading::*;
    /// let cpu = Device::cpu();
    /// let (rotation, translation) = (cpu.full(0.5 * Vec3::Z, [1])?, cpu.full(Vec3::X, [1])?);
    /// let op = PoseMatrix::new(PoseMatrixInputs { rotation: rotation.view(), translation: translation.view() });
    /// assert!(op.forward()?.item()?.abs_diff_eq(Mat4::from_translation(Vec3::X) * Mat4::from_rotation_z(0.5), 1e-6));
    ///
    /// // The trace is 2 + 2 cos θ.
    /// let (d_matrix, mut d_rotation) = (cpu.full(Mat4::IDENTITY, [1])?, rotation.zeros_like()?);
    /// op.backward(d_matrix.view(), PoseMatrixGrads::default().rotation(Grad::set(&mut d_rotation)))?;
    /// assert!(d_rotation.item()?.abs_diff_eq(-2.0 * 0.5f32.sin() * Vec3::Z, 1e-6));
    /// # Ok::<(), Error>(())
    /// ```
    pub struct PoseMatrix as "pose_matrix";
    inputs PoseMatrixInputs {
        /// The axis, scaled by the angle in radians. The turn is right-handed. Gets a gradient.
        rotation: View<'a, Vec3>,
        /// Where the origin goes. Gets a gradient.
        translation: View<'a, Vec3>,
    }
    output matrix: Mat4;
    backward PoseMatrixGrads<'a>, from [matrix];
}

grads!(PoseMatrixGrads for PoseMatrix { rotation: Vec3, translation: Vec3 });

/// A map's values have at most four lanes, so it sees a matrix as four operands.
fn columns<'a>(name: &'static str, matrix: RawView<'a>, write: Write) -> [Arg<'a>; 4] {
    [0, 4, 8, 12].map(|first| Arg::raw(name, matrix.lanes(first..first + 4), write))
}

impl<'a> PoseMatrix<'a> {
    fn operands(&self) -> [Arg<'a>; 2] {
        [Arg::input("rotation", self.inputs.rotation), Arg::input("translation", self.inputs.translation)]
    }

    /// Computes `matrix` into a new tensor.
    pub fn forward(&self) -> Result<Tensor<Mat4>> {
        let (device, shape) = map::broadcast(Self::OP, &self.operands())?;
        device.produce(shape, |matrix| self.forward_into(matrix))
    }

    /// Computes `matrix` into an existing view.
    pub fn forward_into(&self, matrix: ViewMut<'_, Mat4>) -> Result<()> {
        map::forward(Self::OP, kernels::PoseMatrix, &self.operands(), &columns("matrix", matrix.raw, Write::Set))
    }

    /// Turns `upstream`, the gradient of `matrix`, into those asked for.
    pub fn backward(&self, upstream: View<'_, Mat4>, grads: PoseMatrixGrads<'_>) -> Result<()> {
        let upstream = columns("upstream", upstream.raw, Write::Skip);
        let grads = [Arg::grad("grads.rotation", grads.rotation), Arg::grad("grads.translation", grads.translation)];
        map::backward(Self::OP, kernels::PoseMatrix, &self.operands(), &upstream, &grads)
    }
}
