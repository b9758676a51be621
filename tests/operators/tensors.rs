//! Tensors and views.

use gradiance::arithmetic::{Multiply, MultiplyGrads, MultiplyInputs};
use gradiance::{Device, Error, Grad, Mat4, Storage, Triangle, Vec3, Vec4, View, ViewMut};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::support::{assert_refused, devices};

fn counting(count: usize) -> Vec<i32> {
    (0..count as i32).collect()
}

/// The row-major numbers of the elements that `sizes` and `strides` reach from `first`.
fn reached(first: usize, sizes: &[usize], strides: &[usize]) -> Vec<i32> {
    let spread = |places: Vec<i32>, (&size, &stride): (&usize, &usize)| {
        places.into_iter().flat_map(|place| (0..size).map(move |index| place + (index * stride) as i32)).collect()
    };
    sizes.iter().zip(strides).fold(vec![first as i32], spread)
}

proptest! {
    #![proptest_config(Config { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    /// Up to 8 axes, which is more than one launch can walk.
    #[test]
    fn rearranged_views_reach_the_right_elements(shape in prop::collection::vec(1..4usize, 1..=8), seed: u64) {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut order: Vec<_> = (0..shape.len()).collect();
        rng.shuffle(&mut order);
        let mut sizes: Vec<_> = order.iter().map(|&axis| shape[axis]).collect();
        let strides: Vec<usize> = order.iter().map(|&axis| shape[axis + 1..].iter().product()).collect();
        let cut = rng.usize(..sizes.len());
        let start = rng.usize(..sizes[cut]);
        sizes[cut] -= start;
        let want = reached(start * strides[cut], &sizes, &strides);
        let mut regrouped = sizes.clone();
        rng.shuffle(&mut regrouped);
        for device in devices() {
            let tensor = device.upload(&counting(shape.iter().product()), &shape)?;
            let view = tensor.view().permute(&order)?.slice(cut, start..)?;
            prop_assert_eq!(&view.to_vec()?, &want);
            prop_assert_eq!(&view.reshape(&sizes)?.to_vec()?, &want);
            if let Ok(reshaped) = view.reshape(&regrouped) {
                prop_assert_eq!(&reshaped.to_vec()?, &want);
            }
        }
    }
}

#[test]
fn views_broadcast_split_and_fill() -> gradiance::Result<()> {
    for device in devices() {
        let row = device.upload(&[1u8, 0, 1], [3])?;
        assert_eq!(row.view().broadcast([2, 3])?.to_vec()?, [1, 0, 1, 1, 0, 1]);

        let mut grid = device.zeros::<Triangle>([2, 2])?;
        let (mut left, mut right) = grid.view_mut().split_at(1, 1)?;
        left.fill(Triangle([1, -2, 3]))?;
        right.upload(&[[4, 5, 6], [7, 8, 9]])?;
        assert_eq!(grid.view().download::<[i32; 3]>()?, [[1, -2, 3], [4, 5, 6], [1, -2, 3], [7, 8, 9]]);
    }
    Ok(())
}

#[test]
fn matrices_list_columns() -> gradiance::Result<()> {
    let matrix = Device::cpu().upload(&[Mat4::from_translation(Vec3::new(5.0, 6.0, 7.0))], [1])?.into_scalars()?;
    assert_eq!(matrix.view().index(1, 3)?.to_vec()?, [5.0, 6.0, 7.0, 1.0]);
    Ok(())
}

#[cfg(feature = "nalgebra")]
#[test]
fn nalgebra_types_upload_and_download() -> gradiance::Result<()> {
    let shift = nalgebra::Matrix4::new_translation(&nalgebra::Vector3::new(5.0, 6.0, 7.0));
    let tensor = Device::cpu().upload(&[shift], [1])?;
    assert_eq!(tensor.item()?, Mat4::from_translation(Vec3::new(5.0, 6.0, 7.0)));
    assert_eq!(tensor.view().download::<nalgebra::Matrix4<f32>>()?, [shift]);
    Ok(())
}

#[test]
fn bf16_rounds_to_nearest_even_and_holds_no_gradient() -> gradiance::Result<()> {
    for device in devices() {
        let step = 1.0 / 256.0;
        let exact = device.upload(&[1.0 + step, 1.0 + 3.0 * step, f32::MAX], [3])?;
        let mut rounded = exact.view().to_storage(Storage::Bf16)?;
        assert_eq!(rounded.to_vec()?, [1.0, 1.0 + 4.0 * step, f32::INFINITY]);
        let op = Multiply::new(MultiplyInputs { x: exact.view(), y: exact.view() });
        assert_refused(
            op.backward(exact.view(), MultiplyGrads::default().x(Grad::set(&mut rounded))),
            &["grads.x", "bf16"],
        );
    }
    Ok(())
}

#[test]
fn host_slices_are_borrowed_without_a_copy() -> gradiance::Result<()> {
    let cpu = Device::cpu();
    let source = [[1.0, 2.0, 3.0]; 2];
    let mut target = [Vec3::ZERO; 2];
    let x = View::from_slice(&cpu, &source, [2])?;
    assert_eq!(x.as_ptr(), source.as_ptr().cast());
    Multiply::new(MultiplyInputs { x, y: x }).forward_into(ViewMut::from_slice(&cpu, &mut target, [2])?)?;
    assert_eq!(target, [Vec3::new(1.0, 4.0, 9.0); 2]);
    assert_refused(View::from_slice(&cpu, &source, [3]), &["data", "[2]", "[3]"]);
    for gpu in &devices()[1..] {
        assert_refused(View::from_slice(gpu, &source, [2]), &["the CPU"]);
    }
    Ok(())
}

#[test]
fn impossible_views_are_refused() -> gradiance::Result<()> {
    let tensor = Device::cpu().zeros::<f32>([3, 4])?;
    let view = tensor.view();
    assert_refused(view.slice(2, ..), &["axis", "2"]);
    assert_refused(view.slice(1, 2..=usize::MAX), &["range", "0..4"]);
    assert_refused(view.index(0, 3), &["index", "less than 3"]);
    assert_refused(view.permute([0, 0]), &["axes", "[0, 0]"]);
    assert_refused(view.reshape([5]), &["[3, 4]", "[5]"]);
    assert_refused(view.permute([1, 0])?.reshape([12]), &["copy"]);
    assert_refused(view.broadcast([3, 8]), &["[3, 4]", "[3, 8]"]);
    assert_refused(view.elements::<Vec3>(), &["ends with [3]"]);
    assert_refused(view.permute([1, 0])?.elements::<Vec3>(), &["adjacent"]);
    assert_refused(view.item(), &["one element"]);
    Ok(())
}

#[test]
fn oversized_requests_are_refused_and_the_device_survives() -> gradiance::Result<()> {
    for device in devices() {
        assert_refused(device.zeros::<f32>([usize::MAX, 2]), &["number of elements", "limit"]);
        assert_refused(device.zeros::<f32>([1; 9]), &["number of axes", "limit is 8"]);
        assert!(matches!(device.zeros::<Mat4>([1 << 47]), Err(Error::OutOfMemory { bytes, .. }) if bytes == 1 << 53));

        let column = device.full(1.0, [1 << 20, 1, 1])?;
        let mut kept = device.full(7.0, [1 << 20, 1, 1])?;
        let x = column.view();
        let y = column.view().reshape([1, 1, 1 << 20])?.broadcast([1, 1 << 8, 1 << 20])?;
        let op = Multiply::new(MultiplyInputs { x, y });
        assert_refused(op.forward(), &["out of memory"]);
        let upstream = x.broadcast([1 << 20, 1 << 8, 1 << 20])?;
        assert_refused(op.backward(upstream, MultiplyGrads::default().x(Grad::set(&mut kept))), &["limit"]);
        assert!(kept.to_vec()?.iter().all(|&value| value == 7.0));
    }
    Ok(())
}

#[test]
fn xyz_leaves_the_last_lane_alone() -> gradiance::Result<()> {
    for (device, storage) in devices().iter().flat_map(|device| [(device, Storage::F32), (device, Storage::Bf16)]) {
        let mut tensor =
            device.upload(&[[1.0, 2.0, 3.0, 4.0], [5.0, 6.0, 7.0, 8.0]], [2])?.view().to_storage(storage)?;
        assert_eq!(tensor.view().xyz().download::<[f32; 3]>()?, [[1.0, 2.0, 3.0], [5.0, 6.0, 7.0]]);
        tensor.view_mut().xyz().fill(Vec3::ZERO)?;
        assert_eq!(tensor.to_vec()?, [4.0 * Vec4::W, 8.0 * Vec4::W]);

        let zeros = tensor.zeros_like()?;
        assert_eq!((zeros.device(), zeros.storage(), zeros.to_vec()?), (device, Storage::F32, vec![Vec4::ZERO; 2]));
    }
    Ok(())
}

#[test]
fn one_element_broadcasts_at_any_rank() -> gradiance::Result<()> {
    for device in devices() {
        let y = device.upload(&[Vec3::X, Vec3::Y, Vec3::Z, Vec3::X], [2, 2])?;
        for shape in [&[][..], &[1], &[1; 2], &[1; 5]] {
            let x = device.full(Vec3::new(1.0, 2.0, 3.0), shape)?;
            let mut d_x = device.full(Vec3::ONE, shape)?;
            let op = Multiply::new(MultiplyInputs { x: x.view(), y: y.view() });
            let mut product = op.forward()?;
            assert_eq!(product.shape(), [2, 2]);
            assert_eq!(product.to_vec()?, [Vec3::X, 2.0 * Vec3::Y, 3.0 * Vec3::Z, Vec3::X]);
            op.backward(y.view(), MultiplyGrads::default().x(Grad::add(&mut d_x)))?;
            assert_eq!(d_x.item()?, Vec3::new(3.0, 2.0, 2.0));
            product.view_mut().copy_from(x.view())?;
            assert_eq!(product.to_vec()?, [x.item()?; 4]);

            let mut other_rank = device.zeros([1; 3])?;
            assert_refused(
                op.backward(y.view(), MultiplyGrads::default().x(Grad::set(&mut other_rank))),
                &["`grads.x`"],
            );
            let single = Multiply::new(MultiplyInputs { x: x.view(), y: other_rank.view() }).forward()?;
            assert_eq!(single.shape().rank(), shape.len().max(3));
        }
        let row = y.view().index(0, 0)?;
        assert_refused(Multiply::new(MultiplyInputs { x: y.view(), y: row }).forward(), &["`y`", "2 axes, as `x`"]);
    }
    Ok(())
}
