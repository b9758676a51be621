//! Finding a scene's place and scale, so that one set of rates suits all.

use gradiance::camera::{Camera, Convention, Pinhole};
use gradiance::glam::Mat3;
use gradiance::{Mat4, Vec2, Vec3};

use super::capture::Capture;

/// Sparse points that are enough for a median.
const SAMPLED_POINTS: usize = 2000;
/// The least radius. Cameras that hardly move say nothing of the scene's size.
const MIN_RADIUS: f32 = 0.25;

/// The shift and scale that put the cameras around the origin, and what they look at about 1 in front of them.
#[derive(Clone, Copy, Debug, PartialEq)]
#[doc(hidden)]
pub struct Placement {
    /// The cameras' mean position, in the scene's own coordinates.
    pub centre: Vec3,
    /// The usual depth of what they see, in the scene's own units.
    pub unit: f32,
    /// 1.1 times the greatest distance of a camera from the centre, in units, and at least 0.25.
    pub radius: f32,
}

/// From the world to a camera with OpenCV's axes, without any scale that its pose has.
pub fn rigid_view_matrix(camera: &Camera) -> Mat4 {
    camera.rigid_pose(Convention::OpenCv).inverse()
}

/// Finds points in a camera's picture.
pub(crate) struct Projector {
    view: Mat4,
    pinhole: Pinhole,
}

impl Projector {
    pub fn new(camera: &Camera) -> Self {
        Self { view: rigid_view_matrix(camera), pinhole: camera.pinhole() }
    }

    /// Where a point in front of the camera lands, in pixels, and its depth.
    pub fn locate(&self, point: Vec3) -> Option<(Vec2, f32)> {
        let local = self.view.transform_point3(point);
        (local.z > 0.0).then(|| (local.truncate() / local.z * self.pinhole.focal + self.pinhole.principal, local.z))
    }

    /// The column, row and depth of a point that is in view.
    pub fn project(&self, point: Vec3) -> Option<(usize, usize, f32)> {
        let (Vec2 { x, y }, depth) = self.locate(point)?;
        let is_seen = (0.0..self.pinhole.width as f32).contains(&x) && (0.0..self.pinhole.height as f32).contains(&y);
        is_seen.then_some((x as usize, y as usize, depth))
    }
}

fn median(mut values: Vec<f32>) -> Option<f32> {
    values.sort_by(f32::total_cmp);
    values.get(values.len() / 2).copied()
}

/// The median depth of the point that is nearest to all optical axes, if they meet.
fn focus_depth(cameras: &[Camera], centre: Vec3) -> Option<f32> {
    let axes = cameras
        .iter()
        .map(|camera| (camera.position() - centre, camera.direction(camera.pinhole().principal).normalize()));
    let mut normal = Mat3::ZERO;
    let mut right = Vec3::ZERO;
    for (eye, axis) in axes.clone() {
        let across = Mat3::IDENTITY - Mat3::from_cols(axis * axis.x, axis * axis.y, axis * axis.z);
        normal += across / cameras.len() as f32;
        right += across * eye / cameras.len() as f32;
    }
    // For axes that are nearly parallel, the determinant is the variance of their directions.
    let focus = (normal.determinant() > 1e-3).then(|| normal.inverse() * right)?;
    median(axes.map(|(eye, axis)| (focus - eye).dot(axis)).collect())
}

impl Placement {
    /// From the sparse points' depths. Without any it takes the point that the cameras face, or else their spread.
    pub fn of(capture: &Capture) -> Self {
        let cameras: Vec<Camera> = capture.training.iter().map(|photograph| photograph.camera).collect();
        let centre = cameras.iter().map(Camera::position).sum::<Vec3>() / cameras.len() as f32;
        let spread = cameras.iter().map(|camera| camera.position().distance(centre)).fold(0.0, f32::max);
        let points = &capture.points.positions;
        let depth_of_points = |camera| {
            let projector = Projector::new(camera);
            let sampled = points.iter().step_by(points.len().div_ceil(SAMPLED_POINTS).max(1));
            median(sampled.filter_map(|&point| Some(projector.project(point)?.2)).collect())
        };
        let guesses = [
            median(cameras.iter().filter_map(depth_of_points).collect()),
            focus_depth(&cameras, centre).filter(|&depth| depth > 0.1 * spread),
            Some(3.0 * spread),
        ];
        let unit = guesses.into_iter().flatten().find(|depth| depth.is_normal()).unwrap_or(1.0);
        Self { centre, unit, radius: (1.1 * spread / unit).max(MIN_RADIUS) }
    }

    /// From the scene's own coordinates.
    pub fn place(&self, point: Vec3) -> Vec3 {
        (point - self.centre) / self.unit
    }

    /// Back to them.
    pub fn restore(&self, point: Vec3) -> Vec3 {
        point * self.unit + self.centre
    }

    /// From placed coordinates to a camera's.
    pub fn view_matrix(&self, camera: &Camera) -> Mat4 {
        let rotation = Mat4::from_mat3(Mat3::from_mat4(rigid_view_matrix(camera)));
        rotation * Mat4::from_translation(-self.place(camera.position()))
    }
}
