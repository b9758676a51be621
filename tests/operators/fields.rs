//! Harmonics in every layout, the steps of a march, and keeping its occupancy up to date.

use gradiance::fields::*;
use gradiance::{Device, Grad, Result, Storage, Tensor, Vec3, View};

use crate::support::{Gen, Scale, assert_refused, devices};

#[test]
fn harmonics_are_the_same_channel_first_and_in_16_bits() -> Result<()> {
    let mut random = Gen::new(1, Scale::Small);
    let directions: Vec<_> = (0..70).map(|_| random.near(Vec3::ZERO, 1.0).normalize()).collect();
    for device in devices() {
        let directions = device.upload(&directions, [70])?;
        let op = ShEncoding::new(ShEncodingInputs { directions: directions.view(), degree: 4 });
        let gradient = |upstream: View<'_, f32>| {
            let mut gradient = directions.zeros_like()?;
            op.backward(upstream, ShEncodingGrads::default().directions(Grad::set(&mut gradient)))?;
            gradient.view().scalars()?.to_vec()
        };
        for storage in [Storage::F32, Storage::Bf16, Storage::F16] {
            let want = op.forward()?.view().to_storage(storage)?.view().to_storage(Storage::F32)?;
            let mut planes = device.zeros::<f32>([16, 70])?.view().to_storage(storage)?;
            op.forward_into(planes.view_mut().permute([1, 0])?)?;
            let got = planes.view().permute([1, 0])?;
            approx::assert_abs_diff_eq!(got.to_vec()?[..], want.to_vec()?[..], epsilon = 1e-6);
            approx::assert_abs_diff_eq!(gradient(got)?[..], gradient(want.view())?[..], epsilon = 1e-5);
        }
        for degree in [0, 9] {
            let op = ShEncoding::new(ShEncodingInputs { directions: directions.view(), degree });
            assert_refused(op.forward(), &["`degree`", "1 to 8"]);
        }
    }
    Ok(())
}

/// Whether a point's cell is set, in the finest level that holds it.
fn is_occupied(cells: &[u8], side: usize, point: Vec3) -> bool {
    let level = (0..).find(|&level| point.abs().max_element() < (1 << level) as f32).unwrap();
    let place = (point / (1 << level) as f32 + 1.0) * 0.5 * side as f32;
    cells[place.to_array().iter().fold(level, |index, &place| index * side + place as usize)] != 0
}

#[test]
fn a_march_takes_growing_steps_and_keeps_those_in_occupied_cells() -> Result<()> {
    const RAYS: usize = 40;
    const SHAPE: [usize; 4] = [4, 6, 6, 6];
    let [spacing, growth, near] = [0.01, 0.03, 0.1];
    let mut random = Gen::new(2, Scale::Small);
    let origins: Vec<_> = (0..RAYS).map(|_| random.near(Vec3::ZERO, 1.5)).collect();
    let directions: Vec<_> = (0..RAYS).map(|_| random.near(Vec3::ZERO, 3.0)).collect();
    let jitter: Vec<_> = (0..RAYS).map(|_| random.number(0.0, 1.0)).collect();
    let cells: Vec<u8> = (0..SHAPE.iter().product()).map(|_| random.rng.bool().into()).collect();
    let mut on_cpu = None;
    for device in devices() {
        let march = |cells: &[u8], limits: Option<&Tensor<i32>>| {
            let inputs = (device.upload(&origins, [RAYS])?, device.upload(&directions, [RAYS])?);
            let occupancy = device.upload(cells, SHAPE)?;
            let jitter = device.upload(&jitter, [RAYS])?;
            let op = MarchRays::new(MarchRaysInputs {
                origins: inputs.0.view(),
                directions: inputs.1.view(),
                occupancy: occupancy.view(),
                spacing,
            });
            let out = op.growth(growth).near(near).jitter(jitter.view()).limits(limits.map(Tensor::view)).forward()?;
            let ends = out.lower.to_vec()?.into_iter().zip(out.upper.to_vec()?);
            let samples = out.ray_index.to_vec()?.into_iter().zip(out.points.to_vec()?).zip(ends);
            Result::Ok(samples.map(|((ray, point), ends)| (ray as usize, point, ends)).collect::<Vec<_>>())
        };

        let all = march(&vec![1; cells.len()], None)?;
        assert_eq!(all.chunk_by(|a, b| a.0 == b.0).count(), RAYS);
        for (ray, samples) in all.chunk_by(|a, b| a.0 == b.0).enumerate() {
            assert!((samples[0].2.0 - near - jitter[ray] * spacing).abs() < 1e-6);
            assert!(samples.windows(2).all(|pair| pair[0].2.1 == pair[1].2.0));
            let at = |t: f32| origins[ray] + t * directions[ray].normalize();
            let usual_step = |t: f32| spacing * (growth * t / spacing).log2().floor().max(0.0).exp2();
            for &(_, point, (lower, upper)) in samples {
                assert!((0.999 * usual_step(lower)..1.001 * usual_step(upper)).contains(&(upper - lower)));
                let straddles = usual_step(lower) < usual_step(upper);
                let off_middle = if straddles { (upper - lower) / 6.0 } else { 0.0 };
                assert!(point.distance(at(0.5 * (lower + upper))) < off_middle + 1e-5);
            }
            let (_, last, (lower, upper)) = samples[samples.len() - 1];
            assert!(last.abs().max_element() < 8.0 && at(2.0 * upper - lower).abs().max_element() > 8.0);
        }

        let kept = march(&cells, None)?;
        assert_eq!(kept, Vec::from_iter(all.into_iter().filter(|sample| is_occupied(&cells, SHAPE[1], sample.1))));
        assert_eq!(*on_cpu.get_or_insert(kept.clone()), kept);
        let limits = device.upload(&Vec::from_iter((0..RAYS as i32).map(|ray| 3 * ray - 3)), [RAYS])?;
        let nearest =
            kept.chunk_by(|a, b| a.0 == b.0).flat_map(|run| run.iter().take((3 * run[0].0).saturating_sub(3)));
        assert_eq!(march(&cells, Some(&limits))?, Vec::from_iter(nearest.copied()));
    }
    Ok(())
}

#[test]
fn a_march_refuses_bad_settings() -> Result<()> {
    let cpu = Device::cpu();
    let rays = cpu.full(Vec3::X, [1])?;
    let cells = cpu.full(1u8, [17, 2, 2, 2])?;
    let march = |occupancy, spacing| {
        MarchRays::new(MarchRaysInputs { origins: rays.view(), directions: rays.view(), occupancy, spacing })
    };
    let level = cells.view().slice(0, ..1)?;
    assert_refused(march(cells.view(), 0.1).forward(), &["`occupancy`", "1 to 16"]);
    assert_refused(march(level.slice(2, ..1)?, 0.1).forward(), &["`occupancy`", "cubes"]);
    assert_refused(march(level, 0.0).forward(), &["`spacing`"]);
    assert_refused(march(level, 1e-40).forward(), &["steps on a ray"]);
    assert_refused(march(level, 0.1).growth(f32::NAN).forward(), &["`growth`"]);
    assert_refused(march(level, 0.1).near(-1.0).forward(), &["`near`"]);
    Ok(())
}

fn densities(points: View<'_, Vec3>, density: impl Fn(Vec3) -> f32) -> Result<Tensor<f32>> {
    points.device().upload(&Vec::from_iter(points.to_vec()?.into_iter().map(density)), points.shape())
}

#[test]
fn occupancy_follows_a_field_by_level_and_forgets_it_slowly() -> Result<()> {
    for device in devices() {
        let mut grid = OccupancyGrid::new(device, 2, 4, |cell| cell.min.z >= 0.0)?;
        // Half of each level, less the middle of the second.
        assert_eq!(grid.peaks.shape(), [32 + 28]);
        let mut number = 0;
        let mut sweep = |density: &dyn Fn(Vec3) -> f32| {
            for _ in 0..3 {
                let round = OccupancyRound::new(number, 1.0).decay(0.5).parts(3);
                grid.update(round, |points| densities(points, density))?;
                number += 1;
            }
            grid.occupancy.to_vec()
        };
        let count = |cells: &[u8]| cells.iter().filter(|&&cell| cell == 1).count();

        // A density of 0.7 is too little for level 0 alone.
        let field = |point: Vec3| if point.x >= 0.0 { 6.0 } else { 0.7 };
        sweep(&field)?;
        let cells = sweep(&field)?;
        let places = [[0.1, 0.1, 0.1], [-0.1, 0.1, 0.1], [-1.5, 0.1, 0.1], [0.1, 0.1, -0.1]];
        assert_eq!(places.map(|point| is_occupied(&cells, 4, point.into())), [true, false, true, false]);
        assert_eq!(count(&cells), 16 + 28);

        let moved = |point: Vec3| if point.y >= 0.0 { 6.0 } else { 0.0 };
        let counts = [(); 4].map(|()| sweep(&moved).map(|cells| count(&cells)));
        assert_eq!(counts, [24 + 21, 24 + 21, 16 + 21, 16 + 14].map(Ok));
        assert_eq!(count(&sweep(&|_| f32::NAN)?), 60);

        // A field that is faint everywhere keeps its densest part.
        let mut faint = OccupancyGrid::new(device, 1, 2, |_| true)?;
        for number in 0..2 {
            faint.update(OccupancyRound::new(number, 1.0), |points| densities(points, |point| 1e-3 * field(point)))?;
        }
        assert_eq!(faint.occupancy.to_vec()?, [0, 0, 0, 0, 1, 1, 1, 1]);
        assert_refused(faint.update(OccupancyRound::new(0, 1.0), |_| device.zeros([7])), &["`density`", "[8]"]);
        assert_refused(faint.update(OccupancyRound::new(0, 1.0).parts(0), |_| device.zeros([8])), &["`parts`"]);
    }
    assert_refused(OccupancyGrid::new(&Device::cpu(), 1, 1 << 11, |_| true), &["cells"]);
    Ok(())
}

#[test]
fn a_march_of_fixed_capacity_is_cut_or_padded_with_steps_of_no_length() {
    use crate::registry::fields::march_rays;
    use crate::support::{Gen, Problem, Scale};

    for (seed, device) in (0..6).flat_map(|seed| devices().iter().map(move |device| (seed, device))) {
        let samples = |problem: &Problem| {
            let found = march_rays.evaluate(device, problem);
            let [rays, lower, upper] = ["out.ray_index", "out.lower", "out.upper"].map(|name| &found[name].values);
            assert_eq!(found["out.needed"].values, [found["out.counts"].values.iter().sum::<f64>()]);
            Vec::from_iter((0..rays.len()).map(|sample| [rays[sample], lower[sample], upper[sample]]))
        };
        let problem = (march_rays.generate)(&mut Gen::new(seed, Scale::Small));
        let all = samples(&problem);
        for room in [all.len() / 2 + 1, all.len() + 1, 3 * all.len() + 50] {
            let mut got = samples(&problem.clone().param("capacity", room));
            assert!(got.len() == room && got.is_sorted(), "seed {seed} on {device:?}");
            got.retain(|[_, lower, upper]| lower < upper);
            assert_eq!(got, all[..room.min(all.len())], "seed {seed} on {device:?}");
        }
    }
}
