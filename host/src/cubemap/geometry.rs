//! The cube's geometry in `f64`, for the tables that are built once on the host.

use std::f64::consts::FRAC_PI_2;

use gradiance_kernels::cubemap::{Cone, FRAMES, SYMMETRIES, TexelMap};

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
        let u = if symmetry & 1 != 0 { -u } else { u };
        let w = if symmetry & 2 != 0 { -w } else { w };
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
    let ahead = (axis[1] * w + axis[2]) / distance;
    let aside = axis[0];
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
