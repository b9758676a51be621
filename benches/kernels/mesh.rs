//! The operators around the rasteriser, on a grid of a million triangles and a batch of images.

use gradiance::mesh::*;
use gradiance::optim::{UniformAdamState, UniformAdamStep, UniformAdamStepInputs};
use gradiance::{Grad, Result, Tensor, Triangle, Vec2, Vec3, Vec4};

use crate::inputs::{bytes, normal3};
use crate::{Bench, both_passes};

pub fn run(bench: &Bench) -> Result<()> {
    geometry(bench)?;
    images(bench)
}

fn geometry(bench: &Bench) -> Result<()> {
    const NAME: &str = "grid1m";
    let ops = [
        "face_normals",
        "vertex_normals",
        "vertex_tangents",
        "laplacian_loss",
        "laplacian_smooth",
        "uniform_adam_step",
    ];
    if !bench.wants(NAME, &ops) {
        return Ok(());
    }
    let rows = bench.scaled(1000, 200);
    let columns = 500;
    let vertices = (rows + 1) * (columns + 1);
    let corner = |row: usize, column: usize| (row * (columns + 1) + column) as i32;
    let triangles: Vec<Triangle> = (0..rows * columns)
        .map(|cell| [(0, 0), (1, 0), (1, 1), (0, 1)].map(|(i, j)| corner(cell / columns + i, cell % columns + j)))
        .flat_map(|[a, b, c, d]| [Triangle([a, b, c]), Triangle([a, c, d])])
        .collect();
    let place = |vertex: usize| Vec2::new((vertex / (columns + 1)) as f32, (vertex % (columns + 1)) as f32);
    let positions = bench.generate(&[vertices], |rng, vertex| place(vertex).extend(0.0) + 0.1 * normal3(rng))?;
    let uvs = bench.generate(&[vertices], |_, vertex| place(vertex))?;
    let indices = bench.device.upload(&triangles, [triangles.len()])?;
    let d_faces = bench.normal::<Vec3>(&[triangles.len()])?;
    let d_vertices = bench.normal::<Vec3>(&[vertices])?;
    let adjacency = &Adjacency::new(&bench.device, &triangles, vertices)?;
    let one = bench.device.full(1.0, [1])?;
    let positions = positions.view();
    let uvs = uvs.view();
    let indices = indices.view();
    let d = d_vertices.view();
    // Indices have no storage to choose, so they are counted as the floats of the same size.
    let corners = d_faces.view();

    both_passes!(
        bench,
        NAME,
        "face_normals",
        FaceNormals::new(FaceNormalsInputs { positions, indices }),
        [positions, corners],
        d_faces.view(),
        FaceNormalsGrads { positions: positions }
    );
    let smooth = VertexNormals::new(VertexNormalsInputs { positions, indices });
    both_passes!(
        bench,
        NAME,
        "vertex_normals",
        smooth,
        [positions, corners],
        d,
        VertexNormalsGrads { positions: positions }
    );
    let normals = smooth.forward()?;
    let normals = normals.view();
    both_passes!(
        bench,
        NAME,
        "vertex_tangents",
        VertexTangents::new(VertexTangentsInputs { positions, normals, indices, uvs, uv_indices: indices }),
        [positions, normals, uvs, corners],
        d,
        VertexTangentsGrads { positions: positions, normals: normals }
    );
    both_passes!(
        bench,
        NAME,
        "laplacian_loss",
        LaplacianLoss::new(LaplacianLossInputs { positions, adjacency }),
        [positions, corners],
        one.view(),
        LaplacianLossGrads { positions: positions }
    );
    both_passes!(
        bench,
        NAME,
        "laplacian_smooth",
        LaplacianSmooth::new(LaplacianSmoothInputs { values: positions, adjacency }),
        [positions, corners],
        d,
        LaplacianSmoothGrads { values: positions }
    );

    let mut value = positions.to_tensor()?;
    let mut state = UniformAdamState::new(&bench.device, [vertices])?;
    let step = UniformAdamStep::new(UniformAdamStepInputs { grad: d, lr: 0.1 });
    bench.row(NAME, "uniform_adam_step", "fwd", 5 * bytes(d), || step.apply(value.view_mut(), &mut state))
}

fn images(bench: &Bench) -> Result<()> {
    const NAME: &str = "gbuffer_4x1024";
    if !bench.wants(NAME, &["blend_background", "split_sum"]) {
        return Ok(());
    }
    let shape = bench.scaled([4, 1024, 1024], [4, 256, 256]);
    let color = bench.uniform::<Vec3>(&shape, 0.1, 1.0)?;
    let background = bench.uniform::<Vec3>(&[1, 1, 1], 0.0, 1.0)?;
    let triangle = bench.generate(&shape, |rng, _| rng.i32(-1..2))?;
    let d_image = bench.normal::<Vec4>(&shape)?;
    let (color, triangle) = (color.view(), triangle.view());
    let op = BlendBackground::new(BlendBackgroundInputs { color, triangle, background: background.view() });
    let moved = bytes(color) + bytes(triangle) + bytes(d_image.view());
    bench.row(NAME, "blend_background", "fwd", moved, || op.forward())?;
    bench.row(NAME, "blend_background", "bwd", moved, || {
        op.backward(d_image.view(), BlendBackgroundGrads::default().color(Grad::set(&mut bench.fresh(shape)?)))
    })?;

    // A ball that fills each picture's height, so that neighbouring pixels look up neighbouring texels.
    let normal = bench.generate(&shape, |_, pixel| {
        let place =
            Vec2::new((pixel % shape[2]) as f32, (pixel / shape[2] % shape[1]) as f32) * 2.0 / shape[1] as f32 - 1.0;
        if place.length() < 1.0 { place.extend((1.0 - place.length_squared()).max(0.0).sqrt()) } else { Vec3::ZERO }
    })?;
    let material = bench.uniform::<Vec3>(&shape, 0.3, 0.4)?;
    let eye = bench.device.full(3.0 * Vec3::Z, [1, 1, 1])?;
    let cube = |side: usize| bench.uniform::<Vec3>(&[6, side, side], 0.0, 1.0);
    let levels = (0..5).map(|level| cube(256 >> level)).collect::<Result<Vec<_>>>()?;
    let diffuse = cube(16)?;
    let specular = &levels.iter().map(Tensor::view).collect::<Vec<_>>();
    let table = brdf_table(&bench.device, 64)?;
    let material = material.view();
    let normal = normal.view();
    let eye = eye.view();
    let diffuse = diffuse.view();
    let op = SplitSum::new(SplitSumInputs {
        albedo: color,
        material,
        position: normal,
        normal,
        eye,
        specular,
        diffuse,
        brdf_table: table.view(),
    });
    bench.row(NAME, "split_sum", "fwd", 4 * bytes(color), || op.forward())?;
    bench.row(NAME, "split_sum", "bwd", 7 * bytes(color), || {
        let [mut d_albedo, mut d_material, mut d_normal] =
            [bench.fresh(shape)?, bench.fresh(shape)?, bench.fresh(shape)?];
        let mut d_levels = levels.iter().map(|level| bench.fresh(level.shape())).collect::<Result<Vec<_>>>()?;
        let grads = SplitSumGrads::default().albedo(Grad::set(&mut d_albedo)).material(Grad::set(&mut d_material));
        let grads = (0..).zip(&mut d_levels).fold(grads, |grads, (level, map)| grads.specular(level, Grad::set(map)));
        op.backward(
            material,
            grads.normal(Grad::set(&mut d_normal)).diffuse(Grad::set(&mut bench.fresh(diffuse.shape())?)),
        )
    })
}
