//! Wild values, sizes and settings in the calls that are no operator end in a result or an error.

use gradiance::fields::{GridLayout, NetworkLayout, OccupancyGrid, OccupancyRound};
use gradiance::mesh::{MarchingTetrahedra, MarchingTetrahedraInputs, Tetrahedra, TetrahedralGrid};
use gradiance::splats::*;
use gradiance::{Mat4, Result, Vec4};

use crate::support::{WILD_INDICES, Wild, assert_survives};

const COUNTS: [usize; 7] = [0, 1, 2, 5, 33, 70, 260];

fn gaussians(wild: &mut Wild, channels: usize) -> Result<Gaussians> {
    let count = wild.size_among(&COUNTS);
    let terms = wild.size_among(&[16, 16, 25]);
    Ok(Gaussians {
        means: wild.floats(&[count], -0.5, 2.0)?,
        quats: wild.floats(&[count], -1.0, 1.0)?,
        scales: wild.floats(&[count], -6.0, 0.0)?,
        opacities: wild.floats(&[count], -7.0, 7.0)?,
        coeffs: wild.floats(&[count, terms, channels], -1.0, 1.0)?,
    })
}

/// There are at most `cap` new Gaussians, each with a whole row and from an old one.
fn adopt(training: &mut Training, densified: Densified, cap: usize) -> Result<()> {
    let Gaussians { means, quats, scales, opacities, coeffs } = &densified.gaussians;
    let sources = densified.sources.to_vec()?;
    let shapes = [means.shape(), quats.shape(), scales.shape(), opacities.shape(), coeffs.shape()];
    assert!(sources.len() <= cap && shapes.iter().all(|shape| shape[0] == sources.len()));
    assert!(sources.iter().all(|source| (-1..training.gaussians.count() as i32).contains(source)));
    training.adopt(densified)
}

#[test]
fn first_gaussians() {
    assert_survives(100, |wild| {
        let count = wild.size_among(&COUNTS);
        let points = wild.floats(&[count], -1.0, 1.0)?;
        let colors = wild.floats(&[count], 0.0, 1.0)?;
        let start = FromPoints::new(wild.rng.u64(..)).opacity(wild.number(0.1)).degree(wild.size_among(&[0, 3, 4]));
        let start = start.scale_factor(wild.number(1.0)).min_scale(wild.number(1e-7));
        let training = Training::new(start.build(points.view(), colors.view())?)?;
        assert_eq!(training.square.count(), points.shape().count());
        Ok(())
    });
}

#[test]
fn densifying() {
    assert_survives(150, |wild| {
        let channels = wild.size(3);
        let mut training = Training::new(gaussians(wild, channels)?)?;
        let count = training.gaussians.count();
        let mut statistics = Statistics::new(wild.device, wild.size(count))?;
        if wild.rng.bool() {
            statistics.gradients = wild.floats(&[count], -1.0, 1.0)?;
            statistics.views = wild.indices(&[count], 3)?;
        }
        let views = wild.size(2);
        let pulls = wild.floats(&[views, count], -1e-4, 1e-4)?;
        let radii = wild.indices(&[views, count, 2], 3)?;
        statistics.add(pulls.view(), radii.view(), wild.size(8), wild.size(8))?;
        let cap = wild.size_among(&[count / 2, count + 1, usize::MAX]);
        let rule = Densify::new(wild.number(4.0), wild.rng.u64(..)).cap(cap).every(wild.size(100) as u64);
        let rule = rule.threshold(wild.number(2e-4)).split_scale(wild.number(0.1)).shrink(wild.number(1.6));
        let rule = rule.min_opacity(wild.number(0.005)).max_scale(wild.number(0.2)).reset_opacity(wild.number(0.01));
        for step in [600, wild.size(6000) as u64] {
            if let Some(densified) = rule.after_step(step, training.gaussians.views(), &mut statistics)? {
                let cap = if densified.opacities_were_reset { usize::MAX } else { cap };
                adopt(&mut training, densified, cap)?;
            }
        }
        Ok(())
    });
}

#[test]
fn relocating() {
    assert_survives(150, |wild| {
        let channels = wild.size(3);
        let mut training = Training::new(gaussians(wild, channels)?)?;
        let count = training.gaussians.count();
        // A vast growth rightly fills the cap.
        let cap = wild.pick(&[0, 1, count / 2, count, 600]);
        let growth = wild.pick(&[0.05, 3.0]);
        let rule = Mcmc::new(wild.rng.u64(..)).cap(cap).every(wild.size(100) as u64).noise(wild.number(5e5));
        let rule = rule.growth(wild.number(growth).into()).min_opacity(wild.number(0.005));
        for step in [600, wild.size(700) as u64] {
            if let Some(densified) = rule.after_step(step, training.gaussians.views())? {
                adopt(&mut training, densified, cap)?;
            }
            let Gaussians { means, quats, scales, opacities, .. } = &mut training.gaussians;
            rule.add_noise(step, wild.number(1e-4), means.view_mut(), quats.view(), scales.view(), opacities.view())?;
        }
        Ok(())
    });
}

fn step_options(wild: &mut Wild) -> StepOptions {
    let mut options = StepOptions::default();
    options.degree = wild.size_among(&[0, 1, 3]);
    options.entries = wild.size_among(&[0, 0, 1, 40]);
    options.means2d_gradient = wild.pick(&[Means2dGradient::None, Means2dGradient::Signed, Means2dGradient::Absolute]);
    options.model = wild.pick(&[CameraModel::Pinhole, CameraModel::Orthographic, CameraModel::Fisheye]);
    options.viewmat_gradient = wild.rng.bool();
    options.antialias = wild.rng.bool();
    let StepOptions { rates, beta1, beta2, eps, ssim_weight, opacity_penalty, scale_penalty, near, far, blur, .. } =
        &mut options;
    let rates = [&mut rates.means, &mut rates.scales];
    for number in
        [beta1, beta2, eps, ssim_weight, opacity_penalty, scale_penalty, near, far, blur].into_iter().chain(rates)
    {
        *number = wild.number(*number);
    }
    options
}

#[test]
fn training_steps() {
    assert_survives(100, |wild| {
        let channels = wild.size_among(&[1, 3, 3, 3, 5]);
        let mut training = Training::new(gaussians(wild, channels)?)?;
        training.steps = wild.size(0) as u64;
        training.square.means = wild.floats(&[training.gaussians.count()], 0.0, 1.0)?;
        let shape = [wild.size_among(&[1, 11, 13]), wild.size_among(&[10, 12, 35]), channels];
        let photo = wild.floats(&shape, 0.0, 1.0)?;
        let background = wild.floats(&[1, channels], 0.0, 1.0)?;
        let viewmat =
            wild.device.full(Mat4::from_cols_array(&Mat4::IDENTITY.to_cols_array().map(|x| wild.number(x))), [1])?;
        let intrinsics = wild.floats::<Vec4>(&[1], 4.0, 8.0)?;
        let shot = Shot::new(photo.view(), viewmat.view(), intrinsics.view());
        let shot = shot.background(wild.rng.bool().then(|| background.view()));
        let options = step_options(wild);
        // The second meets whatever the first has made of the Gaussians.
        for _ in 0..2 {
            let steps = training.steps;
            let outputs = training.step(shot, &options).inspect_err(|_| assert_eq!(training.steps, steps))?;
            assert_eq!(outputs.image.shape()[1..], photo.shape()[..]);
            assert!(outputs.entries.item()? >= 0);
        }
        Ok(())
    });
}

#[test]
fn occupancy_grids() {
    assert_survives(150, |wild| {
        let reach = wild.number(0.5);
        let levels = wild.size_among(&[1, 2, 16]);
        let mut grid = OccupancyGrid::new(wild.device, levels, wild.size_among(&[1, 3, 4]), |cell| cell.min.x < reach)?;
        grid.peaks = wild.floats(&grid.peaks.shape(), 0.0, 1.0)?;
        if wild.strikes() {
            grid.occupancy = wild.device.zeros(wild.sizes(&grid.occupancy.shape()))?;
        }
        for number in 0..2 {
            let round = OccupancyRound::new(wild.size(number) as u64, wild.number(0.5)).decay(wild.number(0.9));
            grid.update(round.parts(wild.size_among(&[1, 3, 1000])).seed(wild.rng.u64(..)), |points| {
                assert!(points.to_vec()?.iter().all(|point| point.abs().max_element() <= 32_768.0));
                wild.floats(&points.shape(), 0.0, 1.0)
            })?;
        }
        assert!(grid.occupancy.to_vec()?.iter().all(|&cell| cell <= 1));
        Ok(())
    });
}

#[test]
fn tetrahedral_grids() {
    assert_survives(100, |wild| {
        let mut grid = TetrahedralGrid::new([(); 3].map(|()| wild.size_among(&[2, 3, 4])))?;
        let nodes = grid.positions.len();
        for corner in grid.tetrahedra.as_flattened_mut() {
            assert!((0..nodes as i32).contains(corner));
            if wild.strikes() {
                *corner = if wild.rng.bool() { wild.pick(&WILD_INDICES) } else { wild.rng.i32(0..=nodes as i32) };
            }
        }
        let nodes = wild.size(nodes);
        let tetrahedra = Tetrahedra::new(wild.device, &grid.tetrahedra, nodes)?;
        assert!(tetrahedra.edges().to_vec()?.iter().all(|node| (0..nodes as i32).contains(node)));
        let positions = wild.floats(&[nodes], -1.0, 1.0)?;
        let distances = wild.floats(&[nodes], -1.0, 1.0)?;
        let inputs = MarchingTetrahedraInputs {
            positions: positions.view(),
            distances: distances.view(),
            tetrahedra: &tetrahedra,
        };
        MarchingTetrahedra::new(inputs).forward().map(drop)
    });
}

#[test]
fn layouts() {
    assert_survives(150, |wild| {
        let growth = wild.pick(&[1.0, 1.38, 1.7]);
        let grid = GridLayout::default().dimensions(wild.size(3)).features(wild.size(2)).growth(wild.number(growth));
        let grid = grid.levels(wild.size_among(&[1, 16, 32])).log2_table_size(wild.size_among(&[3, 6, 24]));
        let grid = grid.base_resolution(wild.size_among(&[1, 1, 16, 1 << 24]));
        if let Ok(shape @ [rows, _]) = grid.table_shape() {
            assert!((8 * grid.levels..=grid.levels << grid.log2_table_size).contains(&rows));
            assert!(rows > 4096 || grid.initial_table(wild.device, 1)?.shape() == shape);
        }
        let network = NetworkLayout::default().inputs(wild.size(grid.outputs())).width(wild.size_among(&[16, 32]));
        let network = network.hidden_layers(wild.size_among(&[1, 8])).outputs(wild.size_among(&[1, 17, 128]));
        assert_eq!(network.biases()?, network.hidden_layers * network.width + network.outputs);
        assert_eq!(network.initial_weights(wild.device, 1)?.shape(), [network.weights()?]);
        Ok(())
    });
}
