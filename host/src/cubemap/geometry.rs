//! The cube's geometry in `f64`, for the tables that are built once on the host.

use std::f64::consts::FRAC_PI_2;

use gradiance_kernels::cubemap::{Cone, FRAMES, SYMMETRIES, TexelMap};

/// The weight that a cube-map filter gives a texel.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum TexelArea {
    /// The texel's solid angle.
    #[default]
    Exact,
    /// nvdiffrec's product of two angles, for results that match it. These weights are lopsided by one texel and
    /// do not sum to 4π: at size 16 the diffuse filter turns a constant 1 into 1.05 to 1.12.
    Separable,
}

impl TexelArea {
    /// The weights of one face, row by row.
    pub(super) fn table(self, size: usize) -> Vec<f32> {
        match self {
            Self::Separable if size == 1 => vec![1.0],
            Self::Separable => {
                let half = size / 2;
                let angle = |j: usize| (j as f64 / half as f64).atan();
                let extent: Vec<f64> = (0..size).map(|i| i.abs_diff(half)).map(|j| angle(j + 1) - angle(j)).collect();
                extent.iter().flat_map(|y| extent.iter().map(move |x| (x * y) as f32)).collect()
            }
            Self::Exact => {
                let edge = |i: usize| 2.0 * i as f64 / size as f64 - 1.0;
                let corner = |u: f64, w: f64| (u * w / (1.0 + u * u + w * w).sqrt()).atan();
                let corners = |y: usize| (0..=size).map(|x| corner(edge(x), edge(y))).collect::<Vec<_>>();
                let mut table = Vec::with_capacity(size * size);
                let mut above = corners(0);
                for y in 1..=size {
                    let below = corners(y);
                    table.extend((0..size).map(|x| (below[x + 1] - below[x] - above[x + 1] + above[x]) as f32));
                    above = below;
                }
                table
            }
        }
    }
}

/// The cosine of the angle below which lies the share `fraction` of `∫ D dθ`, for the GGX distribution `D`.
pub(super) fn energy_cutoff(roughness: f64, fraction: f64) -> f64 {
    let alpha = roughness * roughness;
    let bulge = (1.0 - alpha * alpha) / (2.0 * (1.0 + alpha * alpha));
    let (mut low, mut high) = (0.0, FRAC_PI_2);
    for _ in 0..f64::MANTISSA_DIGITS {
        let phi = 0.5 * (low + high);
        if phi + bulge * (2.0 * phi).sin() < fraction * FRAC_PI_2 { low = phi } else { high = phi }
    }
    (alpha * low.tan()).atan().cos()
}

/// What a search adds to a cone's angle, in radians, so that `f32` rounding never hides a texel from it.
pub(super) const SEARCH_MARGIN: f64 = 2e-6;

/// The cone of the directions whose cosine to its axis is at least `cos_cutoff`.
pub(super) fn cone(cos_cutoff: f64) -> Cone {
    let angle = cos_cutoff.acos() + SEARCH_MARGIN;
    let centre_to_corner = 2f64.sqrt().atan();
    Cone {
        max_chord_sq: (2.0 - 2.0 * cos_cutoff) as f32,
        sin: angle.min(FRAC_PI_2).sin() as f32,
        min_facing: if angle < FRAC_PI_2 { (angle + centre_to_corner).cos() as f32 } else { -2.0 },
    }
}

/// A vector's components along a face's column, row and outward axes.
pub(super) fn to_face(face: usize, vector: [f64; 3]) -> [f64; 3] {
    FRAMES[face].map(|axis| (0..3).map(|i| f64::from(axis[i]) * vector[i]).sum())
}

fn from_face(face: usize, components: [f64; 3]) -> [f64; 3] {
    [0, 1, 2].map(|i| (0..3).map(|axis| f64::from(FRAMES[face][axis][i]) * components[axis]).sum())
}

/// The unit direction of a texel. It is normalised from whole numbers, so a symmetry permutes it without any rounding.
pub(super) fn direction(size: usize, face: usize, x: usize, y: usize) -> [f64; 3] {
    let n = size as f64;
    let (u, w) = ((2 * x + 1) as f64 - n, (2 * y + 1) as f64 - n);
    let length = (u * u + w * w + n * n).sqrt();
    from_face(face, [u / length, w / length, n / length])
}

/// Where each symmetry sends each face's texels, indexed by face and then by symmetry.
///
/// Symmetry `8 t + b` takes face 0 to face `t`, after mirroring its columns if `b & 1`, mirroring its rows if
/// `b & 2`, and then transposing it if `b & 4`.
pub(super) fn texel_maps(size: usize) -> Vec<TexelMap> {
    let apply = |symmetry: usize, vector: [f64; 3]| {
        let [u, w, n] = to_face(0, vector);
        let (u, w) = (if symmetry & 1 != 0 { -u } else { u }, if symmetry & 2 != 0 { -w } else { w });
        let (u, w) = if symmetry & 4 != 0 { (w, u) } else { (u, w) };
        from_face(symmetry / 8, [u, w, n])
    };
    let size = size as i32;
    let map = |face: usize, symmetry: usize| {
        let [across, down, out] = FRAMES[face].map(|axis| apply(symmetry, axis.map(f64::from)));
        let target = (0..6).find(|&target| to_face(target, out)[2] > 0.0).unwrap_or(0);
        let step = |axis| to_face(target, axis)[0] as i32 + size * to_face(target, axis)[1] as i32;
        let (x_step, y_step) = (step(across), step(down));
        let origin = -(size - 1) * (x_step.min(0) + y_step.min(0));
        TexelMap { face_start: target as i32 * size * size, origin, x_step, y_step }
    };
    (0..6 * SYMMETRIES).map(|i| map(i / SYMMETRIES, i % SYMMETRIES)).collect()
}

/// The range of `u` for which `(u, w, 1)` has a cosine of at least `cos > 0` to the unit vector `axis`.
pub(super) fn row_interval(axis: [f64; 3], w: f64, cos: f64) -> Option<(f64, f64)> {
    // The row is half of a great circle. The cone cuts an arc out of it, centred on the axis's projection.
    let distance = (1.0 + w * w).sqrt();
    let (ahead, aside) = ((axis[1] * w + axis[2]) / distance, axis[0]);
    let sin_sq = ahead * ahead + aside * aside - cos * cos;
    if sin_sq < 0.0 {
        return None;
    }
    let end = |sin: f64| {
        let depth = ahead * cos - aside * sin;
        (depth > 0.0).then(|| distance * (aside * cos + ahead * sin) / depth)
    };
    match (end(-sin_sq.sqrt()), end(sin_sq.sqrt())) {
        (None, None) => None,
        (first, last) => Some((first.unwrap_or(f64::NEG_INFINITY), last.unwrap_or(f64::INFINITY))),
    }
}
