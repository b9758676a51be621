//! The CPU back end on one thread, beside a plain loop over the same formula and a copy, at any feature set.

use std::f32::consts::PI;
use std::hint::black_box;

use gradiance::encoding::*;
use gradiance::shading::*;
use gradiance::volume::*;
use gradiance::{Device, Grad, Result, Vec3, View, ViewMut};
use gradiance_kernels::map::{Adjoint, Map};
use gradiance_kernels::shading as maths;

use crate::Bench;

pub const NAME: &str = "cpu_one_thread";
const OPS: [&str; 6] = ["copy", "pbr_bsdf", "prepare_shading_normal", "image_loss", "raw2alpha", "positional_encoding"];
const PIXELS: usize = 1 << 18;
const FREQUENCIES: usize = 10;

pub struct Rows<'a> {
    pub bench: &'a Bench,
    pub cpu: Device,
    pool: rayon::ThreadPool,
}

impl<'a> Rows<'a> {
    pub fn new(bench: &'a Bench) -> Self {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build().expect("a thread can be started");
        Self { bench, cpu: Device::cpu(), pool }
    }

    fn row(&self, op: &str, pass: &str, bytes: usize, mut work: impl FnMut() -> Result<()> + Send) -> Result<()> {
        let cpu = &self.cpu;
        let mut times =
            self.pool.install(|| (0..21).map(|_| cpu.time(|| black_box(&mut work)())).collect::<Result<Vec<_>>>())?;
        times.sort();
        // A share of the GPU's copy would mean nothing.
        self.bench.report(NAME, op, pass, self.bench.scaled(0, bytes), times[10].as_secs_f64() * 1e6);
        Ok(())
    }

    /// Ours and the plain loop, which write the same `floats` results.
    pub fn pair(
        &self,
        op: &str,
        pass: &str,
        [read, floats]: [usize; 2],
        ours: impl Fn(ViewMut<'_, f32>) -> Result<()> + Sync,
        plain: impl Fn(&mut [f32]) + Sync,
    ) -> Result<()> {
        let cpu = &self.cpu;
        let mut results = [vec![0.0; floats], vec![0.0; floats]];
        let bytes = 4 * (read + floats);
        self.row(op, pass, bytes, || ours(ViewMut::from_slice(cpu, &mut results[0], [floats])?))?;
        self.row(&format!("{op}_plain_loop"), pass, bytes, || {
            plain(&mut results[1]);
            Ok(())
        })?;
        let squares = |term: fn(f32, f32) -> f32| {
            results[0].iter().zip(&results[1]).map(|(&a, &b)| f64::from(term(a, b)).powi(2)).sum::<f64>()
        };
        assert!(
            squares(|a, b| a - b) <= 1e-5 * squares(|a, _| a),
            "the plain loop of {op} {pass} computes something else"
        );
        Ok(())
    }
}

pub fn run(bench: &Bench) -> Result<()> {
    if !bench.wants(NAME, &OPS) {
        return Ok(());
    }
    let rows = Rows::new(bench);
    let maps = (0..7).map(|_| bench.uniform::<Vec3>(&[PIXELS], 0.1, 1.0)?.to_vec()).collect::<Result<Vec<_>>>()?;
    let floats: [&[f32]; 3] = std::array::from_fn(|map| bytemuck::cast_slice(&maps[map]));
    let mut copy = maps[0].clone();
    rows.row("copy", "fwd", 24 * PIXELS, || {
        copy.copy_from_slice(&maps[1]);
        Ok(())
    })?;
    vector_maps(&rows, &maps)?;
    scalar_maps(&rows, floats)?;
    encoding(&rows, &floats[0][..PIXELS / 4], &bench.normal::<f32>(&[PIXELS / 4 * 2 * FREQUENCIES])?.to_vec()?)
}

/// These two need no library function, so the plain loop calls the very same maths.
fn vector_maps(rows: &Rows<'_>, maps: &[Vec<Vec3>]) -> Result<()> {
    let views = maps.iter().map(|map| View::from_slice(&rows.cpu, map, [PIXELS])).collect::<Result<Vec<_>>>()?;
    let v = &views;
    let pixel = |at: usize| (maps[0][at], maps[1][at], maps[2][at], maps[3][at], maps[4][at], maps[5][at]);
    macro_rules! both {
        ($name:literal, $op:expr, $maths:expr, $grads:ty: $($grad:ident = $member:tt),*) => {
            let (op, maths) = ($op, black_box($maths));
            rows.pair($name, "fwd", [18 * PIXELS, 3 * PIXELS], |out| op.forward_into(out.reshape([PIXELS, 3])?.elements()?), |out| {
                bytemuck::cast_slice_mut(out).iter_mut().enumerate().for_each(|(at, out): (_, &mut Vec3)| *out = maths.apply(pixel(at)))
            })?;
            let ours = |out: ViewMut<'_, f32>| {
                let (mut rest, mut grads) = (out.reshape([4 * PIXELS, 3])?.elements()?, <$grads>::default());
                $(
                    let own;
                    (own, rest) = rest.split_at(0, PIXELS)?;
                    grads = grads.$grad(Grad::set(own));
                )*
                assert_eq!(rest.shape(), [0]);
                op.backward(v[6], grads)
            };
            rows.pair($name, "bwd", [21 * PIXELS, 12 * PIXELS], ours, |out| {
                let out: &mut [Vec3] = bytemuck::cast_slice_mut(out);
                for at in 0..PIXELS {
                    let all = maths.adjoint(pixel(at), maps[6][at]);
                    [$(all.$member),*].into_iter().enumerate().for_each(|(slot, grad)| out[slot * PIXELS + at] = grad);
                }
            })?;
        };
    }
    both!("pbr_bsdf",
        PbrBsdf::new(PbrBsdfInputs { albedo: v[0], material: v[1], position: v[2], normal: v[3], eye: v[4], light: v[5] }),
        maths::PbrBsdf { specular: maths::PbrSpecular { min_alpha: 0.08 * 0.08 }, frostbite: false },
        PbrBsdfGrads: albedo = 0, material = 1, position = 2, normal = 3);
    let inputs =
        PrepareShadingNormalInputs { position: v[0], eye: v[1], normal: v[2], tangent: v[3], face_normal: v[4] };
    both!("prepare_shading_normal", PrepareShadingNormal::new(inputs).mapped_normal(v[5]),
        maths::PrepareShadingNormal { bitangent_sign: -1.0, default_z: 0.0, two_sided: true },
        PrepareShadingNormalGrads: position = 0, normal = 2, tangent = 3, mapped_normal = 5);
    Ok(())
}

fn log_srgb(radiance: f32) -> (f32, f32) {
    let x = radiance.clamp(0.0, 65535.0);
    let y = x.ln_1p();
    if y <= 0.003_130_8 {
        return (12.92 * y, 12.92 / (1.0 + x));
    }
    let power = y.powf(1.0 / 2.4);
    (1.055 * power - 0.055, 1.055 / 2.4 * power / (y * (1.0 + x)))
}

fn scalar_maps(rows: &Rows<'_>, [a, b, _]: [&[f32]; 3]) -> Result<()> {
    let count = a.len();
    let one = rows.cpu.full(1.0, [1])?;
    let image = View::from_slice(&rows.cpu, a, [count])?;
    let target = View::from_slice(&rows.cpu, b, [count])?;
    let each = |out: &mut [f32], value: fn(f32, f32) -> f32| {
        out.iter_mut().zip(a.iter().zip(b)).for_each(|(out, (&a, &b))| *out = value(a, b))
    };

    let loss = ImageLoss::new(ImageLossInputs { image, target }).tonemap(Tonemap::LogSrgb);
    rows.pair(
        "image_loss",
        "fwd",
        [2 * count, 1],
        |out| loss.forward_into(out),
        |out| {
            out[0] = (a.iter().zip(b).map(|(&a, &b)| f64::from((log_srgb(a).0 - log_srgb(b).0).abs())).sum::<f64>()
                / count as f64) as f32;
        },
    )?;
    rows.pair(
        "image_loss",
        "bwd",
        [2 * count, count],
        |out| loss.backward(one.view(), ImageLossGrads::default().image(Grad::set(out))),
        |out| {
            each(out, |image, target| {
                let (value, slope) = log_srgb(image);
                (value - log_srgb(target).0).signum() * slope / (3 * PIXELS) as f32
            });
        },
    )?;

    let opacity = Raw2Alpha::new(Raw2AlphaInputs { raw: image }).bias(-1.0).thickness(0.5);
    rows.pair(
        "raw2alpha",
        "fwd",
        [count, count],
        |out| opacity.forward_into(out),
        |out| {
            each(out, |raw, _| -(-0.5 * (raw - 1.0).exp().ln_1p()).exp_m1());
        },
    )?;
    rows.pair(
        "raw2alpha",
        "bwd",
        [2 * count, count],
        |out| opacity.backward(target, Raw2AlphaGrads::default().raw(Grad::set(out))),
        |out| {
            each(out, |raw, upstream| {
                let power = (raw - 1.0).exp();
                upstream * 0.5 * (-0.5 * power.ln_1p()).exp() * power / (1.0 + power)
            });
        },
    )
}

fn encoding(rows: &Rows<'_>, x: &[f32], upstream: &[f32]) -> Result<()> {
    let points = x.len() / 3;
    let features = 6 * FREQUENCIES;
    let x = &x[..3 * points];
    let upstream = &upstream[..points * features];
    let op = PositionalEncoding::new(PositionalEncodingInputs {
        x: View::from_slice(&rows.cpu, x, [points, 3])?,
        frequencies: FREQUENCIES,
    });
    let waves = |at: usize| {
        (0..FREQUENCIES).map(move |degree| (at / 3 * features + 6 * degree + at % 3, PI * (1 << degree) as f32))
    };
    rows.pair(
        "positional_encoding",
        "fwd",
        [x.len(), upstream.len()],
        |out| op.forward_into(out.reshape([points, features])?),
        |out| {
            for (at, x) in x.iter().enumerate() {
                waves(at).for_each(|(slot, frequency)| (out[slot], out[slot + 3]) = (frequency * x).sin_cos());
            }
        },
    )?;
    let given = View::from_slice(&rows.cpu, upstream, [points, features])?;
    let ours = |out: ViewMut<'_, f32>| {
        op.backward(given, PositionalEncodingGrads::default().x(Grad::set(out.reshape([points, 3])?)))
    };
    rows.pair("positional_encoding", "bwd", [x.len() + upstream.len(), x.len()], ours, |out| {
        for (at, x) in x.iter().enumerate() {
            let term = |(slot, frequency): (usize, f32)| {
                let (sine, cosine) = (frequency * x).sin_cos();
                frequency * (upstream[slot] * cosine - upstream[slot + 3] * sine)
            };
            out[at] = waves(at).map(term).sum();
        }
    })
}
