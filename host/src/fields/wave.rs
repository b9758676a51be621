use gradiance_kernels::fields as kernels;

use crate::call::{Arg, map};
use crate::error::require;
use crate::{Result, View};

operator! {
    /// One turn of marching in waves, which finds how far light goes along each ray without sampling all that lies behind.
    ///
    /// A wave is [`MarchRays`](super::MarchRays) with `limits`, the densities, and
    /// [`Alpha2Weight`](crate::volume::Alpha2Weight), which gives `used`. Rays that still have light get a longer wave:
    ///
    /// ```text
    /// lit = min(used, found, limits)       limits' = growth · limits if lit = limits, else 0       counts' = max(counts, lit)
    /// ```
    ///
    /// A negative limit counts as 0, and the product stops at `i32::MAX`. After the last wave, `counts` are the limits for
    /// shading. The inputs broadcast, and there are no gradients.
    ///
    /// # Errors
    /// [`Error::Shape`](crate::Error::Shape) and [`Error::Device`](crate::Error::Device) for tensors that do not agree, and
    /// [`Error::Argument`](crate::Error::Argument) for a `growth` outside 2 to 1024.
    ///
    /// # Examples
    /// ```
    /// # use gradiance::{fields::*, *};
    /// let cpu = Device::cpu();
    /// let (used, limits, counts) = (cpu.upload(&[5, 16], [2])?, cpu.full(16, [1])?, cpu.zeros([1])?);
    /// let inputs = NextWaveInputs { used: used.view(), found: limits.view(), limits: limits.view(), counts: counts.view() };
    /// let next = NextWave::new(inputs).forward()?;
    /// assert_eq!((next.limits.to_vec()?, next.counts.to_vec()?), (vec![0, 64], vec![5, 16]));
    /// # Ok::<(), Error>(())
    /// ```
    pub struct NextWave as "next_wave";
    inputs NextWaveInputs {
        /// `[R]`: the samples of this wave that light reached.
        used: View<'a, i32>,
        /// `[R]`: the `counts` of this wave's march, which leave out its padding.
        found: View<'a, i32>,
        /// `[R]`: this wave's limits.
        limits: View<'a, i32>,
        /// `[R]`: what the last turn gave, or zeros.
        counts: View<'a, i32>,
    }
    options {
        /// How many times as long each wave is as the last.
        growth: usize = 4,
    }
    outputs NextWaveOutputs;
}

outputs!(NextWaveOutputs, NextWaveTargets for NextWave {
    /// `[R]`: for the next wave, and 0 where the light has ended.
    limits: i32,
    /// `[R]`: the samples that light has reached so far.
    counts: i32,
});

impl<'a> NextWave<'a> {
    fn operands(&self) -> [Arg<'a>; 4] {
        let NextWaveInputs { used, found, limits, counts } = self.inputs;
        [
            Arg::input("used", used),
            Arg::input("found", found),
            Arg::input("limits", limits),
            Arg::input("counts", counts),
        ]
    }

    /// Computes the outputs into new tensors.
    pub fn forward(&self) -> Result<NextWaveOutputs> {
        let (device, shape) = map::broadcast(Self::OP, &self.operands())?;
        let mut outputs = NextWaveOutputs { limits: device.unwritten(shape)?, counts: device.unwritten(shape)? };
        self.forward_into(outputs.targets()).map(|()| outputs)
    }

    /// Computes the outputs asked for into existing views.
    pub fn forward_into(&self, targets: NextWaveTargets<'_>) -> Result<()> {
        require(Self::OP, "growth", self.growth, (2..=1024).contains(&self.growth), "from 2 to 1024")?;
        let outputs = [Arg::output("targets.limits", targets.limits), Arg::output("targets.counts", targets.counts)];
        map::forward(Self::OP, kernels::NextWave { growth: self.growth as i32 }, &self.operands(), &outputs)
    }
}
