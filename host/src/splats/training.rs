use super::gaussians::Gaussians;
use crate::Result;

/// Gaussians that are being fitted to photographs, with Adam's state.
#[derive(Debug)]
#[non_exhaustive]
pub struct Training {
    /// The parameters.
    pub gaussians: Gaussians,
    /// The running mean of each one's gradient.
    pub mean: Gaussians,
    /// The running mean of its square.
    pub square: Gaussians,
    /// The steps taken so far.
    pub steps: u64,
}

impl Training {
    /// Before the first step.
    pub fn new(gaussians: Gaussians) -> Result<Self> {
        Ok(Self { mean: gaussians.zeros_like()?, square: gaussians.zeros_like()?, gaussians, steps: 0 })
    }
}
