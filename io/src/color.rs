//! The sRGB curve, and normals as colours.

use gradiance::Vec3;

/// Encodes linear light, clamped to `[0, 1]`.
pub fn srgb_from_linear(color: Vec3) -> Vec3 {
    color
        .clamp(Vec3::ZERO, Vec3::ONE)
        .map(|x| if x > 0.003_130_8 { 1.055 * x.powf(1.0 / 2.4) - 0.055 } else { 12.92 * x })
}

/// Decodes to linear light.
pub fn linear_from_srgb(color: Vec3) -> Vec3 {
    color.map(|x| if x > 0.040_45 { ((x + 0.055) / 1.055).powf(2.4) } else { x / 12.92 })
}

/// A normal as the colour that stands for it in a file.
pub(crate) fn encode_normal(normal: Vec3) -> Vec3 {
    0.5 + 0.5 * normal.normalize_or(Vec3::Z)
}
