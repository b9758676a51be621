use gradiance_kernels::shading as kernels;

use crate::{Result, Vec3, Vec4};

per_element! {
    /// Clip-space positions as [`RasterizePoints`](crate::points::RasterizePoints) takes them: `(x / w, y / w, w)`.
    ///
    /// The depth is `w`, the distance ahead of the eye, and **not `z / w`**, which is negative for some visible points
    /// and positive behind the eye. A point with `w < 1e-18` gives `(0, 0, −1)`, which is never drawn, and gets no
    /// gradient. Nor does `z`: give the planes to the rasteriser, as its [`near`](crate::points::RasterizePoints::near) and
    /// [`far`](crate::points::RasterizePoints::far). **An orthographic matrix gives every point the depth 1** here: see
    /// [orthographic cameras](crate::points#orthographic-cameras).
    ///
    /// The point rasteriser has +x at column 0 and +y at row 0, and its shorter side `s` spans `[-1, 1]`. To get the
    /// picture that [`Rasterize`](crate::raster::Rasterize) would, scale the matrix by `(−W / s, −H / s, 1)`.
    ///
    /// # Examples
    /// ```
    /// # use gradiance::*;
    /// use gradiance::{camera::*, points::*, shading::*};
    /// let (cpu, height, width) = (Device::cpu(), 2, 4);
    /// let camera = Camera::look_at(3.0 * Vec3::Z, Vec3::ZERO, Vec3::Y, Pinhole::from_fov_y(width, height, 1.0))?;
    /// let matrix = cpu.full(Mat4::from_scale(Vec3::new(-2.0, -1.0, 1.0)) * camera.clip_matrix(0.1, 10.0)?, [1])?;
    /// // A point at a depth of 2, seen in the last column of the first row.
    /// let cloud = cpu.full(camera.position() + 2.0 * camera.direction(Vec2::new(3.5, 0.5)), [1])?;
    ///
    /// let project = TransformPoints::new(TransformPointsInputs { points: cloud.view(), matrix: matrix.view() });
    /// let clip = project.forward()?;
    /// let points = PerspectiveDivide::new(PerspectiveDivideInputs { positions: clip.view() }).forward()?;
    /// let (radius, offsets) = (cpu.full(0.1, [1])?, cpu.upload(&[0, 1], [2])?);
    /// let (points, radius, offsets) = (points.view().reshape([1])?, radius.view(), offsets.view());
    /// let op = RasterizePoints::new(RasterizePointsInputs { points, radius, offsets, height, width });
    /// assert_eq!(op.points_per_pixel(1).forward()?.indices.to_vec()?, [-1, -1, -1, 0, -1, -1, -1, -1]);
    /// # Ok::<(), Error>(())
    /// ```
    pub struct PerspectiveDivide as "perspective_divide" -> points: Vec3;
    inputs PerspectiveDivideInputs {
        /// In clip space, as from [`TransformPoints`](super::TransformPoints).
        positions: Vec4,
    }
    grads PerspectiveDivideGrads { positions: Vec4 }
}

impl PerspectiveDivide<'_> {
    fn map(&self) -> Result<kernels::PerspectiveDivide> {
        Ok(kernels::PerspectiveDivide)
    }
}
