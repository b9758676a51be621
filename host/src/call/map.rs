//! Running per-element maps: broadcasting and checking their arguments.

use std::borrow::Cow;

use gradiance_kernels::buffer::Sink;
use gradiance_kernels::kernel::Entry;
use gradiance_kernels::map::{Adjoint, Backward, MAX_INPUTS, MAX_OUTPUTS, Map, MapKernel, Value, Values, Visitor};

use super::arg::Arg;
use super::buffers::{Call, output_of};
use super::checks::require_shape;
use super::plan::{Plan, Signature};
use crate::device::ScalarType;
use crate::tensor::{MAX_RANK, RawView};
use crate::{Device, Error, Result, Shape};

fn present<'s, 'a>(args: &'s [Arg<'a>]) -> impl Iterator<Item = (&'static str, &'s RawView<'a>)> {
    args.iter().filter_map(|arg| Some((arg.name, arg.view.as_ref()?)))
}

/// The device and the common shape of `inputs`, of which the first is present. One element fits any rank.
pub(crate) fn broadcast<'a>(op: &'static str, inputs: &[Arg<'a>]) -> Result<(&'a Device, Shape)> {
    let first = present(inputs).next().ok_or_else(|| Error::argument(op, "inputs", "absent", "at least one"))?;
    let (lead_name, lead) = (present(inputs).find(|(_, view)| view.shape().count() != 1))
        .or_else(|| present(inputs).max_by_key(|(_, view)| view.shape().len()))
        .unwrap_or(first);
    let call = Call::new(op, first.1.device);
    let rank = lead.shape().len();
    let mut common = [(1, lead_name); MAX_RANK];
    for (name, view) in present(inputs) {
        let shape = view.shape();
        call.check_device(name, view)?;
        if is_common(&shape, &common[..rank]) || shape.count() == 1 {
            continue;
        }
        require_shape(op, name, shape, shape.len() == rank, format_args!("{rank} axes, as `{lead_name}` has"))?;
        for (axis, (&size, (known, source))) in shape.iter().zip(&mut common).enumerate() {
            if *known == 1 {
                (*known, *source) = (size, name);
            }
            let expected = format_args!("size 1 or {known} (taken from `{source}`) along axis {axis}");
            require_shape(op, name, shape, size == 1 || size == *known, expected)?;
        }
    }
    Ok((first.1.device, Shape::new(op, &common.map(|(size, _)| size)[..rank])?))
}

fn is_common(shape: &[usize], common: &[(usize, &str)]) -> bool {
    shape.iter().eq(common.iter().map(|(size, _)| size))
}

/// Checks that each of `args` can be repeated to, or summed from, `shape`.
fn check_repeats(call: &Call<'_>, args: &[Arg<'_>], shape: Shape) -> Result<()> {
    present(args).try_for_each(|(name, view)| {
        let own = view.shape();
        call.check_device(name, view)?;
        let fits =
            own.len() == shape.len() && own.iter().zip(shape.iter()).all(|(&own, &size)| own == 1 || own == size);
        let expected = format_args!("{shape:?}, or 1 in place of any of those sizes");
        require_shape(call.op, name, own, fits || own.count() == 1, expected)
    })
}

/// Applies `map` to the broadcast inputs. The outputs have the common shape.
pub(crate) fn forward<M: Map>(op: &'static str, map: M, inputs: &[Arg<'_>], outputs: &[Arg<'_>]) -> Result<()>
where
    MapKernel<M>: Entry,
{
    let (device, shape) = broadcast(op, inputs)?;
    let call = Call::new(op, device);
    present(outputs).try_for_each(|(name, view)| call.check(name, view, &shape))?;
    run(call, map, shape, inputs, outputs)
}

/// Like [`forward`], but each output is summed over the axes along which it has size 1.
pub(crate) fn forward_summed<M: Map>(op: &'static str, map: M, inputs: &[Arg<'_>], outputs: &[Arg<'_>]) -> Result<()>
where
    MapKernel<M>: Entry,
{
    let (device, shape) = broadcast(op, inputs)?;
    let call = Call::new(op, device);
    check_repeats(&call, outputs, shape)?;
    run(call, map, shape, inputs, outputs)
}

/// Like [`forward`], but the inputs are repeated to the shape of the one output. An input may be that very view.
pub(crate) fn onto<M: Map>(op: &'static str, map: M, inputs: &[Arg<'_>], output: &[Arg<'_>; 1]) -> Result<()>
where
    MapKernel<M>: Entry,
{
    let (device, shape) = broadcast(op, output)?;
    let call = Call::new(op, device);
    check_repeats(&call, inputs, shape)?;
    run(call, map, shape, inputs, output)
}

/// The backward pass of [`forward`]. Each of `grads` goes to the input that it names.
pub(crate) fn backward<M: Adjoint>(
    op: &'static str,
    map: M,
    inputs: &[Arg<'_>],
    upstream: &[Arg<'_>],
    grads: &[Arg<'_>],
) -> Result<()>
where
    MapKernel<Backward<M>>: Entry,
{
    let (device, shape) = broadcast(op, inputs)?;
    let call = Call::new(op, device);
    present(upstream).try_for_each(|(name, view)| call.check(name, view, &shape))?;
    let mut outputs = [Arg::ABSENT; MAX_OUTPUTS];
    match_grads(&call, inputs, grads, &mut outputs)?;
    let mut operands = [Arg::ABSENT; MAX_INPUTS];
    operands.iter_mut().zip(inputs.iter().chain(upstream)).for_each(|(slot, arg)| *slot = *arg);
    run(call, Backward(map), shape, &operands[..inputs.len() + upstream.len()], &outputs[..inputs.len()])
}

/// The checks of [`backward`], for an operator that then takes another way.
pub(crate) fn check_grads(op: &'static str, inputs: &[Arg<'_>], grads: &[Arg<'_>]) -> Result<()> {
    match_grads(&Call::new(op, broadcast(op, inputs)?.0), inputs, grads, &mut [Arg::ABSENT; MAX_OUTPUTS])
}

fn match_grads<'a>(call: &Call<'_>, inputs: &[Arg<'_>], grads: &[Arg<'a>], outputs: &mut [Arg<'a>]) -> Result<()> {
    for (input, output) in inputs.iter().zip(outputs) {
        let Some(grad) = grads.iter().find(|grad| grad.name.strip_prefix("grads.") == Some(input.name)) else {
            continue;
        };
        match (&grad.view, &input.view) {
            (Some(target), Some(input)) => call.check_grad(grad.name, target, &input.shape())?,
            _ => return Err(Error::argument(call.op, grad.name, format_args!("asked for"), "that input to be given")),
        }
        *output = *grad;
    }
    Ok(())
}

/// Gives `rank` axes to the arguments that have another number, which are those with one element.
fn at_rank<'s, 'a>(args: &'s [Arg<'a>], rank: usize) -> Result<Cow<'s, [Arg<'a>]>> {
    let mut ranked = Cow::Borrowed(args);
    for (place, arg) in args.iter().enumerate() {
        if let Some(view) = arg.view.as_ref().filter(|view| view.shape().len() != rank) {
            ranked.to_mut()[place].view = Some(view.with(view.layout.reshape(&[1; MAX_RANK][..rank])?));
        }
    }
    Ok(ranked)
}

/// Every argument has been checked: it is on the device, and has one element or sizes of 1 or those of `shape`.
fn run<'a, M: Map>(mut call: Call<'a>, map: M, shape: Shape, inputs: &[Arg<'a>], outputs: &[Arg<'a>]) -> Result<()>
where
    MapKernel<M>: Entry,
{
    const { assert!(M::In::OPERANDS <= MAX_INPUTS && M::Out::OPERANDS <= MAX_OUTPUTS) };
    debug_assert_eq!((inputs.len(), outputs.len()), (M::In::OPERANDS, M::Out::OPERANDS));
    let on_scalars = M::In::LANES == M::In::OPERANDS && M::Out::LANES == M::Out::OPERANDS;
    if cfg!(debug_assertions) {
        // SAFETY: this visitor touches no operand's memory.
        unsafe {
            M::In::visit(&mut CheckTypes { args: inputs, on_scalars }, 0, 0);
            M::Out::visit(&mut CheckTypes { args: outputs, on_scalars }, 0, 0);
        }
    }
    let inputs = &at_rank(inputs, shape.len())?;
    let outputs = &at_rank(outputs, shape.len())?;
    let signature =
        Signature { op: call.op, on_gpu: call.device.is_gpu(), inputs: inputs.len(), items: M::ITEMS, on_scalars };
    let plan = Plan::new(signature, shape, inputs, outputs, &mut |view, write, copies| {
        let (dense, write) = call.sink_raw(view, write)?;
        Ok(call.partial_sums(copies, Sink { target: output_of(dense), write })?.address(0, 0).cast())
    })?;
    // SAFETY: the plan's operands cover their views and no more; outputs come from exclusive borrows.
    plan.launches(&mut |tiling, inputs, outputs| unsafe { call.launch(&MapKernel { tiling, inputs, outputs, map }) })?;
    call.finish()
}

/// Catches an operator that lists its arguments otherwise than its map does.
struct CheckTypes<'a> {
    args: &'a [Arg<'a>],
    on_scalars: bool,
}

impl Visitor for CheckTypes<'_> {
    unsafe fn visit<V: Value>(&mut self, operand: usize, _: usize) {
        let Arg { name, view: Some(view), .. } = self.args[operand] else { return };
        let same_width = self.on_scalars || view.layout.width == V::WIDTH;
        assert!(
            same_width && (view.kind == ScalarType::U8) == (V::SCALAR_BYTES == 1),
            "`{name}` is not what its map takes"
        );
    }
}
