//! Arithmetic, against answers worked out on the host.

use gradiance::arithmetic::*;
use gradiance::{Result, Vec3};

use crate::support::{assert_refused, devices};

#[test]
fn long_sums_stay_accurate() -> Result<()> {
    for device in devices() {
        // Serial f32 addition is 15% off at the longer length; the emulator is too slow for it.
        let count = if device.name() == "emulated GPU" { 1 << 20 } else { 1 << 24 };
        let tenth = device.full(0.1, [1])?;
        let sum = Sum::new(SumInputs { x: tenth.view().broadcast([count])? }).forward()?.item()?;
        approx::assert_relative_eq!(sum, 0.1 * count as f32, max_relative = 1e-6);
    }
    Ok(())
}

#[test]
fn views_change_in_place() -> Result<()> {
    for device in devices() {
        let mut values = device.upload(&[Vec3::new(-1.0, 0.5, 4.0); 2], [2])?;
        let mut second = values.view_mut().slice(0, 1..)?;
        second.add_scaled(device.full(Vec3::ONE, [1])?.view(), 0.25)?;
        second.scale(2.0)?;
        second.clamp(-1.0, 8.0)?;
        assert_refused(second.clamp(1.0, f32::NAN), &["high", "NaN"]);
        assert_eq!(values.to_vec()?, [Vec3::new(-1.0, 0.5, 4.0), Vec3::new(-1.0, 1.5, 8.0)]);
    }
    Ok(())
}
