//! Copying between layouts and storages, which is the one map that needs no buffers of its own.

use gradiance_kernels::buffer::Write;
use gradiance_kernels::kernel::Entry;
use gradiance_kernels::map::{Map, MapKernel};
use gradiance_kernels::runtime::Identity;

use super::arg::Arg;
use super::plan::{Plan, Signature};
use crate::device::ScalarType;
use crate::tensor::RawView;
use crate::{Error, Result};

/// Copies or adds between views of one shape and element, converting storage.
///
/// # Safety
/// `target` must be writable, and not overlap `source`.
pub(super) unsafe fn copy<'a>(source: RawView<'a>, target: RawView<'a>, write: Write) -> Result<()> {
    // SAFETY: the caller's contract.
    unsafe {
        match source.kind {
            ScalarType::U8 => run(Identity::<u8>::default(), source, target, write),
            ScalarType::F32 | ScalarType::Bf16 | ScalarType::F16 | ScalarType::I32 => {
                run(Identity::<f32>::default(), source, target, write)
            }
        }
    }
}

/// # Safety
/// As for [`copy`], and `map` must take and give one scalar of the views' size.
unsafe fn run<'a, M: Map>(map: M, source: RawView<'a>, target: RawView<'a>, write: Write) -> Result<()>
where
    MapKernel<M>: Entry,
{
    let signature =
        Signature { op: "copy", on_gpu: target.device.is_gpu(), inputs: 1, items: M::ITEMS, on_scalars: true };
    let inputs = [Arg::raw("source", source, Write::Skip)];
    let outputs = [Arg::raw("target", target, write)];
    let plan = Plan::new(signature, target.shape(), &inputs, &outputs, &mut |view, _, _| {
        Err(Error::shape("copy", "target", &view.shape(), "that of the source"))
    })?;
    // SAFETY: the caller's contract; the plan's operands cover the views and no more.
    plan.launches(&mut |tiling, inputs, outputs| unsafe {
        target.device.launch(&MapKernel { tiling, inputs, outputs, map })
    })
}
