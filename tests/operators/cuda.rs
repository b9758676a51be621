//! Sharing memory and streams with cudarc and cust, graphs, and a full card.

use std::ffi::c_void;

use cudarc::driver::{CudaContext, DevicePtr, DevicePtrMut, result, sys};
use gradiance::arithmetic::{Multiply, MultiplyInputs};
use gradiance::{Device, Error, Storage, View, ViewMut};

use crate::support::{Training, assert_refused, context_turn};

const COUNT: usize = 1 << 24;

#[test]
fn operators_run_on_a_foreign_stream_and_foreign_memory() -> anyhow::Result<()> {
    let _turn = context_turn();
    let context = CudaContext::new(0)?;
    let stream = context.new_stream()?;
    let mut input = stream.alloc_zeros::<f32>(COUNT)?;
    let mut output = stream.alloc_zeros::<f32>(COUNT)?;
    let source = input.device_ptr_mut(&stream).0;
    let target = output.device_ptr_mut(&stream).0;
    // SAFETY: the context, the stream and both buffers outlive the device and its work, all on that one stream.
    unsafe {
        let device = Device::from_cuda_stream(context.cu_ctx().cast(), stream.cu_stream().cast())?;
        assert_eq!(device.cuda_stream(), Some(stream.cu_stream().cast()));
        let x = View::<f32>::from_raw_parts(&device, source as *const c_void, &[COUNT], &[1], Storage::F32)?;
        for value in [2.0f32, 3.0, 5.0] {
            sys::cuMemsetD32Async(source, value.to_bits(), COUNT, stream.cu_stream()).result()?;
            let squares = ViewMut::from_raw_parts(&device, target as *mut c_void, &[COUNT], &[1], Storage::F32)?;
            Multiply::new(MultiplyInputs { x, y: x }).forward_into(squares)?;
            assert!(stream.clone_dtoh(&output)?.iter().all(|&square| square == value * value));
        }
    }
    assert_eq!(result::ctx::get_current()?, Some(context.cu_ctx()));
    stream.memcpy_dtod(&input, &mut output)?;
    assert_eq!(stream.clone_dtoh(&output)?[COUNT - 1], 5.0);
    assert_eq!(input.device_ptr(&stream).0, source);
    Ok(())
}

#[test]
fn our_memory_and_stream_serve_a_foreign_library() -> anyhow::Result<()> {
    let _turn = context_turn();
    let device = Device::cuda(0)?;
    let mut tensor = device.full(1.0, [COUNT])?;
    assert_eq!(result::ctx::get_current()?, None, "this thread's context was left changed");
    let context = CudaContext::new(0)?;
    assert_eq!(device.cuda_context(), Some(context.cu_ctx().cast()));
    // SAFETY: the tensor has this many floats, and the fill is ordered with our work on its stream.
    unsafe {
        let start = tensor.view_mut().as_mut_ptr() as u64;
        let stream = device.cuda_stream().unwrap().cast();
        sys::cuMemsetD32Async(start, 4.0f32.to_bits(), COUNT, stream).result()?;
    }
    tensor.view_mut().scale(0.5)?;
    assert!(tensor.to_vec()?.iter().all(|&value| value == 2.0));
    Ok(())
}

#[test]
#[cfg(feature = "cust")]
fn operators_run_on_a_stream_and_buffers_of_cust() -> anyhow::Result<()> {
    use cust::prelude::*;

    let _turn = context_turn();
    let context = cust::quick_init()?;
    let stream = Stream::new(StreamFlags::NON_BLOCKING, None)?;
    let input = DeviceBuffer::from_slice(&[[1.0f32, 2.0, 3.0], [4.0, 5.0, 6.0]])?;
    let mut output = DeviceBuffer::from_slice(&[[0.0f32; 3]; 2])?;
    cust::context::CurrentContext::synchronize()?;
    // SAFETY: the context, the stream and both buffers outlive the device and its work, which is waited for.
    unsafe {
        let device = gradiance::Device::from_cust_stream(&context, &stream)?;
        assert_eq!(device.cuda_stream(), Some(stream.as_inner().cast()));
        let x = View::from_cust(&device, &input, [2])?;
        Multiply::new(MultiplyInputs { x, y: x }).forward_into(ViewMut::from_cust(&device, &mut output, [2])?)?;
        stream.synchronize()?;
        assert_refused(View::from_cust(&device, &input, [3]), &["from_cust", "[2]", "[3]"]);
        assert_refused(View::from_cust(&gradiance::Device::cpu(), &input, [2]), &["a CUDA device"]);
    }
    assert_eq!(output.as_host_vec()?, [[1.0, 4.0, 9.0], [16.0, 25.0, 36.0]]);
    Ok(())
}

#[test]
fn a_captured_step_replays_to_the_same_result() -> gradiance::Result<()> {
    let _turn = context_turn();
    let device = Device::cuda(0)?;
    let mut direct = Training::new(&device, 5000, 1)?;
    let mut replayed = Training::new(&device, 5000, 1)?;
    let start = replayed.run(0)?;
    // SAFETY: the step drops what it creates, and `replayed` outlives the graph and is not borrowed during a replay.
    let mut graph = unsafe { device.capture(|| replayed.step())? };
    assert_eq!(replayed.run(0)?, start, "capturing ran the step");
    (0..20).try_for_each(|_| graph.replay())?;
    assert_eq!(replayed.run(0)?, direct.run(20)?);
    assert_ne!(replayed.run(0)?, start);
    assert_eq!(replayed.loss.item()?, direct.loss.item()?);

    // SAFETY: nothing is recorded.
    assert_refused(unsafe { device.capture(|| direct.loss.item().map(drop)) }, &["download", "capturing"]);
    direct.run(1).map(drop)
}

#[test]
#[ignore = "fills the card, which would starve other tests: run it alone"]
fn a_full_card_is_an_error_and_recovers() -> gradiance::Result<()> {
    let device = Device::cuda(0)?;
    let mut held = Vec::new();
    let refusal = loop {
        match device.zeros::<f32>([1 << 30]) {
            Ok(tensor) => held.push(tensor),
            Err(error) => break error,
        }
    };
    assert!(matches!(refusal, Error::OutOfMemory { bytes, .. } if bytes == 4 << 30), "{refusal}");
    held.clear();
    assert_eq!(device.full(3.0, [1 << 30])?.view().index(0, (1 << 30) - 1)?.item()?, 3.0);
    Ok(())
}
