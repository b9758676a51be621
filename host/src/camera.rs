//! Pinhole cameras, giving rays for volume rendering and clip matrices for rasterising that agree on every pixel.
//!
//! # Conventions
//!
//! The two conventions differ only in the camera's own axes, so a [`Convention`] is named wherever a pose enters or
//! leaves, and nowhere else. Both are right-handed.
//!
//! ```text
//!   OpenGL (Blender, NeRF)          OpenCV (COLMAP)                 The picture, in either
//!
//!        y (up)                           z (forward)               (0, 0) ───────────── x, columns
//!        │                               ╱                            │ ·  ← (0.5, 0.5), the centre of
//!        │                              ╱                             │       row 0, column 0
//!        o───── x (right)              o───── x (right)               │         + principal point
//!       ╱                              │                              │
//!      z (backward)                    y (down)                       y, rows      (width, height)
//! ```
//!
//! - **Pixels** are counted from the picture's top left corner, so the centre of row `r`, column `c` is at
//!   `(c + 0.5, r + 0.5)`, as in COLMAP. OpenCV's calibration puts it at `(c, r)`: add 0.5 to its `cx` and `cy`.
//! - **Rays** have directions with a component of 1 along the optical axis. Their parameter `t` is thus the depth, and
//!   `near` and `far` mean the same for rays and clip matrices.
//! - **Clip space** has `x/w` from −1 at the left to 1 at the right, `y/w` from −1 at row 0 to 1 past the last row,
//!   `z/w` from −1 at `near` to 1 at `far`, and `w` the depth. The rasteriser has row 0 at `y = −1`, so its pictures
//!   come out upright, with row 0 at the top as image files have it. [`Pinhole::bottom_up`] gives OpenGL's own
//!   projection instead, with row 0 at the bottom.
//!
//! # Examples
//! ```
//! # use gradiance::*;
//! use gradiance::camera::*;
//! let pinhole = Pinhole::from_fov_y(64, 48, 0.7);
//! let camera = Camera::look_at(Vec3::new(0.0, -3.0, 0.0), Vec3::ZERO, Vec3::Z, pinhole)?;
//!
//! // A point on the ray through the top left pixel lands on that pixel's centre in clip space.
//! let point = camera.position() + 2.0 * camera.direction(Vec2::splat(0.5));
//! let clip = camera.clip_matrix(0.1, 10.0)? * point.extend(1.0);
//! assert!(point.x < 0.0 && point.z > 0.0);
//! approx::assert_relative_eq!(clip.x / clip.w, 1.0 / 64.0 - 1.0, epsilon = 1e-5);
//! approx::assert_relative_eq!(clip.y / clip.w, 1.0 / 48.0 - 1.0, epsilon = 1e-5);
//! # Ok::<(), Error>(())
//! ```

use crate::error::{limit, require};
use crate::{Device, Mat4, Result, Tensor, Vec2, Vec3, Vec4};

const OP: &str = "camera";

/// The axes of a camera's own space; see the [module's drawing](self).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Convention {
    /// x right, y up, looking along −z: OpenGL, Blender, and NeRF's `transform_matrix`.
    OpenGl,
    /// x right, y down, looking along +z: OpenCV and COLMAP.
    OpenCv,
}

impl Convention {
    /// From these axes to OpenCV's, and also back.
    fn flip(self) -> Mat4 {
        Mat4::from_scale(if self == Self::OpenGl { Vec3::new(1.0, -1.0, -1.0) } else { Vec3::ONE })
    }
}

/// A camera's intrinsics, in pixels. [`Camera`] checks them.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Pinhole {
    /// Columns in the picture.
    pub width: usize,
    /// Rows in the picture.
    pub height: usize,
    /// The focal lengths `(fx, fy)`.
    pub focal: Vec2,
    /// Where the optical axis meets the picture, `(cx, cy)`.
    pub principal: Vec2,
}

impl Pinhole {
    /// From focal lengths and a principal point.
    pub fn new(width: usize, height: usize, focal: Vec2, principal: Vec2) -> Self {
        Self { width, height, focal, principal }
    }

    /// Centred, with square pixels, spanning `angle` radians from left to right.
    pub fn from_fov_x(width: usize, height: usize, angle: f32) -> Self {
        Self::centred(width, height, width, angle)
    }

    /// Centred, with square pixels, spanning `angle` radians from top to bottom.
    pub fn from_fov_y(width: usize, height: usize, angle: f32) -> Self {
        Self::centred(width, height, height, angle)
    }

    fn centred(width: usize, height: usize, span: usize, angle: f32) -> Self {
        // An angle out of range, most likely one in degrees, must not pass as some other angle.
        let tangent = if angle > 0.0 && angle < std::f32::consts::PI { (0.5 * angle).tan() } else { f32::NAN };
        Self::new(width, height, Vec2::splat(0.5 * span as f32 / tangent), 0.5 * Vec2::new(width as f32, height as f32))
    }

    /// The same view in a picture of another size.
    #[must_use]
    pub fn resized(self, width: usize, height: usize) -> Self {
        let scale = Vec2::new(width as f32, height as f32) / self.size();
        Self::new(width, height, self.focal * scale, self.principal * scale)
    }

    /// The same view with its rows in reverse order, for rays and clip matrices alike. It negates `fy`.
    #[must_use]
    pub fn bottom_up(self) -> Self {
        let principal = self.principal.with_y(self.height as f32 - self.principal.y);
        Self { focal: self.focal.with_y(-self.focal.y), principal, ..self }
    }

    fn size(self) -> Vec2 {
        Vec2::new(self.width as f32, self.height as f32)
    }

    fn check(self) -> Result<()> {
        let Self { width, height, focal, principal } = self;
        require(OP, "pinhole", (width, height), width > 0 && height > 0, "a width and height of at least 1")?;
        limit(OP, "the number of pixels", width as u128 * height as u128, i32::MAX as usize)?;
        let expected = "finite focal lengths other than 0, or a field of view between 0 and π radians";
        require(OP, "pinhole.focal", focal, focal.is_finite() && focal.recip().is_finite(), expected)?;
        require(OP, "pinhole.principal", principal, principal.is_finite(), "a finite point")
    }
}

/// One ray through each pixel's centre, as `[height × width]` in row-major order.
#[derive(Debug)]
#[non_exhaustive]
pub struct PixelRays {
    /// The camera's position, repeated.
    pub origins: Tensor<Vec3>,
    /// See [`Camera::direction`].
    pub directions: Tensor<Vec3>,
}

/// A [`Pinhole`] placed in the world.
///
/// # Errors
/// Its constructors give [`Error::Argument`](crate::Error::Argument) for an empty picture, a focal length of 0, a
/// number that is not finite or a pose without an inverse, and [`Error::Limit`](crate::Error::Limit) from 2³¹ pixels.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Camera {
    pinhole: Pinhole,
    /// From OpenCV's camera axes.
    to_world: Mat4,
}

impl Camera {
    /// A camera at `eye` that faces `target`, and is turned so that `up`, which must not lie along that line, points
    /// up in the picture.
    pub fn look_at(eye: Vec3, target: Vec3, up: Vec3, pinhole: Pinhole) -> Result<Self> {
        require(OP, "eye", eye, eye.is_finite(), "a finite point")?;
        let forward = (target - eye).normalize_or_zero();
        require(OP, "target", target, forward != Vec3::ZERO, "a finite point other than `eye`")?;
        let right = forward.cross(up.normalize_or_zero());
        require(OP, "up", up, right.length() > 1e-6, "a finite direction that is not along the line of sight")?;
        let right = right.normalize();
        let pose =
            Mat4::from_cols(right.extend(0.0), forward.cross(right).extend(0.0), forward.extend(0.0), eye.extend(1.0));
        Self::from_pose(pose, Convention::OpenCv, pinhole)
    }

    /// From the affine camera-to-world matrix, whose last column is the position.
    pub fn from_pose(pose: Mat4, convention: Convention, pinhole: Pinhole) -> Result<Self> {
        check_affine("pose", pose)?;
        pinhole.check()?;
        Ok(Self { pinhole, to_world: pose * convention.flip() })
    }

    /// From the affine world-to-camera matrix: OpenGL's view matrix, or OpenCV's extrinsics `[R | t]`.
    pub fn from_view_matrix(view: Mat4, convention: Convention, pinhole: Pinhole) -> Result<Self> {
        check_affine("view", view)?;
        Self::from_pose(view.inverse(), convention, pinhole)
    }

    /// The intrinsics.
    pub fn pinhole(&self) -> Pinhole {
        self.pinhole
    }

    /// The centre of projection, where every ray starts.
    pub fn position(&self) -> Vec3 {
        self.to_world.w_axis.truncate()
    }

    /// The camera-to-world matrix.
    pub fn pose(&self, convention: Convention) -> Mat4 {
        self.to_world * convention.flip()
    }

    /// The pose with axes of length 1. Some tools scale them along with the scene, and splats need a camera that does not.
    pub fn rigid_pose(&self, convention: Convention) -> Mat4 {
        let pose = self.pose(convention);
        Mat4::from_cols(pose.x_axis.normalize(), pose.y_axis.normalize(), pose.z_axis.normalize(), pose.w_axis)
    }

    /// The world-to-camera matrix.
    pub fn view_matrix(&self, convention: Convention) -> Mat4 {
        self.pose(convention).inverse()
    }

    /// The world-to-clip matrix, which keeps depths from `near` to `far`.
    ///
    /// # Errors
    /// [`Error::Argument`](crate::Error::Argument) unless `0 < near < far`. `far` may be infinite.
    pub fn clip_matrix(&self, near: f32, far: f32) -> Result<Mat4> {
        require(OP, "near", near, near > 0.0 && near.is_finite(), "a positive, finite depth")?;
        require(OP, "far", far, far > near, format_args!("a depth beyond `near` = {near}"))?;
        let size = self.pinhole.size();
        let scale = 2.0 * self.pinhole.focal / size;
        let centre = 2.0 * self.pinhole.principal / size - 1.0;
        let stretch = 2.0 / (1.0 - near / far);
        let depth = Vec4::new(centre.x, centre.y, stretch - 1.0, 1.0);
        let projection = Mat4::from_cols(scale.x * Vec4::X, scale.y * Vec4::Y, depth, -near * stretch * Vec4::Z);
        Ok(projection * self.view_matrix(Convention::OpenCv))
    }

    /// The direction in the world of the ray through a point of the picture, scaled to advance 1 in depth.
    pub fn direction(&self, pixel: Vec2) -> Vec3 {
        self.to_world.transform_vector3(((pixel - self.pinhole.principal) / self.pinhole.focal).extend(1.0))
    }

    /// Uploads the rays through all pixel centres.
    pub fn rays(&self, device: &Device) -> Result<PixelRays> {
        let Pinhole { width, height, .. } = self.pinhole;
        let origins = device.full(self.position(), [width * height])?;
        let centres = (0..height).flat_map(|row| (0..width).map(move |column| Vec2::new(column as f32, row as f32)));
        let mut directions = crate::host_memory::host_zeros::<Vec3>(width * height)?;
        directions.iter_mut().zip(centres).for_each(|(direction, corner)| *direction = self.direction(corner + 0.5));
        Ok(PixelRays { origins, directions: device.upload(&directions, [width * height])? })
    }
}

fn check_affine(argument: &'static str, matrix: Mat4) -> Result<()> {
    let valid = matrix.is_finite() && matrix.row(3).abs_diff_eq(Vec4::W, 1e-5) && matrix.determinant().is_normal();
    let rows = matrix.transpose().to_cols_array_2d();
    require(OP, argument, rows, valid, "a finite, invertible matrix whose last row is 0, 0, 0, 1")
}
