//! Densifying, against plain references. Each Gaussian carries its first row number as a coefficient.

mod default;
mod mcmc;

use fastrand::Rng;
use gradiance::splats::*;
use gradiance::{Device, Element, Result, Vec2, Vec3, Vec4, View};

use crate::support::devices;

/// One Gaussian, with its scales as logarithms and its opacity as a logit.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Row {
    mean: Vec3,
    quat: Vec4,
    scales: Vec3,
    opacity: f32,
    /// Coefficient `[0, 0]`.
    origin: usize,
    /// All the others.
    color: f32,
}

fn logit(opacity: f64) -> f32 {
    (opacity / (1.0 - opacity)).ln() as f32
}

fn sigmoid(logit: f32) -> f64 {
    1.0 / (1.0 + f64::from(-logit).exp())
}

/// Scales from 0.001 to 0.3, and opacities from 0.0003 to 0.998.
fn random_rows(count: usize, seed: u64) -> Vec<Row> {
    let mut rng = Rng::with_seed(seed);
    let mut signed = || 2.0 * rng.f32() - 1.0;
    let row = |origin| Row {
        mean: Vec3::new(signed(), signed(), signed()),
        quat: Vec4::new(signed(), signed(), signed(), signed()),
        scales: Vec3::new(signed(), signed(), signed()) * 0.5 + 2.4 * signed() - 4.1,
        opacity: 7.0 * signed() - 1.0,
        origin,
        color: signed(),
    };
    (0..count).map(row).collect()
}

/// An opaque Gaussian, spoilt in each way, and last as it is.
fn spoilt_rows() -> Vec<Row> {
    let sound = Row { opacity: 2.0, scales: Vec3::splat(-6.0), ..random_rows(1, 1)[0] };
    let rows = [
        Row { mean: Vec3::new(0.0, f32::NAN, 0.0), ..sound },
        Row { quat: Vec4::ZERO, ..sound },
        Row { quat: Vec4::new(1.0, 0.0, 0.0, f32::INFINITY), ..sound },
        Row { scales: Vec3::new(f32::NAN, -6.0, -6.0), ..sound },
        Row { scales: Vec3::splat(1e30), ..sound },
        Row { opacity: f32::NAN, ..sound },
        Row { opacity: f32::INFINITY, ..sound },
        Row { color: f32::NAN, ..sound },
        sound,
    ];
    rows.into_iter().enumerate().map(|(origin, row)| Row { origin, ..row }).collect()
}

fn upload(device: &Device, rows: &[Row]) -> Result<Gaussians> {
    fn column<T>(rows: &[Row], field: fn(&Row) -> T) -> Vec<T> {
        rows.iter().map(field).collect()
    }
    let count = rows.len();
    let coeffs = column(rows, |row| [row.origin as f32, row.color, row.color, row.color, row.color, row.color]);
    Ok(Gaussians {
        means: device.upload(&column(rows, |row| row.mean), [count])?,
        quats: device.upload(&column(rows, |row| row.quat), [count])?,
        scales: device.upload(&column(rows, |row| row.scales), [count])?,
        opacities: device.upload(&column(rows, |row| row.opacity), [count])?,
        coeffs: device.upload(coeffs.as_flattened(), [count, 2, 3])?,
    })
}

fn download(gaussians: &Gaussians) -> Result<Vec<Row>> {
    let means = gaussians.means.to_vec()?;
    let quats = gaussians.quats.to_vec()?;
    let scales = gaussians.scales.to_vec()?;
    let opacities = gaussians.opacities.to_vec()?;
    let coeffs = gaussians.coeffs.to_vec()?;
    assert_eq!(gaussians.coeffs.shape(), [means.len(), 2, 3]);
    let row = |index: usize| Row {
        mean: means[index],
        quat: quats[index],
        scales: scales[index],
        opacity: opacities[index],
        origin: coeffs[6 * index] as usize,
        color: coeffs[6 * index + 5],
    };
    Ok((0..means.len()).map(row).collect())
}

/// Asserts that vectors, seen along the Gaussian's axes and divided by `deviations`, are standard normal.
fn assert_normal_along_axes(vectors: &[Vec3], row: &Row, deviations: Vec3) {
    let [w, x, y, z] = row.quat.to_array();
    let back = glam::Quat::from_xyzw(x, y, z, w).normalize().inverse();
    let count = vectors.len() as f32;
    let mean_of =
        |term: fn(Vec3) -> Vec3| vectors.iter().map(|&vector| term(back * vector / deviations)).sum::<Vec3>() / count;
    let error = 4.0 / count.sqrt();
    assert!(mean_of(|v| v).abs_diff_eq(Vec3::ZERO, error));
    assert!(mean_of(|v| v * v).abs_diff_eq(Vec3::ONE, 1.5 * error), "{}", mean_of(|v| v * v));
    assert!(mean_of(|v| v * Vec3::new(v.y, v.z, v.x)).abs_diff_eq(Vec3::ZERO, error));
}

#[test]
fn strided_views_give_what_dense_ones_do() -> Result<()> {
    /// The first of each pair of rows.
    fn even<T: Element>(view: View<'_, T>) -> Result<View<'_, T>> {
        view.reshape([&[60, 2], &view.shape()[1..]].concat())?.index(1, 0)
    }
    let rows = random_rows(120, 7);
    for device in devices() {
        let dense = upload(device, &rows.iter().copied().step_by(2).collect::<Vec<_>>())?;
        let all = upload(device, &rows)?;
        let strided = GaussianViews {
            means: even(all.means.view())?,
            quats: even(all.quats.view())?,
            scales: even(all.scales.view())?,
            opacities: even(all.opacities.view())?,
            coeffs: even(all.coeffs.view())?,
        };
        let results = |views: GaussianViews<'_>| -> Result<_> {
            let mut statistics = Statistics::new(device, 60)?;
            let pull = device.full(Vec2::X, [1, 1])?;
            let radius = device.full(1, [1])?;
            statistics.add(pull.view().broadcast([1, 60])?, radius.view().broadcast([1, 60, 2])?, 8, 8)?;
            let split = Densify::new(1.0, 1).after_step(600, views, &mut statistics)?.unwrap();
            let relocated = Mcmc::new(1).after_step(600, views)?.unwrap();
            Ok([download(&split.gaussians)?, download(&relocated.gaussians)?])
        };
        assert_eq!(results(strided)?, results(dense.views())?);
    }
    Ok(())
}
