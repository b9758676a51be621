//! The built-in subject: a painted teapot, whose handle makes a hole through it.

use gradiance::glam::{vec2, vec3};
use gradiance::mesh::{MarchingTetrahedra, MarchingTetrahedraInputs, Tetrahedra, TetrahedralGrid};
use gradiance::{Device, Result, Vec2, Vec3, Vec4};
use gradiance_io::{Asset, PbrMaterial, linear_from_srgb};

/// Half the sides of a box around it.
const EXTENT: Vec3 = vec3(1.0, 0.64, 0.6);
const ROUGHNESS: f32 = 0.25;

/// A minimum whose crease is rounded over about `width`.
fn joined(first: f32, second: f32, width: f32) -> f32 {
    first.min(second) - (width - (first - second).abs()).max(0.0).powi(2) / (4.0 * width)
}

fn body(point: Vec3) -> f32 {
    let belly = 0.45 * (((point - vec3(0.0, -0.08, 0.0)) / vec3(0.54, 0.45, 0.54)).length() - 1.0);
    -joined(-belly, point.y + 0.45, 0.06)
}

/// The handle, the spout and the lid.
fn fittings(point: Vec3) -> f32 {
    let handle = vec2(point.truncate().distance(vec2(-0.6, -0.02)) - 0.26, point.z).length() - 0.065;
    let root = vec3(0.4, -0.2, 0.0);
    let spout = vec3(0.46, 0.44, 0.0);
    let along = ((point - root).dot(spout) / spout.length_squared()).clamp(0.0, 1.0);
    let spout = point.distance(root + along * spout) - (0.15 - 0.09 * along);
    let rim = vec2(point.x.hypot(point.z) - 0.26, point.y - 0.315).length() - 0.035;
    let knob = point.distance(vec3(0.0, 0.44, 0.0)) - 0.09;
    handle.min(spout).min(rim).min(knob)
}

fn distance(point: Vec3) -> f32 {
    joined(body(point), fittings(point), 0.06)
}

fn color(point: Vec3) -> Vec3 {
    let within = |distance: f32| (0.5 - 70.0 * distance).clamp(0.0, 1.0);
    let angle = point.z.atan2(point.x);
    let dot = vec2(0.11 * (5.0 * angle).sin().asin(), point.y + 0.08).length();
    let layers = [
        (vec3(0.16, 0.36, 0.62), within((point.y + 0.08).abs() - 0.15)),
        (vec3(0.96, 0.78, 0.25), within(dot - 0.075)),
        (vec3(0.16, 0.5, 0.45), within((point.y - 0.18 - 0.025 * (12.0 * angle).sin()).abs() - 0.02)),
        (vec3(0.8, 0.28, 0.2), within(fittings(point) - body(point))),
    ];
    linear_from_srgb(layers.iter().fold(vec3(0.88, 0.85, 0.78), |below, &(color, share)| below.lerp(color, share)))
}

/// With this many `cells` along its length.
pub fn teapot(cells: usize) -> Result<Asset> {
    let cpu = Device::cpu();
    let grid = TetrahedralGrid::new(EXTENT.to_array().map(|half| (half * cells as f32) as usize + 1))?;
    let nodes = Vec::from_iter(grid.positions.iter().map(|&node| EXTENT * node));
    let tetrahedra = &Tetrahedra::new(&cpu, &grid.tetrahedra, nodes.len())?;
    let distances = cpu.upload(&Vec::from_iter(nodes.iter().copied().map(distance)), [nodes.len()])?;
    let positions = cpu.upload(&nodes, [nodes.len()])?;
    let inputs = MarchingTetrahedraInputs { positions: positions.view(), distances: distances.view(), tetrahedra };
    let surface = MarchingTetrahedra::new(inputs).forward()?;
    let points = surface.vertices.to_vec()?;
    let slope = |&point: &Vec3| {
        Vec3::from(Vec3::AXES.map(|axis| distance(point + 1e-3 * axis) - distance(point - 1e-3 * axis)))
    };

    let mut asset = Asset::default();
    asset.positions = points.iter().map(|point| point.to_array().map(f64::from)).collect();
    asset.normals = points.iter().map(slope).map(Vec3::normalize_or_zero).collect();
    asset.tangents = vec![Vec4::ZERO; points.len()];
    asset.uvs = vec![Vec2::ZERO; points.len()];
    asset.colors = points.into_iter().map(color).collect();
    asset.triangles = surface.triangles.to_vec()?;
    asset.materials = vec![PbrMaterial::plain(ROUGHNESS, 0.0)];
    asset.materials[0].triangles.push(0..asset.triangles.len());
    Ok(asset)
}
