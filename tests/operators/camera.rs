use gradiance::camera::*;
use gradiance::{Device, Mat4, Vec2, Vec3, Vec4};

use crate::support::assert_refused;

fn off_centre() -> Pinhole {
    Pinhole::new(7, 5, Vec2::new(9.0, 8.0), Vec2::new(3.0, 2.75))
}

#[test]
fn rays_and_clip_matrices_agree_on_every_pixel() {
    for pinhole in [off_centre(), off_centre().bottom_up()] {
        let camera = Camera::look_at(Vec3::new(1.0, -3.0, 2.0), Vec3::X, Vec3::new(0.2, 0.0, 1.0), pinhole).unwrap();
        let directions = camera.rays(&Device::cpu()).unwrap().directions.to_vec().unwrap();
        for (pixel, direction) in directions.into_iter().enumerate() {
            let centre = Vec2::new((2 * (pixel % 7) + 1) as f32 / 7.0, (2 * (pixel / 7) + 1) as f32 / 5.0) - 1.0;
            for (far, t, z) in [(6.0, 0.5, -1.0), (6.0, 6.0, 1.0), (f32::INFINITY, 1.0, 0.0)] {
                let clip = camera.clip_matrix(0.5, far).unwrap() * (camera.position() + t * direction).extend(1.0);
                assert!(clip.abs_diff_eq(t * centre.extend(z).extend(1.0), 1e-5), "pixel {pixel}: {clip}");
            }
        }
    }
}

#[test]
fn each_convention_has_its_axes() {
    let pinhole = Pinhole::from_fov_x(4, 2, std::f32::consts::FRAC_PI_2);
    let top_left = [(Convention::OpenGl, Vec3::new(-1.0, 0.5, -1.0)), (Convention::OpenCv, Vec3::new(-1.0, -0.5, 1.0))];
    for (convention, want) in top_left {
        let camera = Camera::from_view_matrix(Mat4::from_translation(Vec3::X), convention, pinhole).unwrap();
        assert!(camera.direction(Vec2::ZERO).abs_diff_eq(want, 1e-6));
        assert_eq!(camera.pose(convention), Mat4::from_translation(-Vec3::X));
    }

    // The matrices of gluLookAt and gluPerspective, for a camera on the z axis and depths from 1 to 3.
    let camera = Camera::look_at(5.0 * Vec3::Z, Vec3::ZERO, Vec3::Y, pinhole.bottom_up()).unwrap();
    let view = Mat4::from_translation(-5.0 * Vec3::Z);
    let projection = Mat4::from_cols(Vec4::X, 2.0 * Vec4::Y, Vec4::new(0.0, 0.0, -2.0, -1.0), -3.0 * Vec4::Z);
    assert!(camera.view_matrix(Convention::OpenGl).abs_diff_eq(view, 1e-6));
    assert!(camera.clip_matrix(1.0, 3.0).unwrap().abs_diff_eq(projection * view, 1e-5));
}

#[test]
fn degenerate_cameras_are_refused() {
    let look = |target, up, pinhole| Camera::look_at(Vec3::ZERO, target, up, pinhole);
    assert_refused(look(Vec3::ZERO, Vec3::Z, off_centre()), &["`target`"]);
    assert_refused(look(Vec3::Z, Vec3::Z, off_centre()), &["`up`", "line of sight"]);
    assert_refused(look(Vec3::X, Vec3::Z, Pinhole::from_fov_y(4, 4, 45.0)), &["radians"]);
    assert_refused(look(Vec3::X, Vec3::Z, off_centre().resized(0, 4)), &["width and height"]);
    let transposed = Mat4::from_translation(Vec3::ONE).transpose();
    assert_refused(Camera::from_pose(transposed, Convention::OpenGl, off_centre()), &["last row"]);
    assert_refused(look(Vec3::X, Vec3::Z, off_centre()).unwrap().clip_matrix(1.0, 1.0), &["`far`"]);
}
