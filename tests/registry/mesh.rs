use gradiance::mesh::*;
use gradiance::{Result, Triangle, Vec3};

use crate::support::{Array, Gen, Operator, Problem, Run};
use crate::wanted;

/// A rough strip, whose triangles are all wound alike so that no sum cancels. A few have a bad index.
fn strip(random: &mut Gen) -> Problem {
    let (vertices, triangles) = (random.lengths(3, 1500), random.lengths(2, 3000));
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

const LEVELS: [&str; 4] = ["specular0", "specular1", "specular2", "specular3"];

/// Finite differences need one step for the `MAPS` and another for the rest, so each run asks for one group.
fn run_split_sum<const MAPS: bool>(run: &Run) -> Result<()> {
    let levels = LEVELS.into_iter().filter(|name| run.has_input(name));
    let specular = levels.clone().map(|name| run.input(name)).collect::<Result<Vec<_>>>()?;
    let op = SplitSum::new(SplitSumInputs {
        albedo: run.input("albedo")?,
        material: run.input("material")?,
        position: run.input("position")?,
        normal: run.input("normal")?,
        eye: run.input("eye")?,
        specular: &specular,
        diffuse: run.input("diffuse")?,
        brdf_table: run.input("brdf_table")?,
    });
    run.forward("color", op.forward(), |color| op.forward_into(color))?;
    let grads = if MAPS {
        let mut grads = wanted!(run, SplitSumGrads: albedo, diffuse);
        for (level, name) in levels.enumerate().filter(|(_, name)| run.wants_grad(name)) {
            grads = grads.specular(level, run.grad(name)?);
        }
        grads
    } else {
        wanted!(run, SplitSumGrads: albedo, material, position, normal, eye)
    };
    op.backward(run.upstream("color")?, grads)
}

fn lit_pixels(random: &mut Gen) -> Problem {
    let common = [random.size(3), random.size(20), random.length(70)];
    let draws = [
        ("albedo", Vec3::splat(0.6), 0.35),
        ("material", Vec3::new(0.3, 0.55, 0.5), 0.5),
        ("position", Vec3::ZERO, 1.0),
        ("normal", 0.7 * Vec3::Z, 0.8),
        ("eye", 3.0 * Vec3::Z, 1.5),
    ];
    let mut problem = Problem::default();
    for (name, centre, spread) in draws {
        let shape = random.repeated(&common);
        problem = problem.input(name, random.vectors(&shape, |random| random.near(centre, spread)));
    }
    for (level, name) in LEVELS[..random.pick(&[3, 4])].iter().enumerate() {
        problem = problem.input(name, random.uniform(&[6, 8 >> level, 8 >> level, 3], 0.0, 2.0));
    }
    problem
        .input("diffuse", random.uniform(&[6, 3, 3, 3], 0.0, 2.0))
        .input("brdf_table", random.uniform(&[5, 5, 2], 0.0, 1.0))
}

operators! {
    // Every texel border is a kink, and a repeated input moves many lookups: a longer step crosses some on both sides.
    split_sum = Operator { step: 2e-4, ..Operator::new("split_sum", run_split_sum::<false>, lit_pixels) };
    // The result is linear in the maps, and a texel's weight may be tiny.
    split_sum_maps = Operator { step: 0.1, ..Operator::new("split_sum_maps", run_split_sum::<true>, lit_pixels) };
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
