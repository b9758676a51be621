use gradiance::Vec2;
use gradiance::splats::*;

use super::*;
use crate::support::{assert_refused, devices};

/// Statistics over two views with these mean gradients. A mean of 0 has no view.
fn statistics(device: &Device, means: &[f32]) -> Result<Statistics> {
    let mut statistics = Statistics::new(device, means.len())?;
    statistics.gradients.view_mut().upload(&means.iter().map(|mean| 2.0 * mean).collect::<Vec<_>>())?;
    statistics.views.view_mut().upload(&means.iter().map(|&mean| 2 * i32::from(mean != 0.0)).collect::<Vec<_>>())?;
    Ok(statistics)
}

fn random_gradients(count: usize) -> Vec<f32> {
    let mut rng = Rng::with_seed(9);
    (0..count).map(|_| (5e-4 * rng.f32() - 1e-4).max(0.0)).collect()
}

fn run(device: &Device, densify: Densify, step: u64, rows: &[Row], gradients: &[f32]) -> Result<(Vec<Row>, Vec<i32>)> {
    let mut statistics = statistics(device, gradients)?;
    let densified = densify.after_step(step, upload(device, rows)?.views(), &mut statistics)?.unwrap();
    let count = densified.gaussians.count();
    assert!(statistics.gradients.to_vec()? == vec![0.0; count] && statistics.views.to_vec()? == vec![0; count]);
    Ok((download(&densified.gaussians)?, densified.sources.to_vec()?))
}

/// The recipe for a scene of size 2, with NaN for the mean of a split Gaussian.
fn recipe(step: u64, rows: &[Row], gradients: &[f32]) -> Vec<(Row, i32)> {
    let largest = |row: &Row| row.scales.max_element().exp();
    let grow = |(&row, &gradient): (&Row, &f32)| match (gradient > 2e-4, largest(&row) <= 0.02) {
        (false, _) => vec![(row, row.origin as i32)],
        (true, true) => vec![(row, row.origin as i32), (row, -1)],
        (true, false) => vec![(Row { mean: Vec3::NAN, scales: row.scales - 1.6f32.ln(), ..row }, -1); 2],
    };
    let mut grown: Vec<_> = rows.iter().zip(gradients).flat_map(grow).collect();
    grown.retain(|(row, _)| sigmoid(row.opacity) >= 0.005 && (step <= 3000 || largest(row) <= 0.2));
    if step.is_multiple_of(3000) {
        grown.iter_mut().for_each(|(row, _)| row.opacity = row.opacity.min(logit(0.01f32.into())));
    }
    grown
}

fn assert_same((rows, sources): (Vec<Row>, Vec<i32>), want: &[(Row, i32)]) {
    assert_eq!(rows.len(), want.len());
    for ((row, source), &(want, want_source)) in rows.into_iter().zip(sources).zip(want) {
        assert!(row.mean.is_finite());
        assert_eq!(
            (row, source),
            (Row { mean: if want.mean.is_nan() { row.mean } else { want.mean }, ..want }, want_source)
        );
    }
}

#[test]
fn statistics_sum_the_views_that_saw_each_gaussian() -> Result<()> {
    let gradients = [[3.0, 0.0], [f32::NAN, 1.0], [9.0, 9.0], [-0.6, 2.0], [0.0, 0.0], [f32::INFINITY, 0.0]];
    let radii = [2, 1, 0, 0, 0, 0, 0, 7, 1, 1, 4, 4];
    for device in devices() {
        let gradients = device.upload(&gradients, [2, 3])?;
        let radii = device.upload(&radii, [2, 3, 2])?;
        let mut statistics = Statistics::new(device, 3)?;
        statistics.add(gradients.view(), radii.view(), 4, 10)?;
        statistics.add(gradients.view().slice(0, 1..)?, radii.view().slice(0, 1..)?, 8, 20)?;
        approx::assert_abs_diff_eq!(
            statistics.gradients.to_vec()?[..],
            [15.0 + 5.0 + 10.0, 0.0, 0.0][..],
            epsilon = 1e-5
        );
        assert_eq!(statistics.views.to_vec()?, [3, 2, 0]);
        assert_refused(statistics.add(gradients.view().slice(1, 1..)?, radii.view(), 1, 1), &["`d_means2d`", "[2, 3]"]);
        assert_refused(statistics.add(gradients.view(), radii.view().slice(0, 1..)?, 1, 1), &["`radii`", "[2, 3, 2]"]);
    }
    Ok(())
}

#[test]
fn it_follows_the_recipe() -> Result<()> {
    let rows = random_rows(2500, 1);
    let gradients = random_gradients(rows.len());
    for device in devices() {
        for step in [600, 3000, 3100] {
            assert_same(run(device, Densify::new(2.0, 1), step, &rows, &gradients)?, &recipe(step, &rows, &gradients));
        }
    }
    Ok(())
}

#[test]
fn it_keeps_the_schedule() -> Result<()> {
    let cpu = &devices()[0];
    let gaussians = upload(cpu, &[])?;
    let densify = Densify::new(1.0, 1);
    let mut due = Vec::new();
    for step in 0..20_000 {
        let densified = densify.after_step(step, gaussians.views(), &mut Statistics::new(cpu, 0)?)?;
        due.extend(densified.map(|densified| (step, densified.opacities_were_reset)));
    }
    assert_eq!(due, (600..15_000).step_by(100).map(|step| (step, step % 3000 == 0)).collect::<Vec<_>>());
    assert!(densify.needs_statistics(14_999) && !densify.needs_statistics(15_000));
    Ok(())
}

#[test]
fn a_reset_alone_keeps_the_rows_and_the_statistics() -> Result<()> {
    let rows = random_rows(40, 2);
    for device in devices() {
        let gaussians = upload(device, &rows)?;
        let mut statistics = statistics(device, &[1.0; 40])?;
        let densify = Densify::new(1.0, 1).every(0).reset_every(7).reset_opacity(0.5).cap(3);
        let densified = densify.after_step(14, gaussians.views(), &mut statistics)?.unwrap();
        let capped: Vec<_> = rows.iter().map(|row| Row { opacity: row.opacity.min(0.0), ..*row }).collect();
        assert_eq!(download(&densified.gaussians)?, capped);
        assert_eq!(statistics.views.to_vec()?, [2; 40]);
        let cleared: Vec<_> = rows.iter().map(|row| Row { opacity: 0.0, ..*row }).collect();
        assert_eq!(download(&densified.carry(gaussians.views())?)?, cleared);
    }
    Ok(())
}

#[test]
fn moments_follow_their_rows_and_new_ones_are_zero() -> Result<()> {
    let zero = Row { mean: Vec3::ZERO, quat: Vec4::ZERO, scales: Vec3::ZERO, opacity: 0.0, origin: 0, color: 0.0 };
    let moments = random_rows(90, 4);
    for device in devices() {
        let mut statistics = statistics(device, &random_gradients(90))?;
        let gaussians = upload(device, &random_rows(90, 3))?;
        let densified = Densify::new(2.0, 1).after_step(600, gaussians.views(), &mut statistics)?.unwrap();
        let moment_of = |source: i32| usize::try_from(source).map_or(zero, |source| moments[source]);
        let want: Vec<_> = densified.sources.to_vec()?.into_iter().map(moment_of).collect();
        assert_eq!(download(&densified.carry(upload(device, &moments)?.views())?)?, want);
        let mut short = upload(device, &moments)?;
        short.coeffs = upload(device, &moments[1..])?.coeffs;
        assert_refused(densified.carry(short.views()), &["moment.coeffs", "90"]);
    }
    Ok(())
}

#[test]
fn a_split_samples_the_gaussian_anew_for_each_seed_and_step() -> Result<()> {
    let parent = Row { scales: Vec3::new(-1.0, -4.0, -2.0), opacity: 0.0, ..random_rows(1, 5)[0] };
    for device in devices() {
        let split = |seed, step| run(device, Densify::new(1.0, seed), step, &[parent; 2000], &[1.0; 2000]);
        let first = split(1, 600)?;
        let offsets: Vec<_> = first.0.iter().map(|row| row.mean - parent.mean).collect();
        assert_normal_along_axes(&offsets, &parent, parent.scales.map(f32::exp));
        assert!(first == split(1, 600)? && first != split(2, 600)? && first != split(1, 700)?);
    }
    Ok(())
}

#[test]
fn under_a_cap_the_largest_gradients_grow_and_the_most_opaque_stay() -> Result<()> {
    let rows = random_rows(1200, 6);
    let gradients = random_gradients(rows.len());
    let staying = recipe(600, &rows, &[0.0; 1200]);
    let mut ranked: Vec<_> = staying.iter().map(|(row, _)| gradients[row.origin]).collect();
    ranked.sort_by(|a, b| b.total_cmp(a));
    let mut opacities: Vec<_> = staying.iter().map(|(row, _)| row.opacity).collect();
    opacities.sort_by(|a, b| b.total_cmp(a));
    for device in devices() {
        let capped = |step, cap| run(device, Densify::new(2.0, 1).cap(cap), step, &rows, &gradients);
        for room in [0, 77] {
            let granted: Vec<_> = gradients.iter().map(|&own| if own > ranked[room] { own } else { 0.0 }).collect();
            let want = recipe(600, &rows, &granted);
            assert_eq!(want.len(), staying.len() + room);
            assert_same(capped(600, want.len())?, &want);
        }
        for cap in [0, 300] {
            let want: Vec<_> = staying.iter().copied().filter(|(row, _)| row.opacity > opacities[cap]).collect();
            assert_same(capped(600, cap)?, &want);
        }
        // A Gaussian that is too large to stay, but whose halves are not, takes two rows of the room.
        assert!((999..=1000).contains(&capped(3100, 1000)?.0.len()));
    }
    Ok(())
}

#[test]
fn spoilt_gaussians_are_dropped_and_none_may_be_left() -> Result<()> {
    let rows = spoilt_rows();
    let densify = Densify::new(1.0, 1);
    for device in devices() {
        assert_eq!(run(device, densify, 600, &rows, &[1.0; 9])?, (vec![rows[8]; 2], vec![8, -1]));
        assert_eq!(run(device, densify, 600, &rows, &[f32::NAN; 9])?, (vec![rows[8]], vec![8]));
        assert_eq!(run(device, densify.cap(1), 600, &rows[..8], &[1.0; 8])?, (vec![], vec![]));
        assert_eq!(run(device, densify.cap(0), 3000, &[], &[])?, (vec![], vec![]));
        Statistics::new(device, 0)?.add(device.zeros::<Vec2>([1, 0])?.view(), device.zeros([1, 0, 2])?.view(), 8, 8)?;
    }
    Ok(())
}

#[test]
fn bad_options_and_tensors_are_refused() -> Result<()> {
    let cpu = &devices()[0];
    let gaussians = upload(cpu, &random_rows(5, 1))?;
    let views = gaussians.views();
    let mut statistics = statistics(cpu, &[1.0; 5])?;
    let densify = Densify::new(1.0, 1);
    for (densify, name) in [
        (Densify::new(0.0, 1), "`scene_size`"),
        (densify.threshold(f32::NAN), "`threshold`"),
        (densify.shrink(0.5), "`shrink`"),
        (densify.min_opacity(1.0), "`min_opacity`"),
        (densify.reset_opacity(0.0), "`reset_opacity`"),
    ] {
        assert_refused(densify.after_step(0, views, &mut statistics), &["densify", name]);
    }
    let foreign = Device::cpu().zeros([5])?;
    let short = GaussianViews { scales: views.scales.slice(0, 1..)?, ..views };
    assert_refused(densify.after_step(600, short, &mut statistics), &["`scales`", "[4]", "[5]"]);
    let mixed = GaussianViews { quats: foreign.view(), ..views };
    assert_refused(densify.after_step(600, mixed, &mut statistics), &["`quats`", "device"]);
    assert_refused(densify.after_step(600, views, &mut Statistics::new(cpu, 6)?), &["statistics", "[6]", "[5]"]);
    assert_eq!(statistics.views.to_vec()?, [2; 5]);
    Ok(())
}
