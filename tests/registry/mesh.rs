use gradiance::mesh::*;
use gradiance::{Result, Triangle, Vec3};

use crate::support::{Array, Gen, Operator, Problem, Run};
use crate::wanted;

/// A rough strip, whose triangles are all wound alike so that no sum cancels. A few have a bad index.
fn strip(random: &mut Gen) -> Problem {
    let (vertices, triangles) = (3 * random.size(1500), 2 * random.size(3000));
    let mut vertex = 0;
    let positions = random.vectors(&[vertices], |random| {
        vertex += 1;
        random.near(Vec3::new(((vertex - 1) / 2) as f32, ((vertex - 1) % 2) as f32, 0.0), 0.2)
    });
    let corners = (0..triangles).flat_map(|_| {
        let first = random.rng.i32(0..(vertices as i32 - 2).max(1));
        let last = if random.rng.f32() < 0.1 { random.pick(&[-1, vertices as i32]) } else { first + 2 };
        if first % 2 == 0 { [first + 1, first, last] } else { [first, first + 1, last] }
    });
    Problem::default().input("indices", Array::new(&[triangles, 3], corners)).input("positions", positions)
}

fn textured_strip(random: &mut Gen) -> Problem {
    let problem = strip(random);
    let (positions, indices) = (&problem.inputs["positions"], &problem.inputs["indices"]);
    // The texture has one more vertex, in front, so that mixing up the two lists shows. It is mirrored at times.
    let (vertices, mirror) = (positions.shape[0], random.pick(&[1.0, -1.0]));
    let uvs = positions
        .values
        .chunks(3)
        .flat_map(|point| [point[0] as f32 + random.number(-0.05, 0.05), mirror * point[1] as f32]);
    let uvs = Array::new(&[vertices + 1, 2], [0.3, 0.4].into_iter().chain(uvs));
    let uv_indices = indices.map(|index| if random.rng.f32() < 0.02 { -1.0 } else { index + 1.0 });
    let normals = random.vectors(&[vertices], |random| random.near(Vec3::Z, 0.3));
    problem.input("uvs", uvs).input("uv_indices", uv_indices).input("normals", normals)
}

/// Random vectors under this name, on the edges of a strip.
fn on_strip(random: &mut Gen, name: &str) -> Problem {
    let mesh = strip(random).inputs;
    let (values, corners) = (random.uniform(&mesh["positions"].shape, -1.0, 1.0), &mesh["indices"].values);
    Problem::default().input(name, values).param("corners", corners)
}

fn adjacency(run: &Run, name: &str) -> Result<Adjacency> {
    let corners: Vec<f64> = run.param("corners");
    let indices: Vec<_> =
        corners.as_chunks().0.iter().map(|triple| Triangle(triple.map(|index| index as i32))).collect();
    Adjacency::new(run.device, &indices, run.problem.inputs[name].shape[0])
}

fn run_laplacian_loss(run: &Run) -> Result<()> {
    let adjacency = &adjacency(run, "positions")?;
    let op = LaplacianLoss::new(LaplacianLossInputs { positions: run.input("positions")?, adjacency });
    run.forward("loss", op.forward(), |loss| op.forward_into(loss))?;
    op.backward(run.upstream("loss")?, wanted!(run, LaplacianLossGrads: positions))
}

fn run_laplacian_smooth(run: &Run) -> Result<()> {
    let adjacency = &adjacency(run, "values")?;
    let op = LaplacianSmooth::new(LaplacianSmoothInputs { values: run.input("values")?, adjacency });
    let op = op.strength(run.param("strength")).iterations(run.param("iterations"));
    run.forward("smoothed", op.forward(), |smoothed| op.forward_into(smoothed))?;
    op.backward(run.upstream("smoothed")?, wanted!(run, LaplacianSmoothGrads: values))
}

operators! {
    face_normals = Operator::new(
        "face_normals",
        both_passes!(FaceNormals, FaceNormalsInputs { positions, indices }, FaceNormalsGrads { positions } -> "normals"),
        strip,
    );
    vertex_normals = Operator::new(
        "vertex_normals",
        both_passes!(VertexNormals, VertexNormalsInputs { positions, indices }, VertexNormalsGrads { positions } -> "normals"),
        strip,
    );
    vertex_tangents = Operator::new(
        "vertex_tangents",
        both_passes!(VertexTangents, VertexTangentsInputs { positions, normals, indices, uvs, uv_indices },
            VertexTangentsGrads { positions, normals, uvs } -> "tangents"),
        textured_strip,
    );
    laplacian_loss = Operator::new("laplacian_loss", run_laplacian_loss, |random| on_strip(random, "positions"));
    laplacian_smooth = Operator::new("laplacian_smooth", run_laplacian_smooth, |random| {
        on_strip(random, "values").param("strength", random.pick(&[0.5, 10.0])).param("iterations", random.pick(&[1, 2, 3, 8]))
    });
    blend_background = Operator::new(
        "blend_background",
        both_passes!(BlendBackground, BlendBackgroundInputs { color, triangle, background },
            BlendBackgroundGrads { color, background } -> "image"),
        |random| {
            let common = random.pixels();
            let [color, triangle, background] = [(); 3].map(|()| random.repeated(&common));
            Problem::default()
                .input("color", random.vectors(&color, |random| random.near(Vec3::ONE, 1.0)))
                .input("triangle", random.indices(&triangle, -1..2))
                .input("background", random.vectors(&background, |random| random.near(Vec3::ONE, 1.0)))
        },
    );
}
