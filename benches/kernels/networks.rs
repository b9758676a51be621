//! Hash grids and networks, in the setting of Instant-NGP. 16-bit rows are stored as tiny-cuda-nn's are.

use fastrand::Rng;
use gradiance::arithmetic::{Loss, LossGrads, LossInputs, Penalty};
use gradiance::fields::*;
use gradiance::optim::{AdamState, AdamStep, AdamStepInputs};
use gradiance::{Grad, Result, Storage, Tensor, Vec3, View};

use crate::Bench;
use crate::inputs::{bytes, normal3, stored_bytes};

const RUN: usize = 64;

fn points(bench: &Bench, name: &str, count: usize, dimensions: usize) -> Result<Tensor<f32>> {
    if !name.starts_with("rays") {
        return bench.uniform(&[count, dimensions], 0.0, 1.0);
    }
    let sample = |_: &mut Rng, index: usize| {
        let mut ray = Rng::with_seed((index / RUN) as u64).fork();
        let start = 0.125 + 0.75 * Vec3::new(ray.f32(), ray.f32(), ray.f32());
        start + normal3(&mut ray).normalize() * (index % RUN) as f32 * 3f32.sqrt() / 1024.0
    };
    bench.generate(&[count], sample)?.into_scalars()
}

/// The CPU has no use for 16-bit storage.
fn stored(bench: &Bench, tensor: Tensor<f32>, storage: Storage) -> Result<Tensor<f32>> {
    tensor.view().to_storage(bench.scaled(storage, Storage::F32))
}

struct Workload {
    name: &'static str,
    grid: GridLayout,
    network: NetworkLayout,
    storage: Storage,
    points: Tensor<f32>,
    table: Tensor<f32>,
    weights: Tensor<f32>,
}

impl Workload {
    fn count(&self) -> usize {
        self.points.shape()[0]
    }

    fn field<'a>(&'a self, table: View<'a, f32>, weights: View<'a, f32>) -> Field<'a> {
        Field::new(FieldInputs { points: self.points.view(), table, weights }).grid(self.grid).network(self.network)
    }
}

fn hash_grid(bench: &Bench, work: &Workload) -> Result<()> {
    let (points, table, name) = (work.points.view(), work.table.view(), work.name);
    let shape = [work.count(), work.grid.outputs()];
    let d_y = stored(bench, bench.normal(&shape)?, work.storage)?;
    let (op, read) =
        (HashGrid::new(HashGridInputs { points, table }).grid(work.grid), bytes(points) + stored_bytes(d_y.view()));
    // Channel-first, as the fastest peer's is.
    let is_turned = bench.device.is_gpu();
    let mut y = stored(bench, bench.device.zeros(if is_turned { [shape[1], shape[0]] } else { shape })?, work.storage)?;
    let axes = if is_turned { [1, 0] } else { [0, 1] };
    bench.row(name, "hash_grid", "fwd", read + stored_bytes(table), || op.forward_into(y.view_mut().permute(axes)?))?;
    bench.row(name, "hash_grid", "bwd", read + bytes(table), || {
        let mut d_table = bench.fresh(table.shape())?;
        op.backward(d_y.view(), HashGridGrads::default().table(Grad::set(&mut d_table)))
    })?;
    if name != "uniform-18" {
        return Ok(());
    }
    let op = HashGridGradient::new(HashGridGradientInputs { points, table, cotangent: d_y.view() }).grid(work.grid);
    let (upstream, read) = (bench.normal::<f32>(&points.shape())?, read + bytes(points) + stored_bytes(table));
    bench.row(name, "hash_grid_gradient", "fwd", read, || op.forward())?;
    bench.row(name, "hash_grid_gradient", "bwd", read + bytes(table) + bytes(d_y.view()), || {
        let (mut d_table, mut d_cotangent) = (bench.fresh(table.shape())?, bench.fresh(shape)?);
        let grads =
            HashGridGradientGrads::default().table(Grad::set(&mut d_table)).cotangent(Grad::set(&mut d_cotangent));
        op.backward(upstream.view(), grads)
    })
}

fn field(bench: &Bench, work: &Workload) -> Result<()> {
    let (table, weights) = (work.table.view(), work.weights.view());
    let op = work.field(table, weights);
    let d_y = stored(bench, bench.normal(&[work.count(), work.network.outputs])?, work.storage)?;
    let (mut y, saved) = (d_y.view().to_storage(d_y.storage())?, op.forward_saving()?.1);
    let read = bytes(work.points.view()) + stored_bytes(table) + bytes(weights) + stored_bytes(d_y.view());
    bench.row(work.name, "field", "fwd", read, || op.forward_into(y.view_mut()))?;
    bench.row(work.name, "field", "bwd", read + bytes(table) + bytes(weights), || {
        let (mut d_table, mut d_weights) = (bench.fresh(table.shape())?, bench.fresh(weights.shape())?);
        let grads = FieldGrads::default().table(Grad::set(&mut d_table)).weights(Grad::set(&mut d_weights));
        op.saved_activations(&saved).backward(d_y.view(), grads)
    })
}

fn train_step(bench: &Bench, work: &Workload) -> Result<()> {
    let device = &bench.device;
    let mut values = [work.table.view().to_storage(Storage::F32)?, work.weights.view().to_tensor()?];
    let mut states = [AdamState::new(device, values[0].shape())?, AdamState::new(device, values[1].shape())?];
    let (target, one) =
        (bench.uniform::<f32>(&[work.count(), work.network.outputs], 0.0, 1.0)?, device.full(1.0, [1])?);
    let least = bytes(work.points.view()) + bytes(target.view()) + 2 * bytes(values[0].view());
    bench.row(work.name, "train_step", "fwd+bwd", least, || {
        let op = work.field(values[0].view(), values[1].view());
        let (y, saved) = op.forward_saving()?;
        let loss = Loss::new(LossInputs { prediction: y.view(), target: target.view() }).penalty(Penalty::L2);
        let (error, mut d_y) = (loss.forward()?, bench.fresh(y.shape())?);
        loss.backward(one.view(), LossGrads::default().prediction(Grad::set(&mut d_y)))?;
        let (mut d_table, mut d_weights) = (bench.fresh(values[0].shape())?, bench.fresh(values[1].shape())?);
        let grads = FieldGrads::default().table(Grad::set(&mut d_table)).weights(Grad::set(&mut d_weights));
        op.saved_activations(&saved).backward(d_y.view(), grads)?;
        for (index, grad) in [d_table, d_weights].iter().enumerate() {
            let step = AdamStep::new(AdamStepInputs { grad: grad.view(), lr: 0.0 }).beta2(0.99).eps(1e-15);
            step.skip_zero(index == 0).apply(values[index].view_mut(), &mut states[index])?;
        }
        Ok(error)
    })
}

fn mlp(bench: &Bench, name: &str, layout: NetworkLayout) -> Result<()> {
    let rows = bench.scaled(1 << 21, 1 << 15);
    let x = stored(bench, bench.uniform(&[rows, layout.inputs], -1.0, 1.0)?, Storage::Bf16)?;
    let d_y = stored(bench, bench.normal(&[rows, layout.outputs])?, Storage::Bf16)?;
    let weights = layout.initial_weights(&bench.device, 1)?;
    let op = Mlp::new(MlpInputs { x: x.view(), weights: weights.view() }).network(layout);
    let (mut y, saved) = (d_y.view().to_storage(d_y.storage())?, op.forward_saving()?.1);
    let read = stored_bytes(x.view()) + stored_bytes(d_y.view()) + bytes(weights.view());
    bench.row(name, "mlp", "fwd", read, || op.forward_into(y.view_mut()))?;
    bench.row(name, "mlp", "bwd", read + bytes(x.view()) + bytes(weights.view()), || {
        let (mut d_x, mut d_weights) = (bench.fresh(x.shape())?, bench.fresh(weights.shape())?);
        let grads = MlpGrads::default().x(Grad::set(&mut d_x)).weights(Grad::set(&mut d_weights));
        op.saved_activations(&saved).backward(d_y.view(), grads)
    })
}

pub fn run(bench: &Bench) -> Result<()> {
    type Rows = fn(&Bench, &Workload) -> Result<()>;
    let nerf = (GridLayout::default(), NetworkLayout::default().outputs(4));
    let image = (nerf.0.dimensions(2).log2_table_size(15).growth(1.5), nerf.1.outputs(3));
    let workloads: [(_, _, usize, _, &[Rows]); 4] = [
        ("uniform-18", nerf, 1 << 18, Storage::Bf16, &[hash_grid, field, train_step]),
        ("rays-21", nerf, 1 << 21, Storage::Bf16, &[hash_grid, field]),
        ("uniform-21-f32", nerf, 1 << 21, Storage::F32, &[hash_grid]),
        ("image", image, 1 << 18, Storage::F32, &[train_step]),
    ];
    for (name, (grid, network), count, storage, rows) in workloads {
        if bench.wants(name, &["hash_grid", "hash_grid_gradient", "field", "train_step"]) {
            let points = points(bench, name, bench.scaled(count, 1 << 16), grid.dimensions)?;
            let table = stored(bench, bench.uniform(&grid.table_shape()?, -1.0, 1.0)?, storage)?;
            let work = Workload {
                name,
                grid,
                network,
                storage,
                points,
                table,
                weights: network.initial_weights(&bench.device, 1)?,
            };
            rows.iter().try_for_each(|row| row(bench, &work))?;
        }
    }
    let small = NetworkLayout::default().outputs(16);
    let networks = [("mlp64", small), ("mlp128", small.width(128).hidden_layers(4))];
    networks
        .into_iter()
        .filter(|(name, _)| bench.wants(name, &["mlp"]))
        .try_for_each(|(name, layout)| mlp(bench, name, layout))
}
