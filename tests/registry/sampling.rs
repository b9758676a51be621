use gradiance::Result;
use gradiance::sampling::*;

use super::raster::strips;
use crate::support::{Array, Gen, Operator, Problem, Run};

const FILTERS: [&str; 4] = ["nearest", "linear", "linear-mipmap-nearest", "linear-mipmap-linear"];
/// Every chunk width, alone and repeated.
const CHANNELS: &[usize] = &[1, 2, 3, 3, 4, 4, 5, 6, 8, 10];

/// `[B, H, W]`, a channel count, and the leading axes of a table that is shared or not.
fn sizes(random: &mut Gen) -> ([usize; 3], usize, Vec<usize>) {
    let [images, height, width] = random.pick(&[[3, 20, 70], [1, 2, 700], [2, 70, 5]]);
    let image = [random.size(images), random.size(height), random.length(width)];
    let channels = random.size(1) * random.pick(CHANNELS);
    (image, channels, random.pick(&[&[][..], &[1], &[image[0]]]).to_vec())
}

fn shape(leading: &[usize], trailing: &[usize]) -> Vec<usize> {
    [leading, trailing].concat()
}

fn surface(random: &mut Gen) -> Problem {
    let (image, channels, batch) = sizes(random);
    let vertices = random.size(40);
    let triangles = random.size(60);
    // Runs of one triangle, which a warp merges.
    let mut current = 0.0;
    let triangle = random.indices(&image, -1..triangles as i32 + 1).map(|fresh| {
        current = if random.rng.f32() < 0.4 { fresh } else { current };
        current
    });
    let indices = random.indices(&[triangles, 3], 0..vertices.max(1) as i32);
    let derivatives: Vec<usize> = match random.rng.usize(..3) {
        1 => (0..channels).collect(),
        2 if channels > 0 => (0..random.pick(&[1, 3, 35])).map(|_| random.rng.usize(..channels)).collect(),
        _ => Vec::new(),
    };
    Problem::default()
        .input("attributes", random.uniform(&shape(&batch, &[vertices, channels]), -1.0, 1.0))
        .input("indices", indices.map(|index| if random.rng.f32() < 0.02 { vertices as f64 } else { index }))
        .input("triangle", triangle)
        .input("bary", random.uniform(&shape(&image, &[2]), -0.1, 0.7))
        .input("bary_da", random.uniform(&shape(&image, &[4]), -0.3, 0.3))
        .param("derivatives", derivatives)
}

fn lookup(random: &mut Gen, boundary: &str) -> Problem {
    let (image, channels, batch) = sizes(random);
    let is_cube = boundary == "cube";
    let (height, width) = if is_cube { [random.extent(16); 2].into() } else { (random.extent(40), random.extent(140)) };
    let (faces, dimensions, low, high): (&[usize], _, _, _) =
        if is_cube { (&[6], 3, -1.0, 1.0) } else { (&[], 2, -0.3, 1.3) };
    let level = |level: u32| [&batch, faces, &[(height >> level).max(1), (width >> level).max(1), channels]].concat();
    let coarsest = height.max(width).ilog2();
    let filter = FILTERS[random.pick(&[0, 1, 2, 3, 3, 3, 3])];
    let mut problem = Problem::default()
        .input("texture", random.uniform(&level(0), -1.0, 1.0))
        .input("uv", random.uniform(&shape(&image, &[dimensions]), low, high))
        .param("filter", filter)
        .param("boundary", boundary)
        .param("max_level", random.pick(&[-1, -1, -1, 1, 2]));
    let (has_derivatives, has_bias) = random.pick(&[(true, false), (false, true), (true, true), (true, true)]);
    if has_derivatives {
        let reach = 2.0 / (height.max(width) as f32).powf(0.75);
        problem = problem.input("uv_da", random.uniform(&shape(&image, &[2 * dimensions]), -reach, reach));
    }
    if has_bias {
        problem = problem.input("bias", random.uniform(&image, -0.5, coarsest as f32));
    }
    let supplied = if random.rng.bool() { coarsest.min(2) } else { 0 };
    let problem = (1..=supplied).fold(problem, |problem, number| {
        problem.input(&format!("mip{number}"), random.uniform(&level(number), -1.0, 1.0))
    });
    problem.param("prebuilt", random.rng.bool())
}

/// Moves the corners to the steps on which coverage is decided. A covered centre could otherwise lie just outside its
/// triangle, where the barycentrics are clamped and their gradient is not.
fn snap_corners(problem: Problem, height: usize, width: usize) -> Problem {
    let positions = &problem.inputs["position"];
    let snapped = Array::from_fn(&positions.shape, |slot| {
        let value = positions.values[slot];
        let Some(side) = [width, height].get(slot % 4).copied() else { return value as f32 };
        let step = 2.0 * positions.values[slot | 3] / (256 * side.max(1)) as f64;
        ((value / step).round() * step) as f32
    });
    problem.input("position", snapped)
}

/// The coordinates follow the corners' places on screen, so that a pixel spans about a texel whatever its triangle.
fn textured(random: &mut Gen) -> Problem {
    let images = random.size(3);
    let mesh = strips(random, &[images], false);
    let (positions, indices) = (&mesh.inputs["position"], &mesh.inputs["indices"]);
    let (vertices, scale) = (positions.shape[1], random.pick(&[0.2, 1.0]));
    let sets = if images == 1 { random.pick(&[&[][..], &[1]]).to_vec() } else { vec![images] };
    let uvs = Array::from_fn(&shape(&sets, &[vertices, 2]), |slot| {
        let corner = &positions.values[slot / 2 * 4..];
        (corner[slot % 2] / corner[3]) as f32 * scale + random.number(0.45, 0.5)
    });
    let uv_indices = indices.map(|index| if random.rng.f32() < 0.02 { vertices as f64 } else { index });
    let batch = random.pick(&[&[][..], &[], &[1], &[images]]).to_vec();
    let (height, width, channels) = (random.extent(24), random.extent(24), random.size(1) * random.pick(CHANNELS));
    let level = |level: u32| shape(&batch, &[(height >> level).max(1), (width >> level).max(1), channels]);
    let mut problem = mesh.clone().input("uvs", uvs).input("uv_indices", uv_indices);
    problem = problem.input("texture", random.uniform(&level(0), -1.0, 1.0));
    if height.max(width) > 1 && random.rng.bool() {
        problem = problem.input("mip1", random.uniform(&level(1), -1.0, 1.0));
    }
    // The filters that step with the level would let rounding choose it.
    let problem = problem
        .param("filter", FILTERS[random.pick(&[1, 3, 3])])
        .param("boundary", random.pick(&["wrap", "clamp", "zero"]))
        .param("max_level", random.pick(&[-1, -1, 1]))
        .param("prebuilt", random.rng.bool())
        .param("cull", random.pick(&["none", "none", "back"]));
    let height = random.length(30);
    let width = random.length(50);
    snap_corners(problem, height, width).param("height", height).param("width", width)
}

fn gaps(random: &mut Gen) -> Problem {
    let images = [random.size(3), random.size(70), random.size(90)];
    let texels = &images[usize::from(images[0] == 1)..];
    let channels = random.size(1) * random.pick(CHANNELS);
    let share = random.pick(&[0.02, 0.2, 0.2, 0.7]);
    Problem::default()
        .input("texture", random.uniform(&shape(texels, &[channels]), 0.0, 1.0))
        .input("known", random.mask(texels, share))
}

/// Its result is no tensor, so the description does not say how to read it.
fn run_mips(run: &Run) -> Result<()> {
    let op =
        TextureMips::<f32>::new(TextureMipsInputs { texture: run.input("texture")? }).max_level(run.param("max_level"));
    let mut chain = op.forward()?;
    if run.uses_targets() {
        op.forward_into(&mut chain)?;
    }
    (1..=chain.last_level()).try_for_each(|level| run.output(&format!("mip{level}"), chain.level(level)?))
}

operators! {
    // It is linear in each input, so a long step is exact.
    interpolate = Operator { step: 0.25, ..Operator::of::<Interpolate<f32>>(surface) };
    fill_texels = Operator { step: 0.25, ..Operator::of::<FillTexels<f32>>(gaps) };
    // Cube maps are recorded as textures whose boundary is `cube`.
    texture = Operator {
        redirect: |run| (run.param::<String>("boundary") == "cube").then_some(&cube_texture),
        ..Operator::of::<Texture<f32>>(|random| {
            let boundary = random.pick(&["wrap", "clamp", "zero"]);
            lookup(random, boundary)
        })
    };
    render_textured = Operator {
        names: &[("positions", "position")],
        // Equal texels have no slope whatever their value or their pixel's upstream gradient, unless that is NaN.
        spreads: &[
            ("in.mip", "din.position"),
            ("in.mip", "din.uvs"),
            ("in.texture", "din.position"),
            ("in.texture", "din.uvs"),
            ("dout.color", "din.position"),
            ("dout.color", "din.uvs"),
        ],
        step: 4e-3,
        steps: &[("texture", 0.25), ("mip", 0.25)],
        ..Operator::of::<RenderTextured<f32>>(textured)
    };
    texture_mips = Operator {
        run: run_mips,
        ..Operator::of::<TextureMips<f32>>(|random| {
            let shape = [random.size(3), random.extent(130), random.extent(130), random.size(1) * random.pick(CHANNELS)];
            Problem::default().input("texture", random.uniform(&shape, -1.0, 1.0)).param("max_level", random.pick(&[1, 2, 99, 99]))
        })
    };
    cube_texture = Operator {
        names: &[("direction", "uv"), ("direction_da", "uv_da")],
        // A NaN among a pixel's six derivatives moves its lookup to level 0, as no finite value of that one does.
        spreads: &[("in.uv_da", "out.value"), ("in.uv_da", "din.texture"), ("in.uv_da", "din.mip")],
        ..Operator::of::<CubeTexture<f32>>(|random| lookup(random, "cube"))
    };
}
