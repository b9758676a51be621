use gradiance_kernels::buffer::{Input, Output};
use gradiance_kernels::primitives::{DROPPED, Expand, TILE};

use super::*;
use crate::call::Call;
use crate::{Device, Result, Tensor};

/// Each side of a warp and of a tile.
const SIZES: [usize; 11] = [0, 1, 2, 31, 33, 257, TILE - 1, TILE, TILE + 1, 3 * TILE + 5, 8 * TILE + 9];
/// More tiles than one block scans at once.
const VAST: usize = TILE * TILE + 77;

fn devices() -> Result<Vec<Device>> {
    Ok(vec![
        Device::cpu(),
        #[cfg(feature = "emulator")]
        Device::emulated_gpu(),
        #[cfg(feature = "gpu-tests")]
        Device::cuda(0)?,
    ])
}

fn sizes(device: &Device) -> impl Iterator<Item = usize> {
    let is_emulated = device.is_gpu() && device.name().starts_with("emulated");
    SIZES.into_iter().chain((!is_emulated).then_some(VAST))
}

fn upload(device: &Device, words: &[u32]) -> Result<Tensor<i32>> {
    device.upload::<i32>(bytemuck::cast_slice(words), [words.len()])
}

fn download(tensor: &Tensor<i32>) -> Result<Vec<u32>> {
    tensor.to_vec().map(bytemuck::cast_vec)
}

fn words<'a>(call: &mut Call<'a>, tensor: &'a mut Tensor<i32>) -> Result<Output<u32>> {
    let shape = tensor.shape();
    Ok(call.update("words", tensor.view_mut(), &shape)?.cast())
}

/// The prefix sums, their total, and with `expand` each place as often as its value.
fn scan(device: &Device, values: &[u32], order: Option<&[u32]>, expand: usize) -> Result<(Vec<u32>, u32, Vec<u32>)> {
    let count = order.map_or(values.len(), <[u32]>::len);
    let mut tensors = [values, order.unwrap_or_default(), &[count as u32], values, &[7], &vec![0; expand]]
        .map(|words| upload(device, words).unwrap());
    let mut call = Call::new("scan", device);
    let [source, places, counted, sums, total, items] = tensors.each_mut().map(|each| words(&mut call, each).unwrap());
    let mut scanner = Scanner::new(&mut call, values.len())?;
    scanner.sums = sums;
    let [places, counted] = [places, counted].map(|each| if order.is_some() { each.as_input() } else { Input::ABSENT });
    // SAFETY: the buffers are the call's, and the order holds places in the values.
    unsafe {
        scanner.scan(&call, source.as_input(), places, counted, total)?;
        call.launch(&Expand { starts: sums.as_input(), count: count as u32, items })?;
    }
    call.finish()?;
    Ok((download(&tensors[3])?[..count].to_vec(), download(&tensors[4])?[0], download(&tensors[5])?))
}

fn prefix_sums(values: impl Iterator<Item = u32>) -> (Vec<u32>, u32) {
    let mut total = 0u32;
    let mut next = |value| {
        let after = total.saturating_add(value);
        std::mem::replace(&mut total, after)
    };
    (values.map(&mut next).collect(), total)
}

#[test]
fn scans_compact_and_repeat() -> Result<()> {
    let mut random = fastrand::Rng::with_seed(1);
    for device in &devices()? {
        for size in sizes(device) {
            let values: Vec<u32> = (0..size).map(|_| random.u32(0..3)).collect();
            let (sums, total) = prefix_sums(values.iter().copied());
            let repeated = (0..size).flat_map(|place| std::iter::repeat_n(place as u32, values[place] as usize));
            assert!(scan(device, &values, None, total as usize)? == (sums, total, repeated.collect()), "{size}");
        }
    }
    Ok(())
}

#[test]
fn scans_follow_an_order_and_saturate() -> Result<()> {
    let mut random = fastrand::Rng::with_seed(2);
    for device in &devices()? {
        for size in SIZES {
            let values: Vec<u32> = (0..size).map(|_| random.u32(0..1 << 22)).collect();
            let order: Vec<u32> = (0..size / 2).map(|_| random.u32(0..size as u32)).collect();
            let (sums, total) = prefix_sums(order.iter().map(|&place| values[place as usize]));
            assert!(size < 9000 || total == u32::MAX);
            assert!(scan(device, &values, Some(&order), 0)? == (sums, total, vec![]), "{size}");
        }
    }
    Ok(())
}

/// Sorts the first `counted` keys with their complements as values, or else all with their places.
fn sort(device: &Device, keys: &[u32], bits: u32, counted: Option<usize>) -> Result<Vec<(u32, u32)>> {
    let values: Vec<u32> = (0..keys.len() as u32).map(|place| !place).collect();
    let mut tensors =
        [keys, &values, keys, &values, &[counted.unwrap_or(0) as u32]].map(|words| upload(device, words).unwrap());
    let mut call = Call::new("sort", device);
    let [keys, values, spare_keys, spare_values, count] =
        tensors.each_mut().map(|each| words(&mut call, each).unwrap());
    let sorter =
        Sorter::new(&mut call, bits, Pairs { keys, values }, Pairs { keys: spare_keys, values: spare_values })?;
    // SAFETY: the buffers are the call's, and both pairs of them hold the input.
    unsafe { if counted.is_some() { sorter.sort(&call, count.as_input()) } else { sorter.sort_places(&call, count) }? };
    call.finish()?;
    let count = download(&tensors[4])?[0] as usize;
    Ok(download(&tensors[0])?.into_iter().zip(download(&tensors[1])?).take(count).collect())
}

#[test]
fn sorts_are_stable_for_any_number_of_bits() -> Result<()> {
    let mut random = fastrand::Rng::with_seed(3);
    for device in &devices()? {
        for (size, bits) in sizes(device).zip([5, 32, 1, 8, 9, 17, 25, 11, 3, 32, 13, 7]) {
            let keys: Vec<u32> = (0..size).map(|_| random.u32(..DROPPED)).collect();
            let counted = size - size / 9;
            let mut want: Vec<_> = (0..counted).map(|place| (keys[place], !(place as u32))).collect();
            want.sort_by_key(|(key, _)| key << (32 - bits));
            assert!(sort(device, &keys, bits, Some(counted))? == want, "{size} keys of {bits} bits");
        }
    }
    Ok(())
}

#[test]
fn sorts_of_places_leave_out_dropped_keys() -> Result<()> {
    let mut random = fastrand::Rng::with_seed(4);
    for device in &devices()? {
        for (size, dropped) in SIZES.into_iter().zip([0.5, 1.0, 0.0].into_iter().cycle()) {
            let mut key = || if random.f32() < dropped { DROPPED } else { random.u32(..40).wrapping_mul(0x9e37_79b9) };
            let keys: Vec<u32> = (0..size).map(|_| key()).collect();
            let mut want: Vec<_> = keys.iter().copied().zip(0..).filter(|(key, _)| *key != DROPPED).collect();
            want.sort();
            assert!(sort(device, &keys, 32, None)? == want, "{size}");
        }
    }
    Ok(())
}
