//! The gradient of `AntialiasEdges` against areas known in closed form, and against a supersampled rendering.

use std::f32::consts::{PI, TAU};

use gradiance::glam::Quat;
use gradiance::raster::*;
use gradiance::{Device, Grad, Result, Tensor, Vec2, Vec3, Vec4};

use crate::rasterize::{Scene, grid};
use crate::support::{Gen, Scale, assert_refused, devices};

/// Objects of one colour each, on black.
#[derive(Clone, Default)]
struct Objects {
    positions: Vec<Vec4>,
    indices: Vec<[i32; 3]>,
    colors: Vec<f32>,
}

fn flat(point: Vec3) -> Vec4 {
    point.extend(1.0)
}

/// As seen from 3 units away.
fn in_perspective(point: Vec3) -> Vec4 {
    Vec4::new(3.0 * point.x, 3.0 * point.y, 1.2 * (point.z + 3.0) - 2.0, point.z + 3.0)
}

fn inputs<'a>(scene: &'a Scene, seen: &'a RasterizeOutputs, color: &'a Tensor<f32>) -> AntialiasInputs<'a, f32> {
    AntialiasInputs {
        color: color.view(),
        triangle: seen.triangle.view(),
        depth: seen.depth.view(),
        positions: scene.position.view(),
        indices: scene.indices.view(),
    }
}

impl Objects {
    fn with(mut self, positions: impl IntoIterator<Item = Vec4>, indices: &[[i32; 3]], color: f32) -> Self {
        let first = self.positions.len() as i32;
        self.positions.extend(positions);
        self.indices.extend(indices.iter().map(|triangle| triangle.map(|vertex| vertex + first)));
        self.colors.resize(self.indices.len(), color);
        self
    }

    /// A tilted sphere of `4 rings (rings − 1)` triangles.
    fn with_sphere(self, rings: i32, place: impl Fn(Vec3) -> Vec4, color: f32) -> Self {
        let around = 2 * rings;
        let on_ring = |index: i32| {
            let (down, turn) = (PI * (index / around + 1) as f32 / rings as f32, TAU * index as f32 / around as f32);
            Vec3::new(down.sin() * turn.cos(), down.cos(), down.sin() * turn.sin())
        };
        let points = (0..(rings - 1) * around).map(on_ring).chain([Vec3::Y, -Vec3::Y]);
        let vertex = |ring: i32, step: i32| match ring {
            0 => (rings - 1) * around,
            _ if ring == rings => (rings - 1) * around + 1,
            _ => (ring - 1) * around + step % around,
        };
        let cell = |index: i32| {
            let at = |down, on| vertex(index / around + down, index % around + on);
            [[at(0, 0), at(0, 1), at(1, 1)], [at(0, 0), at(1, 1), at(1, 0)]]
        };
        let indices: Vec<_> = (0..rings * around).flat_map(cell).filter(|[a, b, c]| a != b && b != c).collect();
        let tilt = Quat::from_rotation_z(0.3) * Quat::from_rotation_x(0.7);
        self.with(points.map(|point| place(tilt * point)), &indices, color)
    }

    /// The square `[−1, 1]²`, in `side²` cells.
    fn with_sheet(self, side: i32, place: impl Fn(Vec2) -> Vec4, color: f32) -> Self {
        let node = |index: i32| Vec2::new((index % (side + 1)) as f32, (index / (side + 1)) as f32);
        self.with((0..(side + 1).pow(2)).map(|index| place(node(index) * 2.0 / side as f32 - 1.0)), &grid(side), color)
    }

    fn shade(&self, triangles: &[i32]) -> Vec<f32> {
        triangles.iter().map(|&row| usize::try_from(row).map_or(0.0, |row| self.colors[row])).collect()
    }

    /// The antialiased image, and the gradient of its sum under `weight`.
    fn render(&self, device: &Device, size: usize, weight: Weight) -> Result<(Vec<f32>, Vec<Vec4>)> {
        let scene = Scene::new(device, &self.positions, &self.indices, [size; 2])?;
        let seen = scene.op().derivatives(false).forward()?;
        let color = device.upload(&self.shade(&seen.triangle.to_vec()?), [1, size, size, 1])?;
        let upstream = device.upload(&weights(size, weight), color.shape())?;
        let op = AntialiasEdges::new(inputs(&scene, &seen, &color));
        let mut d_positions = device.zeros(scene.position.shape())?;
        op.backward(upstream.view(), AntialiasEdgesGrads::default().positions(Grad::set(&mut d_positions)))?;
        Ok((op.forward()?.to_vec()?, d_positions.to_vec()?))
    }

    /// How fast the image's sum grows by the rule of [`Antialias`], as the objects are scaled on screen.
    fn growth_by_antialias(&self, size: usize) -> Result<f64> {
        let cpu = &devices()[0];
        let scene = Scene::new(cpu, &self.positions, &self.indices, [size; 2])?;
        let seen = scene.op().derivatives(false).forward()?;
        let color = cpu.upload(&self.shade(&seen.triangle.to_vec()?), [1, size, size, 1])?;
        let ones = cpu.full(1.0, color.shape())?;
        let mut d_positions = scene.position.zeros_like()?;
        let wanted = AntialiasGrads::default().positions(Grad::set(&mut d_positions));
        Antialias::new(inputs(&scene, &seen, &color)).backward(ones.view(), wanted)?;
        let rate = |(gradient, at): (Vec4, &Vec4)| f64::from(gradient.x * at.x + gradient.y * at.y);
        Ok(d_positions.to_vec()?.into_iter().zip(&self.positions).map(rate).sum())
    }

    /// The weighted sum of an image whose pixels are the means of `samples²` points.
    fn supersampled_sum(&self, size: usize, samples: usize, weight: Weight) -> Result<f64> {
        let fine = size * samples;
        let scene = Scene::new(&devices()[0], &self.positions, &self.indices, [fine; 2])?;
        let colors = self.shade(&scene.op().derivatives(false).forward()?.triangle.to_vec()?);
        let weights = weights(size, weight);
        let term = |at: usize| f64::from(colors[at] * weights[at / fine / samples * size + at % fine / samples]);
        Ok((0..fine * fine).map(term).sum::<f64>() / (samples * samples) as f64)
    }
}

/// The upstream gradient at a point on screen.
type Weight = fn(Vec2) -> f32;

fn weights(size: usize, weight: Weight) -> Vec<f32> {
    let centre = |index: usize| (2 * index + 1) as f32 / size as f32 - 1.0;
    (0..size * size).map(|pixel| weight(Vec2::new(centre(pixel % size), centre(pixel / size)))).collect()
}

/// Asserts that the weighted sum of the image changes at the rate `truth`, to within 10%, as `time` passes 0.
#[track_caller]
fn assert_rate(what: &str, scene: impl Fn(f32) -> Objects, size: usize, weight: Weight, truth: f64) -> Result<()> {
    let (now, later) = (scene(0.0), scene(1.0));
    for device in devices() {
        let gradient = now.render(device, size, weight)?.1;
        let term = |vertex: usize| f64::from(gradient[vertex].dot(later.positions[vertex] - now.positions[vertex]));
        let share = (0..gradient.len()).map(term).sum::<f64>() / truth;
        println!("{what}, {} triangles, on {device:?}: {share:.4} of the truth", now.indices.len());
        assert!((share - 1.0).abs() < 0.1, "{what} gets {share} of the truth");
    }
    Ok(())
}

/// The same, with the truth from central differences of a supersampled rendering.
#[track_caller]
fn assert_supersampled_rate(what: &str, scene: impl Fn(f32) -> Objects) -> Result<()> {
    const SIZE: usize = 96;
    const STEP: f32 = 0.01;
    let weight: Weight = |at| 1.0 + 0.8 * at.x + 0.5 * (3.0 * at.y).sin();
    let sum = |time| scene(time).supersampled_sum(SIZE, 8, weight);
    let truth = (sum(STEP)? - sum(-STEP)?) / f64::from(2.0 * STEP);
    assert_rate(what, scene, SIZE, weight, truth)
}

/// An area on screen, in pixels.
fn pixels(area: f32, size: usize) -> f64 {
    f64::from(area) * (size * size) as f64 / 4.0
}

fn growing_sphere(rings: i32, time: f32) -> Objects {
    let growth = Vec4::new(1.0 + time, 1.0 + time, 1.0, 1.0);
    Objects::default().with_sphere(rings, |point| in_perspective(0.7 * point) * growth, 1.0)
}

/// That of [`growing_sphere`] on screen, at the start.
const SPHERE_AREA: f32 = PI * 9.0 * 0.49 / (9.0 - 0.49);

#[test]
fn a_growing_sphere_gains_twice_its_area_at_any_tessellation() -> Result<()> {
    for (rings, size) in [(16, 256), (36, 256), (144, 256), (144, 32)] {
        let scene = |time| growing_sphere(rings, time);
        let area = pixels(SPHERE_AREA, size);
        assert_rate("a sphere", scene, size, |_| 1.0, 2.0 * area)?;
        let covered: f32 = scene(0.0).render(&devices()[0], size, |_| 1.0)?.0.iter().sum();
        assert!((f64::from(covered) / area - 1.0).abs() < 0.02, "{covered} pixels of {area}");
    }
    Ok(())
}

#[test]
fn squares_that_tie_with_the_pixels_gain_twice_their_area() -> Result<()> {
    const SIZE: usize = 64;
    // In pixels: diagonal and upright edges, with corners on centres, on corners of pixels, and elsewhere.
    for axis in [Vec2::splat(10.0), Vec2::new(14.0, 0.0)] {
        for (middle, side) in [(Vec2::splat(0.5), 1), (Vec2::splat(0.5), 40), (Vec2::ZERO, 1), (Vec2::new(0.3, 0.1), 1)]
        {
            let scene = |time: f32| {
                let place = |at: Vec2| ((middle + (1.0 + time) * axis.rotate(at)) * 2.0 / SIZE as f32).extend(0.0);
                Objects::default().with_sheet(side, |at| flat(place(at)), 1.0)
            };
            assert_rate("a square", scene, SIZE, |_| 1.0, f64::from(8.0 * axis.length_squared()))?;
        }
    }
    Ok(())
}

#[test]
fn an_occluding_edge_moves_with_the_nearer_surface_alone() -> Result<()> {
    for (rings, side) in [(16, 1), (100, 150)] {
        let scene = |time: f32| {
            let ball = |point: Vec3| flat(point * Vec3::new(1.0 + time, 1.0 + time, 1.0) * 0.5);
            // Just behind the outline, and shrinking, which must count for nothing.
            let wall = |at: Vec2| flat((at * 1.2 * (1.0 - time)).extend(0.02));
            Objects::default().with_sphere(rings, ball, 1.0).with_sheet(side, wall, 0.25)
        };
        assert_rate("a ball before a wall", scene, 64, |_| 1.0, 0.75 * 2.0 * pixels(PI * 0.25, 64))?;
    }
    Ok(())
}

#[test]
fn a_ball_that_sinks_into_a_wall_loses_the_area_of_its_cap() -> Result<()> {
    for (rings, side) in [(24, 1), (100, 150)] {
        // The cap has the area π (r² − d²) at a distance d between the centre and the wall.
        let truth = 0.75 * pixels(-2.0 * PI * 0.4, 64);
        for (ball_speed, wall_speed) in [(1.0, 0.0), (0.0, -1.0)] {
            let scene = |time: f32| {
                let ball = |point: Vec3| flat(0.7 * point + Vec3::Z * (0.2 + ball_speed * time));
                let wall = |at: Vec2| flat((at * 1.2).extend(wall_speed * time - 0.2));
                Objects::default().with_sphere(rings, ball, 1.0).with_sheet(side, wall, 0.25)
            };
            assert_rate("a ball in a wall", scene, 64, |_| 1.0, truth)?;
        }
    }
    Ok(())
}

#[test]
fn outlines_occlusions_and_intersections_match_a_supersampled_rendering() -> Result<()> {
    for rings in [6, 100] {
        let ball = |objects: Objects, centre: Vec3, radius: f32, color| {
            objects.with_sphere(rings, |point| in_perspective(centre + radius * point), color)
        };
        let behind = || ball(Objects::default(), Vec3::new(0.0, 0.0, 0.9), 1.1, 0.3);
        for (name, velocity) in [("sideways", Vec3::new(1.0, 0.5, 0.0)), ("nearer", -Vec3::Z)] {
            let moving =
                |objects, depth: f32, time: f32| ball(objects, Vec3::new(0.1, 0.0, depth) + velocity * time, 0.45, 1.0);
            assert_supersampled_rate(&format!("an outline, {name}"), |time| moving(Objects::default(), 0.0, time))?;
            assert_supersampled_rate(&format!("an occlusion, {name}"), |time| moving(behind(), -0.7, time))?;
            assert_supersampled_rate(&format!("an intersection, {name}"), |time| moving(behind(), 0.05, time))?;
        }
    }
    Ok(())
}

#[test]
fn an_edge_that_passes_behind_the_eye_matches_a_supersampled_rendering() -> Result<()> {
    assert_supersampled_rate("a road", |time| {
        let road = |at: Vec2| in_perspective(Vec3::new(at.x * (0.3 + time), -0.4, 4.0 * at.y - 1.0));
        Objects::default().with_sheet(1, road, 1.0)
    })
}

#[test]
fn a_surface_has_no_boundary_within_it() -> Result<()> {
    for side in [3, 150] {
        let hills = |at: Vec2| in_perspective((1.5 * at).extend(0.1 * (5.0 * at.x).sin() * (4.0 * at.y).cos()));
        let mut objects = Objects::default().with_sheet(side, hills, 0.0);
        objects.colors = (0..objects.indices.len()).map(|row| (row % 7) as f32).collect();
        for device in devices() {
            assert!(objects.render(device, 48, |_| 1.0)?.1.iter().all(|&gradient| gradient == Vec4::ZERO));
        }
    }
    Ok(())
}

#[test]
fn thin_and_tiny_triangles_stay_within_the_range_of_their_colours() -> Result<()> {
    let in_pixels = |[x, y]: [f32; 2]| flat(Vec3::new((x + 0.5) / 8.0, (y + 0.5) / 8.0, 0.0));
    let sliver = [[-0.2, -6.0], [0.2, -6.0], [0.0, 6.0]];
    let speck = [[-0.05, -0.03], [0.05, -0.03], [0.0, 0.06]];
    for (corners, device) in
        [sliver, speck].into_iter().flat_map(|corners| devices().iter().map(move |on| (corners, on)))
    {
        let image = Objects::default().with(corners.map(in_pixels), &[[0, 1, 2]], 1.0).render(device, 16, |_| 1.0)?.0;
        assert!(image.iter().all(|value| (0.0..=1.0).contains(value)), "{image:?}");
        assert!(corners != sliver || (image[8 * 16 + 8] - 0.2).abs() < 0.01);
    }
    Ok(())
}

#[test]
fn any_tangle_of_slivers_stays_within_the_range_of_its_colours() -> Result<()> {
    let mut random = Gen::new(9, Scale::Small);
    let mut objects = Objects::default();
    for _ in 0..300 {
        let start = random.near(Vec3::ZERO, 0.9);
        let corners = [start, random.near(start, 0.04), random.near(start, 0.5)];
        objects = objects.with(corners.map(flat), &[[0, 1, 2]], random.pick(&[0.0, 1.0]));
    }
    for device in devices() {
        let image = objects.render(device, 32, |_| 1.0)?.0;
        assert!(image.iter().all(|value| (0.0..=1.0).contains(value)), "{image:?}");
        assert!(image.iter().filter(|&&value| value > 0.0 && value < 1.0).count() > 50);
    }
    Ok(())
}

/// The figures that the documentation of `Antialias` gives.
#[test]
fn the_other_rule_sees_a_small_part_of_a_smooth_outline() -> Result<()> {
    for (rings, shares) in [(36, 0.1..0.25), (144, 0.0..0.02)] {
        let share = growing_sphere(rings, 0.0).growth_by_antialias(256)? / (2.0 * pixels(SPHERE_AREA, 256));
        println!("{rings} rings: {share:.4} of the truth");
        assert!(shares.contains(&share), "{share}");
    }
    Ok(())
}

#[test]
fn plans_of_another_scene_are_refused() -> Result<()> {
    let cpu = &devices()[0];
    let scene = Scene::new(cpu, &crate::antialias::UPRIGHT_EDGE, &[[0, 1, 2]], [1, 2])?;
    let seen = scene.op().forward()?;
    let color = cpu.full(1.0, [1, 1, 2, 1])?;
    let inputs = inputs(&scene, &seen, &color);
    let neighbors = TriangleNeighbors::new(inputs.indices, 4)?;
    assert_refused(AntialiasEdges::new(inputs).neighbors(&neighbors).forward(), &["neighbors", "4 vertices"]);

    let boundaries = AntialiasEdges::new(inputs).forward_saving()?.1;
    let (color, triangle, depth) = (cpu.full(1.0, [1, 2, 1, 1])?, cpu.zeros([1, 2, 1])?, cpu.zeros([1, 2, 1])?);
    let turned = AntialiasInputs { color: color.view(), triangle: triangle.view(), depth: depth.view(), ..inputs };
    let refused = AntialiasEdges::new(turned).saved_boundaries(&boundaries).backward(color.view(), Default::default());
    assert_refused(refused, &["saved_boundaries"]);
    Ok(())
}
