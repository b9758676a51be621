use gradiance::splats::*;

use super::*;
use crate::support::{assert_refused, devices};

fn run(device: &Device, mcmc: Mcmc, rows: &[Row]) -> Result<(Vec<Row>, Vec<i32>)> {
    let densified = mcmc.after_step(600, upload(device, rows)?.views())?.unwrap();
    assert!(!densified.opacities_were_reset);
    Ok((download(&densified.gaussians)?, densified.sources.to_vec()?))
}

fn copies(rows: &[Row], origins: usize) -> Vec<usize> {
    let mut copies = vec![0; origins];
    rows.iter().for_each(|row| copies[row.origin] += 1);
    copies
}

/// Asserts that each Gaussian is untouched, or shared among its copies by the paper's formula.
fn assert_shared(old: &[Row], (new, sources): &(Vec<Row>, Vec<i32>)) {
    let copies = copies(new, old.len());
    for (row, &source) in new.iter().zip(sources) {
        let parent = old[row.origin];
        if copies[row.origin] == 1 {
            assert_eq!((*row, source), (parent, row.origin as i32));
            continue;
        }
        let n = copies[row.origin].min(51) as i32;
        let opacity = (1.0 - (1.0 - sigmoid(parent.opacity)).powf(1.0 / f64::from(n))).max(0.005);
        let binomial = |k: i32| (0..k).map(|j| f64::from(n - j) / f64::from(j + 1)).product::<f64>();
        let sum: f64 = (1..=n).map(|k| -binomial(k) * (-opacity).powi(k) / f64::from(k).sqrt()).sum();
        let scales = parent.scales + (sigmoid(parent.opacity) / sum).ln() as f32;
        assert!(
            (row.opacity - logit(opacity)).abs() < 1e-5 && row.scales.abs_diff_eq(scales, 1e-5),
            "{row:?}, {n} of {parent:?}"
        );
        assert_eq!((Row { opacity: parent.opacity, scales: parent.scales, ..*row }, source), (parent, -1));
    }
}

fn is_live(row: &Row) -> bool {
    sigmoid(row.opacity) > 0.005
}

#[test]
fn dead_gaussians_become_copies_of_live_ones() -> Result<()> {
    let rows = random_rows(2500, 1);
    for device in devices() {
        let new = run(device, Mcmc::new(1).growth(0.0), &rows)?;
        assert_shared(&rows, &new);
        assert_eq!(new.0.len(), rows.len());
        assert!(new.0.iter().zip(&rows).all(|(new, old)| if is_live(old) {
            new.origin == old.origin
        } else {
            is_live(&rows[new.origin])
        }));
        assert!(new == run(device, Mcmc::new(1).growth(0.0), &rows)?);
        assert!(new != run(device, Mcmc::new(2).growth(0.0), &rows)?);
    }
    Ok(())
}

#[test]
fn added_gaussians_are_drawn_in_proportion_to_opacity() -> Result<()> {
    let opacities = [0.02, 0.001, 0.3, 0.68, 0.999_999];
    let rows: Vec<_> =
        random_rows(5, 2).iter().map(|row| Row { opacity: logit(opacities[row.origin]), ..*row }).collect();
    let live: Vec<_> = rows.iter().copied().filter(is_live).collect();
    for device in devices() {
        let mut new = run(device, Mcmc::new(1).growth(2000.0), &live)?;
        assert_eq!(new.0.len(), 8004);
        for (copies, opacity) in copies(&new.0, 5).into_iter().zip(opacities).filter(|&(_, opacity)| opacity > 0.005) {
            let expected = 8000.0 * opacity / 2.0;
            assert!((copies as f64 - expected).abs() < 4.0 * expected.sqrt(), "{copies} for {expected}");
        }
        assert_shared(&rows, &new);
        new = run(device, Mcmc::new(1).growth(20.0), &live)?;
        assert_shared(&rows, &new);
    }
    Ok(())
}

#[test]
fn it_grows_to_the_cap_and_moments_survive_both_rounds() -> Result<()> {
    let rows = random_rows(1000, 3);
    let mut opacities: Vec<_> = rows.iter().map(|row| row.opacity).collect();
    opacities.sort_by(|a, b| b.total_cmp(a));
    for device in devices() {
        for (cap, count) in [(usize::MAX, 1050), (1020, 1020), (1000, 1000), (900, 900), (0, 0)] {
            let (new, sources) = run(device, Mcmc::new(1).cap(cap), &rows)?;
            assert_eq!(new.len(), count);
            let copies = copies(&new, rows.len());
            for (row, source) in new.iter().zip(sources) {
                assert!(is_live(&rows[row.origin]));
                assert_eq!(source, if copies[row.origin] == 1 { row.origin as i32 } else { -1 });
            }
        }
        let opaque: Vec<_> = rows.iter().copied().filter(|row| row.opacity > opacities[200]).collect();
        assert_eq!(run(device, Mcmc::new(1).cap(200), &rows)?.0, opaque);
    }
    Ok(())
}

#[test]
fn it_keeps_the_schedule() -> Result<()> {
    let gaussians = upload(&devices()[0], &[])?;
    let is_due = |&step: &u64| Mcmc::new(1).after_step(step, gaussians.views()).unwrap().is_some();
    assert_eq!((0..30_000).filter(is_due).collect::<Vec<_>>(), (600..25_000).step_by(100).collect::<Vec<_>>());
    Ok(())
}

#[test]
fn spoilt_gaussians_are_dead_and_without_a_live_one_nothing_changes() -> Result<()> {
    let rows = spoilt_rows();
    let faint: Vec<_> = random_rows(30, 4).iter().map(|row| Row { opacity: -9.0, ..*row }).collect();
    let solid = [Row { opacity: 1e30, ..rows[8] }];
    for device in devices() {
        let new = run(device, Mcmc::new(1).growth(0.0), &rows)?;
        assert_eq!(copies(&new.0, 9)[8], 9);
        assert_shared(&rows, &new);
        assert_eq!(run(device, Mcmc::new(1), &faint)?, (faint.clone(), (0..30).collect()));
        assert_eq!(run(device, Mcmc::new(1), &[])?, (vec![], vec![]));
        let (shared, _) = run(device, Mcmc::new(1).growth(60.0), &solid)?;
        assert!(shared.len() == 61 && shared.iter().all(|row| row.opacity.is_finite() && row.scales.is_finite()));
    }
    Ok(())
}

fn jitter(device: &Device, step: u64, rate: f32, rows: &[Row]) -> Result<Vec<Vec3>> {
    let Gaussians { mut means, quats, scales, opacities, .. } = upload(device, rows)?;
    Mcmc::new(1).add_noise(step, rate, means.view_mut(), quats.view(), scales.view(), opacities.view())?;
    means.to_vec()
}

#[test]
fn noise_follows_the_covariance_of_faint_gaussians() -> Result<()> {
    for device in devices() {
        for opacity in [0.001, 0.03] {
            let row = Row { scales: Vec3::new(-3.0, -2.0, -4.0), opacity: logit(opacity), ..random_rows(1, 5)[0] };
            let moved = jitter(device, 3, 1e-4, &[row; 4000])?;
            let strength = 50.0 * sigmoid(100.0 * (0.005 - opacity as f32)) as f32;
            let offsets: Vec<_> = moved.iter().map(|&mean| mean - row.mean).collect();
            assert_normal_along_axes(&offsets, &row, strength * (2.0 * row.scales).map(f32::exp));
            assert!(moved == jitter(device, 3, 1e-4, &[row; 4000])? && moved != jitter(device, 4, 1e-4, &[row; 4000])?);
        }
        // Those that are not spoilt are opaque.
        let rows = &spoilt_rows()[1..];
        assert!(jitter(device, 0, 1e-4, rows)?.iter().all(|&mean| mean == rows[0].mean));
        assert_eq!(jitter(device, 0, 1e-4, &[])?, []);
    }
    Ok(())
}

#[test]
fn bad_options_and_tensors_are_refused() -> Result<()> {
    let cpu = &devices()[0];
    let rows = random_rows(5, 1);
    let gaussians = upload(cpu, &rows)?;
    let views = gaussians.views();
    let mcmc = Mcmc::new(1);
    assert_refused(mcmc.growth(f64::NAN).after_step(0, views), &["mcmc", "`growth`"]);
    assert_refused(mcmc.min_opacity(-0.1).after_step(0, views), &["`min_opacity`", "-0.1"]);
    let flat = GaussianViews { coeffs: views.coeffs.reshape([5, 6])?, ..views };
    assert_refused(mcmc.after_step(600, flat), &["`coeffs`", "[N, K, C]"]);
    assert_refused(jitter(cpu, 0, f32::INFINITY, &rows), &["`rate`", "inf"]);
    let mut means = cpu.zeros([4])?;
    assert_refused(
        mcmc.add_noise(0, 1.0, means.view_mut(), views.quats, views.scales, views.opacities),
        &["`quats`", "[4]"],
    );
    Ok(())
}
