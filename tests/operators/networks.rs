//! Hash grids and networks: the tensor cores' layouts, the range of f16, and the rim of the grid.

use fastrand::Rng;
use gradiance::fields::*;
use gradiance::{Device, Grad, Result, Storage, Tensor};

use crate::support::{assert_refused, devices};

/// A network's arguments, on the host.
struct Case {
    layout: NetworkLayout,
    x: Vec<f32>,
    weights: Vec<f32>,
    bias: Vec<f32>,
    d_y: Vec<f32>,
}

impl Case {
    /// Whole numbers, and so few weights that no value outgrows the 11 bits of an f16.
    fn whole(rows: usize, [inputs, width, hidden_layers, outputs]: [usize; 4]) -> Result<Self> {
        let layout = NetworkLayout::default().inputs(inputs).width(width).hidden_layers(hidden_layers).outputs(outputs);
        let mut rng = Rng::with_seed((rows * inputs * width) as u64);
        let mut draw = |count, share: f32| {
            Vec::from_iter((0..count).map(|_| if rng.f32() < share { [-1.0, 1.0, 1.0][rng.usize(..3)] } else { 0.0 }))
        };
        Ok(Self {
            layout,
            x: draw(rows * inputs, 0.7),
            weights: draw(layout.weights()?, if hidden_layers > 2 { 2.5 } else { 8.0 } / width as f32),
            bias: draw(layout.biases()?, 0.7),
            d_y: draw(rows * outputs, 0.7),
        })
    }

    /// `y`, and the gradients of `x`, the weights and the bias.
    fn run(&self, device: &Device) -> Result<Vec<Vec<f32>>> {
        let rows = self.x.len() / self.layout.inputs;
        let flat = |values: &[f32]| device.upload(values, [values.len()]);
        let (x, weights, bias) =
            (device.upload(&self.x, [rows, self.layout.inputs])?, flat(&self.weights)?, flat(&self.bias)?);
        let op = Mlp::new(MlpInputs { x: x.view(), weights: weights.view() }).bias(bias.view()).network(self.layout);
        let (y, saved) = op.forward_saving()?;
        let (mut d_x, mut d_weights, mut d_bias) = (x.zeros_like()?, weights.zeros_like()?, bias.zeros_like()?);
        let grads =
            MlpGrads::default().x(Grad::set(&mut d_x)).weights(Grad::set(&mut d_weights)).bias(Grad::set(&mut d_bias));
        op.saved_activations(&saved).backward(device.upload(&self.d_y, y.shape())?.view(), grads)?;
        [y, d_x, d_weights, d_bias].iter().map(Tensor::to_vec).collect()
    }
}

#[test]
fn whole_numbers_are_exact_at_every_width_and_depth() -> Result<()> {
    let shapes = [
        [3, 16, 1, 2],
        [128, 16, 8, 128],
        [37, 32, 3, 50],
        [32, 64, 2, 16],
        [100, 64, 4, 70],
        [20, 128, 3, 5],
        [128, 128, 1, 128],
        [63, 64, 2, 3],
        [40, 32, 1, 16],
        [20, 16, 2, 17],
    ];
    // The first has rows enough for a thread block to take several steps.
    for (shape, rows) in shapes.into_iter().zip([52_000, 33, 129, 300, 17, 70, 40, 140, 20, 150]) {
        let case = Case::whole(rows, shape)?;
        let want = case.run(&devices()[0])?;
        assert!(want.iter().all(|values| values.iter().any(|&value| value != 0.0)), "{shape:?} is trivial");
        for device in devices() {
            for (name, (got, want)) in
                ["y", "d_x", "d_weights", "d_bias"].iter().zip(case.run(device)?.iter().zip(&want))
            {
                assert!(got == want, "{name} of {shape:?} on {device:?}");
            }
        }
    }
    Ok(())
}

/// The GPU takes them in several stretches.
#[cfg(feature = "gpu-tests")]
#[test]
fn many_rows_of_a_deep_network_add_up() -> Result<()> {
    const REPEATS: usize = 3000;
    let mut case = Case::whole(101, [20, 128, 6, 5])?;
    let once = case.run(&devices()[0])?;
    (case.x, case.d_y) = (case.x.repeat(REPEATS), case.d_y.repeat(REPEATS));
    let got = case.run(&Device::cuda(0)?)?;
    assert!(got[1] == once[1].repeat(REPEATS));
    for (got, once) in got[2..].iter().flatten().zip(once[2..].iter().flatten()) {
        assert!((got - once * REPEATS as f32).abs() <= 1e-5 * got.abs(), "{got} for {once}");
    }
    Ok(())
}

#[test]
fn each_row_of_the_upstream_gradient_may_have_any_size() -> Result<()> {
    let mut case = Case::whole(200, [8, 32, 2, 4])?;
    let (plain, unit) = (case.run(&devices()[0])?, case.d_y.clone());
    let scaled = |values: &[f32], factor: &dyn Fn(usize) -> f32| {
        Vec::from_iter(values.iter().enumerate().map(|(at, value)| value * factor(at)))
    };
    for device in devices() {
        for factor in [2f32.powi(-100), 2f32.powi(-27), 2f32.powi(20), 2f32.powi(100)] {
            case.d_y = scaled(&unit, &|_| factor);
            let got = case.run(device)?;
            assert!((1..4).all(|part| got[part] == scaled(&plain[part], &|_| factor)), "{factor:e} on {device:?}");
        }
        let of_row = |row: usize| 2f32.powi(row as i32 % 80 - 40);
        case.d_y = scaled(&unit, &|at| of_row(at / 4));
        assert!(case.run(device)?[1] == scaled(&plain[1], &|at| of_row(at / 8)), "mixed rows on {device:?}");
    }
    Ok(())
}

#[test]
fn values_past_the_range_of_f16_stay_finite() -> Result<()> {
    let mut case = Case::whole(50, [8, 32, 3, 4])?;
    case.x.iter_mut().chain(&mut case.weights).for_each(|value| *value *= 300.0);
    for device in devices() {
        let results = case.run(device)?;
        assert!(results[0].iter().any(|y| y.abs() > 1e6) && results.iter().flatten().all(|value| value.is_finite()));
    }
    Ok(())
}

#[test]
fn an_upstream_gradient_that_is_not_finite_shows() -> Result<()> {
    let mut case = Case::whole(50, [8, 32, 2, 4])?;
    case.d_y[9] = f32::INFINITY;
    for device in devices() {
        assert!(case.run(device)?[2].iter().any(|value| !value.is_finite()), "on {device:?}");
    }
    Ok(())
}

#[test]
fn a_weight_that_is_nan_shows() -> Result<()> {
    let mut case = Case::whole(50, [8, 32, 2, 4])?;
    case.weights[5] = f32::NAN;
    for device in devices() {
        assert!(case.run(device)?[0].iter().all(|y| y.is_nan()), "on {device:?}");
    }
    Ok(())
}

#[test]
fn a_row_that_is_not_finite_spoils_no_other() -> Result<()> {
    let mut case = Case::whole(50, [8, 32, 2, 8])?;
    let clean = case.run(&devices()[0])?;
    (case.x[3], case.x[49 * 8]) = (f32::NAN, f32::INFINITY);
    for device in devices() {
        let got = case.run(device)?;
        assert!((0..2).all(|part| got[part][8..49 * 8] == clean[part][8..49 * 8]), "on {device:?}");
    }
    Ok(())
}

#[test]
fn points_at_and_past_the_rim_wrap_as_documented() -> Result<()> {
    // One dense level of 3 × 3 nodes in 16 rows, each of which holds its number.
    let layout = GridLayout::default().dimensions(2).features(1).levels(1).base_resolution(3);
    let coordinates = [-1.0, -1e-7, 1.0, 1.0 + 1e-7, 1e9];
    let nodes = |x: f32| {
        let u = 2.0 * x + 0.5;
        [(u.floor() as i32, 1.0 - (u - u.floor())), (u.floor() as i32 + 1, u - u.floor())]
    };
    let points: Vec<_> = coordinates.into_iter().flat_map(|x| coordinates.map(|y| [x, y])).collect();
    let corners = |[x, y]: [f32; 2]| nodes(x).into_iter().flat_map(move |a| nodes(y).map(|b| (a, b)));
    let term = |((a, across), (b, down)): ((i32, f32), (i32, f32))| {
        (a.wrapping_add(b.wrapping_mul(3)) as u32 % 16) as f32 * across * down
    };
    let want: Vec<f32> = points.iter().map(|&point| corners(point).map(term).sum()).collect();
    for device in devices() {
        let table = device.upload(&Vec::from_iter((0..16).map(|row| row as f32)), [16, 1])?;
        let points = device.upload(points.as_flattened(), [points.len(), 2])?;
        let y = HashGrid::new(HashGridInputs { points: points.view(), table: table.view() }).grid(layout).forward()?;
        approx::assert_abs_diff_eq!(y.to_vec()?[..], want[..], epsilon = 1e-5);
    }
    Ok(())
}

/// In f32 this table is too large to fuse, and in bf16 it is not.
#[test]
fn a_large_table_gives_the_same_field_fused_or_not() -> Result<()> {
    let grid = GridLayout::default().levels(4).features(4).base_resolution(100);
    let network = NetworkLayout::default().inputs(grid.outputs()).width(16).outputs(2);
    for device in &devices()[1..] {
        let narrow = grid.initial_table(device, 1)?.view().to_storage(Storage::Bf16)?;
        let wide = narrow.view().to_storage(Storage::F32)?;
        let mut rng = Rng::with_seed(3);
        let points = device.upload(&Vec::from_iter((0..900).map(|_| rng.f32())), [300, 3])?;
        let (weights, d_y) = (network.initial_weights(device, 2)?, device.full(1.0, [300, 2])?);
        let run = |table: &Tensor<f32>| -> Result<_> {
            let inputs = FieldInputs { points: points.view(), table: table.view(), weights: weights.view() };
            let op = Field::new(inputs).grid(grid).network(network);
            let mut d_table = wide.zeros_like()?;
            op.backward(d_y.view(), FieldGrads::default().table(Grad::set(&mut d_table)))?;
            let touched = d_table.to_vec()?.iter().filter(|&&value| value != 0.0).count();
            Ok((op.forward()?.to_vec()?, touched))
        };
        let (fused, apart) = (run(&narrow)?, run(&wide)?);
        approx::assert_abs_diff_eq!(fused.0[..], apart.0[..], epsilon = 3e-7);
        assert!(fused.0.iter().any(|y| y.abs() > 1e-5) && apart.1 > 300 * 4 * 4 * 7 && fused.1.abs_diff(apart.1) < 200);
    }
    Ok(())
}

#[test]
fn settings_out_of_range_are_refused() {
    let (grid, network) = (GridLayout::default(), NetworkLayout::default());
    assert_refused(grid.levels(33).table_shape(), &["levels", "1 to 32"]);
    assert_refused(grid.log2_table_size(25).table_shape(), &["log2_table_size"]);
    assert_refused(grid.base_resolution(0).table_shape(), &["base_resolution"]);
    assert_refused(grid.growth(f32::NAN).table_shape(), &["growth"]);
    assert_refused(grid.growth(4.0).table_shape(), &["growth", "level 11"]);
    assert_refused(network.width(48).weights(), &["width"]);
    assert_refused(network.hidden_layers(0).weights(), &["hidden_layers"]);
    assert_refused(network.outputs(129).biases(), &["outputs"]);
    assert_eq!(grid.table_shape(), Ok([6_098_120, 2]));
}
