use gradiance::Vec3;
use gradiance::mesh::*;

use crate::support::{Array, Gen, Operator, Problem};

/// A rough strip, whose triangles are all wound alike so that no sum cancels. A few have a bad index.
fn strip(random: &mut Gen) -> Problem {
    let vertices = random.lengths(3, 1500);
    let triangles = random.lengths(2, 3000);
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
    let positions = &problem.inputs["positions"];
    let indices = &problem.inputs["indices"];
    // The texture has one more vertex, in front, so that mixing up the two lists shows. It is mirrored at times.
    let vertices = positions.shape[0];
    let mirror = random.pick(&[1.0, -1.0]);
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
    let values = random.uniform(&mesh["positions"].shape, -1.0, 1.0);
    let corners = &mesh["indices"].values;
    Problem::default().input(name, values).param("corners", corners)
}

/// What the adjacency is built from.
fn edges(problem: &Problem) -> Problem {
    let corners: Vec<f64> = serde_json::from_value(problem.params["corners"].clone()).unwrap();
    let indices = Array::from_fn(&[corners.len() / 3, 3], |corner| corners[corner] as i32);
    Problem::default().input("indices", indices).param("vertices", problem.inputs.values().next().unwrap().shape[0])
}

const LEVELS: [&str; 4] = ["specular0", "specular1", "specular2", "specular3"];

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
    // The result is linear in the maps, though, and a texel's weight may be tiny.
    split_sum = Operator { step: 2e-4, steps: &[("specular", 0.1), ("diffuse", 0.1)], ..Operator::of::<SplitSum>(lit_pixels) };
    face_normals = Operator::of::<FaceNormals>(strip);
    vertex_normals = Operator::of::<VertexNormals>(strip);
    vertex_tangents = Operator::of::<VertexTangents>(textured_strip);
    laplacian_loss = Operator { implied: edges, ..Operator::of::<LaplacianLoss>(|random| on_strip(random, "positions")) };
    laplacian_smooth = Operator {
        implied: edges,
        ..Operator::of::<LaplacianSmooth>(|random| {
            on_strip(random, "values").param("strength", random.pick(&[0.5, 10.0])).param("iterations", random.pick(&[1, 2, 3, 8]))
        })
    };
    blend_background = Operator::of::<BlendBackground>(|random| {
            let common = random.pixels();
            let [color, triangle, background] = [(); 3].map(|()| random.repeated(&common));
            Problem::default()
                .input("color", random.vectors(&color, |random| random.near(Vec3::ONE, 1.0)))
                .input("triangle", random.indices(&triangle, -1..2))
                .input("background", random.vectors(&background, |random| random.near(Vec3::ONE, 1.0)))
        });
}
