//! Coverage, against the definition in double precision and against tilings whose answer is known.

use gradiance::camera::{Camera, Pinhole};
use gradiance::glam::Quat;
use gradiance::raster::*;
use gradiance::{Device, Grad, Result, Tensor, Triangle, Vec3, Vec4};

use crate::registry::raster::vertex;
use crate::support::{Array, Gen, Scale, assert_refused, deterministic_devices, devices};

pub struct Scene {
    pub position: Tensor<Vec4>,
    pub indices: Tensor<Triangle>,
    size: [usize; 2],
}

impl Scene {
    pub fn new(device: &Device, position: &[Vec4], indices: &[[i32; 3]], size: [usize; 2]) -> Result<Self> {
        let position = device.upload(position, [position.len()])?;
        let indices = device.upload(indices, [indices.len()])?;
        Ok(Self { position, indices, size })
    }

    pub fn op(&self) -> Rasterize<'_> {
        let [height, width] = self.size;
        Rasterize::new(RasterizeInputs { positions: self.position.view(), indices: self.indices.view(), height, width })
            .derivatives(true)
    }

    /// How many triangles cover each pixel, each drawn into an image of its own.
    fn overdraw(&self) -> Result<Vec<usize>> {
        let count = self.indices.shape().count();
        let ranges: Vec<_> = (0..count as i32).flat_map(|row| [row, 1]).collect();
        let ranges = self.position.device().upload(&ranges, [count, 2])?;
        let seen = ids(self.op().ranges(ranges.view()))?;
        let pixels = self.size[0] * self.size[1];
        Ok((0..pixels).map(|pixel| seen[pixel..].iter().step_by(pixels).filter(|&&id| id >= 0).count()).collect())
    }

    /// The gradient of the sum of all outputs.
    fn gradient(&self) -> Result<Tensor<Vec4>> {
        let device = self.position.device();
        let shape = [1, self.size[0], self.size[1]];
        let bary = device.full(gradiance::Vec2::ONE, shape)?;
        let depth = device.full(1.0, shape)?;
        let bary_da = device.full(Vec4::ONE, shape)?;
        let mut d_position = device.zeros(self.position.shape())?;
        let upstream = RasterizeUpstream::default().bary(bary.view()).depth(depth.view()).bary_da(bary_da.view());
        self.op().backward(upstream, RasterizeGrads::default().positions(Grad::set(&mut d_position)))?;
        Ok(d_position)
    }
}

fn ids(op: Rasterize<'_>) -> Result<Vec<i32>> {
    op.forward()?.triangle.to_vec()
}

/// Two triangles for each cell of a grid of `side + 1` by `side + 1` vertices.
pub fn grid(side: i32) -> Vec<[i32; 3]> {
    let cell = |first: i32| [[first, first + 1, first + side + 2], [first, first + side + 1, first + side + 2]];
    (0..side * side).flat_map(|index| cell(index + index / side)).collect()
}

fn separate(triangles: usize) -> Vec<[i32; 3]> {
    (0..triangles as i32).map(|row| [3 * row, 3 * row + 1, 3 * row + 2]).collect()
}

/// The winner and its depth at a pixel's centre plus `nudge`, by the definition.
fn reference(position: &[Vec4], indices: &[[i32; 3]], size: [usize; 2], pixel: usize, nudge: [f64; 2]) -> (i32, f64) {
    let centre = |index: usize, nudge: f64, extent: usize| (2.0 * (index as f64 + nudge) + 1.0) / extent as f64 - 1.0;
    let x = centre(pixel % size[1], nudge[0], size[1]);
    let y = centre(pixel / size[1], nudge[1], size[0]);
    let mut winner = (-1, 1.0);
    for (row, triangle) in indices.iter().enumerate() {
        let corners = triangle.map(|vertex| position[vertex as usize].to_array().map(f64::from));
        let q = corners.map(|corner| [corner[0] - x * corner[3], corner[1] - y * corner[3]]);
        let edges = [(1, 2), (2, 0), (0, 1)].map(|(i, j)| q[i][0] * q[j][1] - q[i][1] * q[j][0]);
        let [z, w] = [2, 3].map(|axis| (0..3).map(|k| edges[k] * corners[k][axis]).sum::<f64>());
        let depth = z / w;
        if edges.iter().all(|edge| edge / w >= 0.0) && (-1.0..=winner.1).contains(&depth) {
            winner = (row as i32, depth);
        }
    }
    winner
}

#[test]
fn random_meshes_follow_the_definition_with_the_same_ids_on_every_device() -> Result<()> {
    const NUDGES: [[f64; 2]; 4] = [[0.02, 0.02], [0.02, -0.02], [-0.02, 0.02], [-0.02, -0.02]];
    let mut compared = 0;
    let mut covered = 0;
    let size = [75, 131];
    for seed in 0..12 {
        let mut random = Gen::new(seed, Scale::Varied);
        let mut position = Vec::new();
        let indices = separate([3, 10, 40][seed as usize % 3]);
        for _ in &indices {
            let centre = [(); 2].map(|()| random.number(-1.0, 1.0));
            let spread = random.pick(&[0.03, 0.2, 1.0, 3.0]);
            position.extend([(); 3].map(|()| vertex(&mut random, centre, spread, true)));
            let corner = position.last_mut().unwrap();
            corner.w *= random.pick(&[1.0, 1.0, 1.0, 1e-3, 1e-7, 0.0]);
        }
        let seen = ids(Scene::new(&devices()[0], &position, &indices, size)?.op())?;
        for device in devices() {
            assert!(ids(Scene::new(device, &position, &indices, size)?.op())? == seen, "seed {seed} on {device:?}");
        }
        for (pixel, &id) in seen.iter().enumerate() {
            let winner = |nudge| reference(&position, &indices, size, pixel, nudge).0;
            let want = winner([0.0; 2]);
            if NUDGES.into_iter().all(|nudge| winner(nudge) == want) {
                let corners = [id, want].map(|row| position.chunks(3).nth(row as usize));
                assert_eq!(id, want, "seed {seed}, pixel {pixel}: {corners:?}");
                (compared, covered) = (compared + 1, covered + usize::from(id >= 0));
            }
        }
    }
    assert!(compared > 11 * size[0] * size[1] && covered > compared / 4, "{covered} of {compared}");
    Ok(())
}

#[test]
fn centres_on_edges_go_to_higher_columns_and_rows() -> Result<()> {
    // A square whose corners are the centres of pixels (0, 0) and (2, 2).
    let position = [(-0.75, -0.75), (0.25, -0.75), (-0.75, 0.25), (0.25, 0.25)].map(|(x, y)| Vec4::new(x, y, 0.0, 1.0));
    for device in devices() {
        let seen = ids(Scene::new(device, &position, &grid(1), [4, 4])?.op())?;
        assert_eq!(seen, [[0, 0, -1, -1], [1, 0, -1, -1], [-1; 4], [-1; 4]].concat());
    }
    Ok(())
}

#[test]
fn shared_edges_are_covered_once() -> Result<()> {
    for (seed, size) in [[16, 32], [21, 30], [27, 19]].into_iter().enumerate() {
        // Every vertex is on a pixel's centre, as nearly as its `w` allows.
        let mut random = Gen::new(seed as u64, Scale::Varied);
        let mut point = |index: i32| {
            let [x, y] = [(index % 6, size[1]), (index / 6, size[0])].map(|(step, extent)| {
                let pixel = step * (extent as i32 + 8) / 5 - 4 + random.rng.i32(0..2);
                (2 * pixel + 1) as f32 / extent as f32 - 1.0
            });
            Vec4::new(x, y, 0.3, 1.0) * random.number(0.1, 9.0)
        };
        let position: Vec<_> = (0..36).map(&mut point).collect();
        for device in devices() {
            let overdraw = Scene::new(device, &position, &grid(5), size)?.overdraw()?;
            assert!(overdraw.iter().all(|&count| count == 1), "{size:?} on {device:?}: {overdraw:?}");
        }
    }
    Ok(())
}

#[test]
fn clipped_edges_are_covered_once() -> Result<()> {
    // An octahedron around the eye. Unturned, its edges run through rows, columns and diagonals of centres.
    let corners = [Vec3::X, Vec3::NEG_X, Vec3::Y, Vec3::NEG_Y, Vec3::Z, Vec3::NEG_Z];
    let indices: Vec<_> = (0..8).map(|face| [face & 1, 2 + (face >> 1 & 1), 4 + (face >> 2)]).collect();
    let mut random = Gen::new(5, Scale::Varied);
    let size = [21, 21];
    let mut cut = 0;
    for case in 0..24 {
        let turn = match case % 4 {
            0 => Quat::IDENTITY,
            1 => Quat::from_rotation_z(std::f32::consts::FRAC_PI_4),
            2 => Quat::from_rotation_y(random.number(0.0, 6.0)),
            _ => Quat::from_scaled_axis(random.near(Vec3::ZERO, 3.0)),
        };
        let zoom = [0.4, 3.0, 1e4][case / 4 % 3];
        let near = [0.01, 0.45][case / 12];
        let project = |eye: Vec3| Vec4::new(zoom * eye.x, zoom * eye.y, eye.z - 2.0 * near, eye.z);
        let position = corners.map(|corner| project(turn * corner));
        let unclipped = position.map(|corner| Vec4::new(corner.x, corner.y, corner.z / 100.0, corner.w));
        for device in devices() {
            for (pixel, count) in Scene::new(device, &position, &indices, size)?.overdraw()?.into_iter().enumerate() {
                let depth = 100.0 * reference(&unclipped, &indices, size, pixel, [1e-6, 1e-7]).1;
                assert!(count == usize::from(depth > -1.0) || (depth + 1.0).abs() < 1e-3, "{case}: {count} at {pixel}");
                cut += usize::from(count == 0);
            }
        }
    }
    assert!(cut > 0, "the near plane should cut some cases");
    Ok(())
}

#[test]
fn degenerate_triangles_cover_nothing_and_gradients_stay_finite() -> Result<()> {
    let good = [Vec4::new(-0.9, -0.8, 0.5, 1.0), Vec4::new(0.9, -0.7, 0.5, 1.0), Vec4::new(0.1, 0.9, 0.5, 1.0)];
    let [a, b, c] = good.map(|corner| corner.with_z(0.0));
    let left = Vec4::new(-0.5, -0.5, 0.0, 1.0);
    let right = Vec4::new(0.5, 0.5, 0.0, 1.0);
    let cases = [
        ("zero area", [left, right, Vec4::W]),
        ("a point", [Vec4::W; 3]),
        ("edge-on", [left, right, left * 2.0]),
        ("through the eye", [left, right, Vec4::NEG_W]),
        ("behind the eye", [-a, -b, -c]),
        ("at the eye", [Vec4::ZERO, b, c]),
        ("past the far plane", [a, b, c].map(|corner| corner.with_z(1.5))),
        ("NaN in x", [a.with_x(f32::NAN), b, c]),
        ("NaN in z", [a, b.with_z(f32::NAN), c]),
        ("infinite w", [a, b, c.with_w(f32::INFINITY)]),
    ];
    for device in devices() {
        let want = ids(Scene::new(device, &good, &separate(1), [15, 15])?.op())?;
        for (case, corners) in cases {
            let indices = [[0, 1, 2], [3, 4, 5], [0, 1, 6], [-1, 1, 2], [0, 1, 1], [i32::MIN, i32::MAX, 0]];
            let scene = Scene::new(device, &[good, corners].concat(), &indices, [15, 15])?;
            assert_eq!(ids(scene.op())?, want, "{case} on {device:?}");
            let gradient = scene.gradient()?.to_vec()?;
            assert!(gradient[..3].iter().all(|corner| corner.is_finite() && corner.z > 0.0), "{case}: {gradient:?}");
            assert_eq!(gradient[3..], [Vec4::ZERO; 3], "{case}");
        }
    }
    Ok(())
}

#[test]
fn slivers_opened_by_snapping_stay_finite() -> Result<()> {
    let mut random = Gen::new(3, Scale::Varied);
    // Three points on a line that passes a hair's breadth from the centres of the middle row.
    let mut sliver = |_| {
        let height = random.number(-3e-4, 3e-4);
        let slope = random.number(-1e-3, 1e-3);
        [-0.9, random.number(-0.5, 0.5), 0.9].map(|x| Vec4::new(x, height + slope * x, 0.0, 1.0))
    };
    let position: Vec<_> = (0..200).flat_map(&mut sliver).collect();
    for device in devices() {
        let scene = Scene::new(device, &position, &separate(200), [9, 64])?;
        let seen = scene.op().forward()?;
        assert!(seen.triangle.to_vec()?.iter().any(|&id| id >= 0));
        assert!(seen.bary.to_vec()?.iter().all(|bary| bary.min_element() >= 0.0 && bary.element_sum() < 1.0 + 1e-6));
        assert!([seen.bary_da.to_vec()?, scene.gradient()?.to_vec()?].concat().iter().all(|value| value.is_finite()));
    }
    Ok(())
}

#[test]
fn results_hold_at_any_scale() -> Result<()> {
    let mut random = Gen::new(8, Scale::Varied);
    let position = [(); 30].map(|()| vertex(&mut random, [0.0; 2], 1.0, true));
    for device in devices() {
        let draw = |scale: f32| -> Result<_> {
            let scene = Scene::new(device, &position.map(|corner| corner * scale), &separate(10), [20, 20])?;
            let gradient = Array::download(scene.gradient()?.view())?.map(|value| value * f64::from(scale));
            Ok([Array::download(scene.op().forward()?.bary_da.view())?, gradient])
        };
        for exponent in [-80, 80] {
            for (got, want) in draw(2f32.powi(exponent))?.iter().zip(&draw(1.0)?) {
                assert_eq!(got.compare(want, 1e-5), Ok(()), "2^{exponent} on {device:?}");
            }
        }
    }
    Ok(())
}

#[test]
fn peeling_shows_coincident_surfaces_once() -> Result<()> {
    let sheet = |z: f32| {
        [(-3.0, -2.0, 0.1), (3.0, -2.0, -0.05), (0.3, 4.0, 0.0)]
            .map(|(x, y, tilt)| Vec4::new(x, y, z + tilt, 1.0) * (2.0 + tilt))
    };
    let position = [sheet(0.4), sheet(-0.4), sheet(0.0)].concat();
    let indices = [[0, 1, 2], [3, 4, 5], [6, 7, 8], [5, 4, 3], [1, 2, 0]];
    for device in devices() {
        let scene = Scene::new(device, &position, &indices, [24, 40])?;
        let mut peeled = scene.op().forward()?.triangle;
        for (layer, want) in [3, 2, 4, -1, -1].into_iter().enumerate() {
            assert_eq!(ids(scene.op().layer(layer))?, [want; 960], "layer {layer} on {device:?}");
            assert_eq!(peeled.to_vec()?, [want; 960], "behind layer {layer} on {device:?}");
            peeled = scene.op().behind(peeled.view()).forward()?.triangle;
        }
    }
    Ok(())
}

#[test]
fn sizes_past_the_limits_are_refused() -> Result<()> {
    let scene = |size| Scene::new(&devices()[0], &[Vec4::W], &[[0; 3]], size);
    assert_refused(scene([1, 40_000])?.op().forward(), &["rasterize", "width", "40000", "32768"]);
    assert_refused(scene([usize::MAX; 2])?.op().forward(), &["height"]);
    assert_refused(scene([2, 2])?.op().layer(usize::MAX).forward(), &["layer", "1023"]);
    let ranges = devices()[0].zeros([3, 2])?;
    assert_refused(scene([1 << 15; 2])?.op().ranges(ranges.view()).forward(), &["pixels", "2147483648"]);
    Ok(())
}

/// Draws a grid of square cells that fills the image, and checks every pixel.
fn check_tiling(device: &Device, side: usize, cell: usize) -> Result<()> {
    let coordinate = |step: usize| 2.0 * step as f32 / side as f32 - 1.0;
    let point = |index| Vec4::new(coordinate(index % (side + 1)), coordinate(index / (side + 1)), 0.25, 1.0);
    let (position, size): (Vec<_>, _) = ((0..(side + 1).pow(2)).map(point).collect(), side * cell);
    let seen = Scene::new(device, &position, &grid(side as i32), [size; 2])?.op().forward()?;
    for (pixel, (id, bary)) in seen.triangle.to_vec()?.into_iter().zip(seen.bary.to_vec()?).enumerate() {
        let row = pixel / size;
        let column = pixel % size;
        let want = 2 * (row / cell * side + column / cell) + usize::from(row % cell > column % cell);
        let first_weight = 1.0 - ((row % cell).max(column % cell) as f32 + 0.5) / cell as f32;
        assert!(id as usize == want && (bary.x - first_weight).abs() < 1e-4, "({row}, {column}): {id}, {bary}");
    }
    Ok(())
}

#[test]
fn small_medium_and_large_triangles_tile_the_image() -> Result<()> {
    for device in devices() {
        [(32, 4), (8, 24), (1, 200)].into_iter().try_for_each(|(side, cell)| check_tiling(device, side, cell))?;
    }
    Ok(())
}

#[cfg(feature = "gpu-tests")]
#[test]
fn huge_image_of_half_a_million_triangles_or_of_two() -> Result<()> {
    let gpu = devices().last().unwrap();
    [(512, 8), (128, 32), (1, 4096)].into_iter().try_for_each(|(side, cell)| check_tiling(gpu, side, cell))
}

#[cfg(feature = "gpu-tests")]
#[test]
fn huge_mesh_shows_its_last_triangle() -> Result<()> {
    let corners = |z| [Vec4::new(-1.0, -1.0, z, 1.0), Vec4::new(3.5, -1.0, z, 1.0), Vec4::new(-1.0, 3.5, z, 1.0)];
    let speck = corners(0.5).map(|corner| corner * Vec4::new(0.05, 0.05, 1.0, 1.0));
    let mut indices = vec![[0, 1, 2]; (1 << 24) + 2];
    indices[(1 << 24) + 1] = [3, 4, 5];
    let scene = Scene::new(devices().last().unwrap(), &[speck, corners(0.0)].concat(), &indices, [32, 32])?;
    assert_eq!(ids(scene.op())?, [(1 << 24) + 1; 1024]);
    assert_eq!(ids(scene.op().layer(1))?.into_iter().max(), Some(1 << 24));
    Ok(())
}

#[test]
fn derivatives_are_left_out_unless_asked_for() -> Result<()> {
    let mut random = Gen::new(5, Scale::Small);
    let position = [(); 30].map(|()| vertex(&mut random, [0.0; 2], 1.0, false));
    for device in deterministic_devices() {
        let scene = Scene::new(device, &position, &separate(10), [20, 30])?;
        let plain = scene.op().derivatives(false);
        let mut all = scene.op().forward()?;
        let mut some = plain.forward()?;
        assert_eq!(some.bary_da.shape(), [0, 20, 30]);
        some.bary.view_mut().fill(gradiance::Vec2::NAN)?;
        plain.forward_into(some.targets())?;
        assert!(some.bary.to_vec()? == all.bary.to_vec()?);

        let gradient = |op: Rasterize<'_>, d_bary_da: Option<gradiance::View<'_, Vec4>>| {
            let upstream = RasterizeUpstream::default().bary(some.bary.view());
            let mut d_positions = scene.position.zeros_like()?;
            op.backward(upstream.bary_da(d_bary_da), RasterizeGrads::default().positions(Grad::set(&mut d_positions)))?;
            d_positions.to_vec()
        };
        assert_eq!(gradient(plain, Some(some.bary_da.view()))?, gradient(scene.op(), None)?);
        assert_refused(gradient(plain, Some(all.bary_da.view())), &["`upstream.bary_da`", "`derivatives`"]);
        assert_refused(plain.forward_into(all.targets()), &["`targets.bary_da`", "`derivatives`"]);
    }
    Ok(())
}

#[test]
fn any_number_of_threads_draws_the_same_picture() -> Result<()> {
    let mut random = Gen::new(3, Scale::Varied);
    let mut corner = |index: usize| {
        vertex(
            &mut random,
            [(index / 3) as f32 / 3000.0 - 0.5; 2],
            [0.02, 0.3, 0.1][index / 3 % 3],
            index.is_multiple_of(50),
        )
    };
    let scene = Scene::new(&devices()[0], &Vec::from_iter((0..9000).map(&mut corner)), &separate(3000), [1100, 40])?;
    let [one, two, many] = [1, 2, 64].map(|threads| {
        rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(|| ids(scene.op().layer(1)))
    });
    assert!(one == two && one == many && one?.iter().any(|&triangle| triangle > 2048));
    Ok(())
}

fn seen_from(eye: Vec3, target: Vec3, [near, far]: [f32; 2], points: &[Vec3]) -> Result<Vec<Vec4>> {
    let matrix = Camera::look_at(eye, target, Vec3::Y, Pinhole::from_fov_y(64, 64, 2.2))?.clip_matrix(near, far)?;
    Ok(points.iter().map(|point| matrix * point.extend(1.0)).collect())
}

#[test]
fn culling_shows_one_side_of_a_quad_that_has_two() -> Result<()> {
    // The front faces +z. The back is cut along the other diagonal.
    let indices = [[0, 1, 2], [0, 2, 3], [1, 0, 3], [1, 3, 2]];
    // Small, large, and reaching behind the eye.
    for (half_side, side) in [(0.5, 1.0), (0.5, -1.0), (2.0, 1.0), (50.0, 1.0), (50.0, -1.0)] {
        let quad = [(-1.0, -1.0), (1.0, -1.0), (1.0, 1.0), (-1.0, 1.0)].map(|(x, y)| Vec3::new(x, y, 0.0) * half_side);
        let position = seen_from(Vec3::new(1.3, 0.7, 2.1 * side), Vec3::ZERO, [0.1, 100.0], &quad)?;
        for device in devices() {
            let scene = Scene::new(device, &position, &indices, [64, 64])?;
            let both = ids(scene.op())?;
            assert!(both.iter().filter(|&&id| id >= 0).count() > 20);
            for (cull, shows_front) in [(Cull::Back, side > 0.0), (Cull::Front, side < 0.0)] {
                for (id, either) in ids(scene.op().cull(cull))?.into_iter().zip(&both) {
                    let want = (*either >= 0).then_some(shows_front);
                    assert_eq!((id >= 0).then_some(id < 2), want, "{cull:?} of {half_side} from {side} on {device:?}");
                }
            }
        }
    }
    Ok(())
}

#[test]
fn culling_is_drawing_without_those_faces() -> Result<()> {
    let mut random = Gen::new(4, Scale::Varied);
    let position = [(); 90].map(|()| vertex(&mut random, [0.0; 2], 1.0, true));
    for (cull, sign) in [(Cull::Back, 1.0), (Cull::Front, -1.0)] {
        let rest = separate(30).into_iter().map(|triangle| {
            let [a, b, c] = triangle.map(|index| position[index as usize]).map(|at| Vec3::new(at.x, at.y, at.w));
            if sign * a.dot(b.cross(c)) > 0.0 { [-1; 3] } else { triangle }
        });
        let rest: Vec<_> = rest.collect();
        for (device, layer) in devices().iter().flat_map(|device| [(device, 0), (device, 1)]) {
            let got = ids(Scene::new(device, &position, &separate(30), [40, 50])?.op().layer(layer).cull(cull))?;
            assert!(got == ids(Scene::new(device, &position, &rest, [40, 50])?.op().layer(layer))?);
            assert!(got.iter().any(|&id| id >= 0));
        }
    }
    Ok(())
}

#[test]
fn a_closed_room_has_no_holes_however_close_to_the_far_plane() -> Result<()> {
    let mut random = Gen::new(6, Scale::Varied);
    for (half_width, side) in [(1e4, 1), (1e5, 1), (1e5, 3)] {
        let nodes = (side + 1) * (side + 1);
        let point = |index: i32| {
            let along = |step: i32| 2.0 * step as f32 / side as f32 - 1.0;
            let wall = index / nodes;
            let mut point = [along(index % (side + 1)), along(index % nodes / (side + 1)), along(wall % 2 * side)];
            point.rotate_left(wall as usize / 2);
            Vec3::from(point) * half_width
        };
        let points: Vec<_> = (0..6 * nodes).map(point).collect();
        let wall = |wall: i32| grid(side).into_iter().map(move |triangle| triangle.map(|node| node + wall * nodes));
        let indices: Vec<_> = (0..6).flat_map(wall).collect();
        for _ in 0..100 {
            let eye = random.near(Vec3::ZERO, 0.9 * half_width);
            let position = seen_from(eye, random.near(Vec3::ZERO, half_width), [1e-3, f32::INFINITY], &points)?;
            for device in devices() {
                let seen = ids(Scene::new(device, &position, &indices, [64, 64])?.op())?;
                let holes = seen.iter().filter(|&&id| id < 0).count();
                assert_eq!(holes, 0, "{side} cells across {half_width}, from {eye} on {device:?}");
            }
        }
    }
    Ok(())
}

#[test]
fn a_sheet_that_touches_the_near_or_far_plane_is_whole() -> Result<()> {
    let mut random = Gen::new(7, Scale::Varied);
    for plane in [-1.0, 1.0].repeat(10) {
        let mut point = |index: i32| {
            let depth = if random.rng.bool() { plane } else { random.number(-1.0, 1.0) };
            // Every vertex is on a pixel's centre.
            let [x, y] =
                [index % 8, index / 8].map(|step| (12 * step - 7 + 2 * random.rng.i32(0..3)) as f32 / 32.0 - 1.0);
            Vec4::new(x, y, depth, 1.0)
        };
        let position: Vec<_> = (0..64).map(&mut point).collect();
        for device in devices() {
            assert!(ids(Scene::new(device, &position, &grid(7), [32, 32])?.op())?.iter().all(|&id| id >= 0));
        }
    }
    Ok(())
}
