//! The scenes of the raster benchmarks: a bumpy torus, seen from several sides.

use std::f32::consts::TAU;

use gradiance::raster::{Rasterize, RasterizeInputs};
use gradiance::{Float, Mat4, Result, Tensor, Triangle, Vec2, Vec3, Vec4, View};

use crate::Bench;
use crate::inputs::normal;

pub const WORKLOADS: [&str; 4] = ["torus10k-512", "torus10k-2048", "torus1m-512", "torus1m-2048"];

pub struct Torus {
    /// `[V]`, in the mesh's own space.
    pub positions: Tensor<Vec3>,
    /// `[T]`.
    pub indices: Tensor<Triangle>,
    /// Texture coordinates on an unwrapped grid, with indices of their own.
    pub uv: Tensor<Vec2>,
    pub uv_indices: Tensor<Triangle>,
    /// `[B, V]`.
    pub clip: Tensor<Vec4>,
    /// `[B, H, W]`.
    pub shape: [usize; 3],
    /// Of attributes, textures and colours.
    pub channels: usize,
    /// The width and height of the texture.
    pub texture_size: usize,
}

impl Torus {
    /// The scene of one of [`WORKLOADS`].
    pub fn new(bench: &Bench, workload: &str) -> Result<Self> {
        let (m, n) = if workload.starts_with("torus1m") { bench.scaled((1000, 500), (250, 125)) } else { (100, 50) };
        let (images, size, channels, texture_size) =
            if workload.ends_with("2048") { (4, 2048, 4, 2048) } else { (8, 512, 3, 1024) };
        let [size, texture_size] = [size, texture_size].map(|extent| bench.scaled(extent, extent / 4));

        let point = |vertex: usize| {
            let around = TAU * (vertex / n) as f32 / m as f32;
            let across = TAU * (vertex % n) as f32 / n as f32;
            let tube = 0.4 + 0.06 * (7.0 * around).sin() * (5.0 * across).sin();
            (Vec2::from_angle(around) * (1.0 + tube * across.cos())).extend(tube * across.sin())
        };
        let points: Vec<_> = (0..m * n).map(point).collect();
        let view = |k| Mat4::from_rotation_y(0.8 * k as f32) * Mat4::from_rotation_x(0.6 + 0.35 * k as f32);
        let views: Vec<_> = (0..images).map(view).collect();
        // The vertices wrap round after this many rows and columns.
        let triangles = |rows: usize, columns: usize| {
            bench.generate(&[2 * m * n], |_, row| {
                let i = row / 2 / n;
                let j = row / 2 % n;
                let steps = if row % 2 == 0 { [(0, 0), (1, 0), (1, 1)] } else { [(0, 0), (1, 1), (0, 1)] };
                Triangle(steps.map(|(down, right)| ((i + down) % rows * columns + (j + right) % columns) as i32))
            })
        };
        Ok(Self {
            positions: bench.device.upload(&points, [m * n])?,
            indices: triangles(m, n)?,
            uv: bench.generate(&[(m + 1) * (n + 1)], |_, vertex| {
                Vec2::new((vertex / (n + 1)) as f32 / m as f32, (vertex % (n + 1)) as f32 / n as f32)
            })?,
            uv_indices: triangles(m + 1, n + 1)?,
            clip: bench.generate(&[images, m * n], |_, index| {
                let eye = views[index / (m * n)].transform_point3(points[index % (m * n)]) - 3.5 * Vec3::Z;
                Vec4::new(2.2 * eye.x, 2.2 * eye.y, -(11.0 * eye.z + 20.0) / 9.0, -eye.z)
            })?,
            shape: [images, size, size],
            channels,
            texture_size,
        })
    }

    pub fn rasterize(&self) -> Rasterize<'_> {
        let [_, height, width] = self.shape;
        Rasterize::new(RasterizeInputs { positions: self.clip.view(), indices: self.indices.view(), height, width })
            .derivatives(true)
    }
}

/// An upstream gradient of shape `[B, H, W, ..trailing]`: standard normal at covered pixels, and 0 at empty ones.
pub fn covered_normal<T: Float>(bench: &Bench, triangle: View<'_, i32>, trailing: &[usize]) -> Result<Tensor<T>> {
    let triangles = triangle.to_vec()?;
    let per_pixel = trailing.iter().product::<usize>();
    bench.generate(&[&triangle.shape(), trailing].concat(), |rng, index| {
        let mut element = [T::default()];
        if triangles[index / per_pixel] >= 0 {
            bytemuck::cast_slice_mut(&mut element).fill_with(|| normal(rng));
        }
        element[0]
    })
}
