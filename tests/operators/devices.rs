//! Devices shared by threads, several devices at once, and deterministic sums.

use std::sync::mpsc;
use std::thread;

use gradiance::arithmetic::*;
use gradiance::{Device, Error, Result, Tensor};

use crate::support::{Training, assert_refused, deterministic_devices, devices};

#[test]
fn eight_threads_share_a_device() -> Result<()> {
    for device in devices() {
        let fit = |seed| Training::new(device, 700, seed)?.run(8);
        let together = thread::scope(|scope| {
            let threads: Vec<_> = (0..8).map(|seed| scope.spawn(move || fit(seed))).collect();
            threads.into_iter().map(|thread| thread.join().unwrap()).collect::<Result<Vec<_>>>()
        })?;
        assert_eq!(together, (0..8).map(fit).collect::<Result<Vec<_>>>()?);
        assert_ne!(together[0], together[1]);
    }
    Ok(())
}

#[test]
fn two_devices_work_side_by_side_and_do_not_mix() -> Result<()> {
    for (first, second) in devices().iter().zip(deterministic_devices()) {
        let mut one = Training::new(first, 300, 1)?;
        let mut other = Training::new(second, 300, 1)?;
        for _ in 0..5 {
            one.step()?;
            other.step()?;
        }
        assert_eq!(one.run(0)?, other.run(0)?);
        assert_refused(one.normals.view_mut().copy_from(other.normals.view()), &["source", "another device"]);
    }
    Ok(())
}

#[test]
fn tensors_may_be_dropped_elsewhere_while_in_use() -> Result<()> {
    for device in devices() {
        let count = if device.cuda_stream().is_some() { 1 << 24 } else { 1 << 12 };
        let (sender, receiver) = mpsc::channel::<Tensor<f32>>();
        let results = thread::scope(|scope| {
            // Each dropped input's memory is at once claimed again and overwritten.
            scope.spawn(move || {
                receiver.into_iter().try_for_each(|input| (drop(input), device.full(9.0, [count])).1.map(drop))
            });
            let queue = move |_| {
                let input = device.zeros::<f32>([count])?;
                let output = Sigmoid::new(SigmoidInputs { x: input.view() }).forward();
                sender.send(input).unwrap();
                output
            };
            (0..6).map(queue).collect::<Result<Vec<_>>>()
        })?;
        for result in results {
            assert!(result.to_vec()?.iter().all(|&value| value == 0.5));
        }
    }
    Ok(())
}

#[test]
fn each_queued_call_sees_the_whole_result_of_the_last() -> Result<()> {
    for device in devices() {
        let (count, rounds) = if device.cuda_stream().is_some() { (1 << 20, 500) } else { (300, 4) };
        // Reversed, so that the first block of each launch reads what the last block before it wrote.
        let indices = device.upload(&(0..count as i32).rev().collect::<Vec<_>>(), [count])?;
        let one = device.full(1.0, [1])?;
        let mut values = device.zeros::<f32>([count])?;
        for _ in 0..rounds {
            let inputs = ScatterAddInputs { values: values.view(), indices: indices.view(), rows: count };
            let moved = ScatterAdd::new(inputs).forward()?;
            values = LinearCombination::new(LinearCombinationInputs { x: moved.view(), y: one.view() }).forward()?;
        }
        assert!(values.to_vec()?.iter().all(|&value| value == rounds as f32), "on {device:?}");
    }
    Ok(())
}

#[test]
fn queued_transfers_keep_their_own_bytes() -> Result<()> {
    // Around the largest transfer that is staged in pinned memory, and enough of them to use that up twice.
    let lens = [1, (256 << 10) - 1, 256 << 10, (256 << 10) + 1].repeat(18);
    let pattern = |first: usize, len: usize| (first..first + len).map(|at| (at % 251) as u8).collect::<Vec<_>>();
    for device in devices() {
        let uploads = lens.iter().enumerate().map(|(first, &len)| device.upload(&pattern(first, len), [len]));
        for (first, tensor) in uploads.collect::<Result<Vec<_>>>()?.into_iter().enumerate() {
            assert!(tensor.to_vec()? == pattern(first, lens[first]), "transfer {first} on {device:?}");
        }
    }
    Ok(())
}

#[test]
fn zeroing_stops_at_both_ends_at_any_alignment() -> Result<()> {
    for device in devices() {
        for (first, len) in [(0, 16), (1, 3), (1, 15), (15, 2), (7, 16_384), (13, 16_400), (16, 40_001)] {
            let mut bytes = device.full(1u8, [first + len + 20])?;
            bytes.view_mut().slice(0, first..first + len)?.fill(0)?;
            assert!(bytes.to_vec()? == [vec![1; first], vec![0; len], vec![1; 20]].concat(), "{len} from {first}");
        }
    }
    Ok(())
}

#[test]
fn deterministic_sums_keep_small_rows_and_pass_on_infinities() -> Result<()> {
    let inf = f32::INFINITY;
    let terms = [
        (0, 1e30),
        (0, 1e30),
        (1, 1e-30),
        (1, 2e-30),
        (2, inf),
        (2, 1.0),
        (3, inf),
        (3, -inf),
        (4, f32::NAN),
        (5, -1e-41),
    ];
    let (indices, values): (Vec<i32>, Vec<f32>) = terms.into_iter().unzip();
    for device in deterministic_devices() {
        let indices = device.upload(&indices, [terms.len()])?;
        let values = device.upload(&values, [terms.len()])?;
        let sums = ScatterAdd::new(ScatterAddInputs { values: values.view(), indices: indices.view(), rows: 7 })
            .forward()?
            .to_vec()?;
        assert_eq!([sums[0], sums[1], sums[2], sums[5], sums[6]], [2e30, 1e-30 + 2e-30, inf, -1e-41, 0.0]);
        assert!(sums[3].is_nan() && sums[4].is_nan());
    }
    Ok(())
}

#[test]
fn a_missing_gpu_says_what_was_needed_and_found() {
    let expected = match Device::cuda(0) {
        Ok(_) => "GPU number 4096",
        Err(_) if cfg!(feature = "cuda") => "driver",
        Err(_) => "`cuda` feature",
    };
    assert!(matches!(Device::cuda(4096), Err(Error::Unavailable { .. })));
    assert_refused(Device::cuda(4096), &["needed", expected, "found"]);
    assert_eq!(Device::best().unwrap().is_gpu(), Device::cuda(0).is_ok());
}
