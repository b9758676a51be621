use gradiance::sampling::*;
use gradiance::{Result, View};

use crate::support::{Gen, Operator, Problem, Run};
use crate::{forward_all, given, wanted};

const FILTERS: &[(&str, Filter)] = &[
    ("nearest", Filter::Nearest),
    ("linear", Filter::Linear),
    ("linear-mipmap-nearest", Filter::LinearMipmapNearest),
    ("linear-mipmap-linear", Filter::LinearMipmapLinear),
];
const BOUNDARIES: &[(&str, Option<Boundary>)] =
    &[("wrap", Some(Boundary::Wrap)), ("clamp", Some(Boundary::Clamp)), ("zero", Some(Boundary::Zero)), ("cube", None)];
/// Every chunk width, alone and repeated.
const CHANNELS: &[usize] = &[1, 2, 3, 3, 4, 4, 5, 6, 8, 10];

fn run_interpolate(run: &Run) -> Result<()> {
    let derivatives: Vec<usize> = run.param("derivatives");
    let op = Interpolate::<f32>::new(InterpolateInputs {
        attributes: run.input("attributes")?,
        indices: run.input("indices")?,
        triangle: run.input("triangle")?,
        bary: run.input("bary")?,
    });
    let op = if run.has_input("bary_da") { op.bary_da(run.input("bary_da")?) } else { op }.derivatives(&derivatives);
    forward_all!(run, op, InterpolateTargets<f32>: value, value_da);
    op.backward(
        given!(run, InterpolateUpstream<f32>: value, value_da),
        wanted!(run, InterpolateGrads<f32>: attributes, bary, bary_da),
    )
}

/// Cube maps are recorded as textures whose boundary is `cube`, with the direction as `uv`.
fn run_texture(run: &Run) -> Result<()> {
    let names: Vec<_> = (1..).map(|level| format!("mip{level}")).take_while(|name| run.has_input(name)).collect();
    let supplied: Vec<View<f32>> = names.iter().map(|name| run.input(name)).collect::<Result<_>>()?;
    let (map, last) = (run.input("texture")?, usize::try_from(run.param::<i64>("max_level")));
    let chain;
    let levels = match last {
        _ if !supplied.is_empty() => Levels::Supplied(&supplied),
        _ if run.param_or("prebuilt", false) => {
            let mips = TextureMips::new(TextureMipsInputs { texture: map }).max_level(last.unwrap_or(usize::MAX));
            chain = mips.forward()?;
            Levels::Prebuilt(&chain)
        }
        Ok(last) => Levels::UpTo(last),
        Err(_) => Levels::Full,
    };
    macro_rules! passes {
        ($op:expr, $grads:ty, $at:ident, $da:ident) => {{
            let op = $op.filter(run.choice("filter", FILTERS)).levels(levels);
            let op = if run.has_input("uv_da") { op.$da(run.input("uv_da")?) } else { op };
            let op = if run.has_input("bias") { op.bias(run.input("bias")?) } else { op };
            run.forward("value", op.forward(), |value| op.forward_into(value))?;
            let mut grads = wanted!(run, $grads: texture, bias, $at as uv, $da as uv_da);
            for (level, name) in (1..).zip(&names).filter(|(_, name)| run.wants_grad(name)) {
                grads = grads.level(level, run.grad(name)?);
            }
            op.backward(run.upstream("value")?, grads)
        }};
    }
    match run.choice("boundary", BOUNDARIES) {
        Some(boundary) => {
            let op = Texture::new(TextureInputs { texture: map, uv: run.input("uv")? }).boundary(boundary);
            passes!(op, TextureGrads<f32>, uv, uv_da)
        }
        None => {
            let op = CubeTexture::new(CubeTextureInputs { texture: map, direction: run.input("uv")? });
            passes!(op, CubeTextureGrads<f32>, direction, direction_da)
        }
    }
}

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
    let ((image, channels, batch), vertices, triangles) = (sizes(random), random.size(40), random.size(60));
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
    let ((image, channels, batch), is_cube) = (sizes(random), boundary == "cube");
    let (height, width) = if is_cube { [random.extent(16); 2].into() } else { (random.extent(40), random.extent(140)) };
    let (faces, dimensions, low, high): (&[usize], _, _, _) =
        if is_cube { (&[6], 3, -1.0, 1.0) } else { (&[], 2, -0.3, 1.3) };
    let level = |level: u32| [&batch, faces, &[(height >> level).max(1), (width >> level).max(1), channels]].concat();
    let (coarsest, filter) = (height.max(width).ilog2(), FILTERS[random.pick(&[0, 1, 2, 3, 3, 3, 3])].0);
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
    interpolate = Operator { step: 0.25, ..Operator::new("interpolate", run_interpolate, surface) };
    texture = Operator::new("texture", run_texture, |random| {
        let boundary = random.pick(&BOUNDARIES[..3]).0;
        lookup(random, boundary)
    });
    texture_mips = Operator::new("texture_mips", run_mips, |random| {
        let shape = [random.size(3), random.extent(130), random.extent(130), random.size(1) * random.pick(CHANNELS)];
        Problem::default().input("texture", random.uniform(&shape, -1.0, 1.0)).param("max_level", random.pick(&[1, 2, 99, 99]))
    });
    cube_texture = Operator {
        // A NaN among a pixel's six derivatives moves its lookup to level 0, as no finite value of that one does.
        spreads: &[("in.uv_da", "out.value"), ("in.uv_da", "din.texture"), ("in.uv_da", "din.mip")],
        ..Operator::new("cube_texture", run_texture, |random| lookup(random, "cube"))
    };
}
