//! The program of `docs/tutorial.md`.

use gradiance::autodiff::{Adam, Group, Parameter, Var};
use gradiance::camera::{Camera, Pinhole};
use gradiance::{mesh::*, raster::*, sampling::*, shading::*, *};
use std::{f32::consts::TAU, sync::Arc};

const N: usize = 32 * 32;

fn ring(k: usize, bend: f32) -> Vec3 {
    let angle = TAU * k as f32 / N as f32;
    let tube = (0.2 + 0.4 * bend * angle.sin()) * Vec2::from_angle(32.0 * angle);
    let centre = Vec2::new(0.7, bend * (2.0 * angle).cos());
    (centre + tube).extend(0.0).rotate_y(angle)
}

fn triangles(k: usize) -> [Triangle; 2] {
    let [a, b, c, d] = [0, 1, 33, 32].map(|step| ((k + step) % N) as i32);
    [Triangle([a, b, c]), Triangle([a, c, d])]
}

fn camera(k: usize) -> Result<Mat4> {
    let eye = Vec3::new(0.0, 0.5 * k as f32 - 2.7, 3.5).rotate_y(2.4 * k as f32);
    let lens = Pinhole::from_fov_y(64, 64, 0.6);
    Camera::look_at(eye, Vec3::ZERO, Vec3::Y, lens)?.clip_matrix(1.0, 8.0)
}

fn list<T: Element>(device: &Device, items: impl Iterator<Item = T>) -> Result<Tensor<T>> {
    let items: Vec<T> = items.collect();
    device.upload(&items, [items.len()])
}

fn main() -> Result<()> {
    let device = &Device::best()?;
    let indices = Var::from(list(device, (0..N).flat_map(triangles))?);
    let adjacency = Arc::new(Adjacency::new(device, &indices.to_vec()?, N)?);
    let black = Var::from(device.zeros::<Vec3>([1])?);
    let render = |points: &Var<Vec3>, colors: &Var<Vec3>, cameras: &Var<Mat4>| {
        let clip = TransformPoints::of(points, cameras).run()?;
        let seen = Rasterize::of(&clip, &indices, 64, 64).run()?;
        let color = Interpolate::of(colors, &indices, &seen.triangle, seen.bary).run()?;
        let image = BlendBackground::of(color.value, &seen.triangle, &black).run()?;
        AntialiasEdges::of(image, seen.triangle, seen.depth.detach(), clip, &indices).run()
    };

    let cameras: Result<Vec<_>> = (0..12).map(camera).collect();
    let cameras = Var::from(device.upload(&cameras?, [12])?);
    let truth = Var::from(list(device, (0..N).map(|k| ring(k, 0.25)))?);
    let pictures = render(&truth, &(4.0 * &truth).sin().square(), &cameras)?;

    let start = Var::from(list(device, (0..N).map(|k| ring(k, 0.0)))?);
    let offsets = Parameter::new(device.zeros::<Vec3>([N])?);
    let colors = Parameter::new(device.full(Vec3::splat(0.5), [N])?);
    let error = |first: usize| -> Result<Var<f32>> {
        let points = &start + LaplacianSmooth::of(&offsets, &adjacency).run()?;
        let image = render(&points, &colors, &cameras.slice(0, first..first + 3))?;
        Ok(image.l2_loss(pictures.slice(0, first..first + 3)))
    };

    let before = error(9)?.item()?;
    let group = Group::new(0.03).decay(0.1, 300);
    let shape = group.clone().with(&offsets).uniform(true);
    let mut adam = Adam::new([shape, group.with(&colors)])?;
    for step in 0..300 {
        adam.step(&error(step % 3 * 3)?.backward()?)?;
    }
    let after = error(9)?.item()?;
    println!("error in three unseen views: {before:.5} before, {after:.5} after");
    assert!(after < before / 50.0);
    Ok(())
}

#[test]
fn the_fit_succeeds() -> Result<()> {
    main()
}

#[test]
fn the_page_holds_this_program_in_at_most_70_lines() {
    let blocks = include_str!("../docs/tutorial.md").split("```rust\n").skip(1);
    let blocks: Vec<_> = blocks.map(|rest| rest.split_once("```").unwrap().0).collect();
    let (_, program) = include_str!("tutorial.rs").split_once("\n\n").unwrap();
    let (program, _) = program.split_once("\n#[test]").unwrap();
    assert_eq!(blocks.join("\n"), program);
    assert!(program.lines().count() <= 70 && program.contains("backward()") && !program.contains("Grad::"));
}
