use gradiance_kernels::fields as kernels;

use crate::{Result, Vec3};

/// How [`Contract`] measures a point.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Norm {
    /// Its length, which takes space to a ball.
    L2,
    /// Its largest magnitude, which takes space to a cube.
    Max,
}

choices!(Norm { L2 = "l2", Max = "max" });

per_element! {
    /// Takes all of space to within 2 of the origin: Barron et al., "Mip-NeRF 360", CVPR 2022, eq. 10.
    ///
    /// ```text
    /// y = p if n ≤ 1, else (2 − 1/n) p/n        n = ‖p‖
    /// ```
    ///
    /// It holds for every finite point, even where `n²` overflows. Any other counts as 0, and gets a gradient of 0. In the
    /// gradient of [`Norm::Max`], a tie goes to the first axis.
    ///
    /// # Examples
    /// ```
    /// # use gradiance::{fields::*, *};
    /// let points = Device::cpu().upload(&[0.5 * Vec3::X, Vec3::new(4.0, -2.0, 0.0)], [2])?;
    /// let y = Contract::new(ContractInputs { points: points.view() }).norm(Norm::Max).forward()?;
    /// assert_eq!(y.to_vec()?, [0.5 * Vec3::X, Vec3::new(1.75, -0.875, 0.0)]);
    /// # Ok::<(), Error>(())
    /// ```
    pub struct Contract as "contract" -> y: Vec3;
    inputs ContractInputs {
        /// Anywhere. Gets a gradient.
        points: Vec3,
    }
    options {
        /// What `n` is.
        norm: Norm = Norm::L2,
        /// Gives `y/4 + 1/2`, which lies in `[0, 1]³` as a hash grid needs.
        to_unit_cube: bool = false,
    }
    grads ContractGrads { points: Vec3 }
}

impl Contract<'_> {
    fn map(&self) -> Result<kernels::Contract> {
        let (scale, offset) = if self.to_unit_cube { (0.25, 0.5) } else { (1.0, 0.0) };
        Ok(kernels::Contract { scale, offset, is_max_norm: self.norm == Norm::Max })
    }
}
