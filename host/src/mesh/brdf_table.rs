use gradiance_kernels::math::Divisor;
use gradiance_kernels::mesh::FillBrdfTable;

use crate::call::Call;
use crate::error::require;
use crate::{Device, Result, Tensor, Vec2};

/// The sides that a BRDF table may have.
pub(super) const TABLE_SIZES: std::ops::RangeInclusive<usize> = 2..=1024;

/// Computes the table `[size, size]` that [`SplitSum`](super::SplitSum) reads. A size of 64 is ample; build it once.
///
/// Row `i` is for a roughness of `i / (size − 1)` and column `j` for `n·v = j / (size − 1)`. An entry is the `(scale,
/// bias)` for which `f0 scale + bias` is the integral of [`PbrSpecular`](crate::shading::PbrSpecular) over all
/// directions of the light, with `alpha = roughness²`. It comes from 1024 fixed samples of the visible normals.
///
/// # Errors
/// [`Error::Argument`](crate::Error::Argument) unless `size` is from 2 to 1024.
///
/// # Examples
/// ```
/// # use gradiance::*;
/// let table = mesh::brdf_table(&Device::cpu(), 8)?;
/// // A mirror seen head-on reflects `f0`.
/// assert!(table.to_vec()?[7].abs_diff_eq(Vec2::X, 1e-4));
/// # Ok::<(), Error>(())
/// ```
pub fn brdf_table(device: &Device, size: usize) -> Result<Tensor<Vec2>> {
    const OP: &str = "brdf_table";
    require(OP, "size", size, TABLE_SIZES.contains(&size), format_args!("a size in {TABLE_SIZES:?}"))?;
    device.produce([size, size], |table| {
        let mut call = Call::new(OP, device);
        let table = call.write("table", table, &[size, size])?;
        // SAFETY: the table has that size, which is at least 2.
        unsafe { call.launch(&FillBrdfTable { table, size: Divisor::new(size) })? };
        call.finish()
    })
}
