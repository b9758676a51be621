//! Gaussians as these kernels read and write them.

use glam::Vec3;

use crate::arithmetic::random::normal;
use crate::buffer::{Input, Output};
use crate::math::float;
use crate::splats::Rotation;

/// One Gaussian, without its colour.
#[derive(Clone, Copy)]
pub(super) struct Row {
    pub mean: Vec3,
    pub quat: [f32; 4],
    pub scales: Vec3,
    pub opacity: f32,
}

impl Row {
    /// The standard deviations along its own axes.
    #[inline(always)]
    pub fn deviations(&self) -> Vec3 {
        self.scales.map(float::exp)
    }

    #[inline(always)]
    pub fn rotation(&self) -> Rotation {
        Rotation::new(self.quat)
    }

    #[inline(always)]
    pub fn largest_scale(&self) -> f32 {
        self.scales.x.max(self.scales.y).max(self.scales.z)
    }
}

/// A standard normal vector for each index.
#[inline(always)]
pub(super) fn normal_vector(seed: u64, index: usize) -> Vec3 {
    let first = 3 * index as u64;
    Vec3::new(normal(seed, first), normal(seed, first + 1), normal(seed, first + 2))
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Rows {
    pub count: usize,
    pub means: Input<f32>,
    pub quats: Input<f32>,
    pub scales: Input<f32>,
    pub opacities: Input<f32>,
    /// `[count, width]`.
    pub coeffs: Input<f32>,
    pub width: usize,
}

impl Rows {
    /// # Safety
    /// `index` must be below the count.
    #[inline(always)]
    pub(super) unsafe fn read(&self, index: usize) -> Row {
        // SAFETY: the caller's contract.
        unsafe {
            Row {
                mean: self.means.read_array(3 * index).into(),
                quat: self.quats.read_wide(4 * index),
                scales: self.scales.read_array(3 * index).into(),
                opacity: self.opacities.read(index),
            }
        }
    }

    /// The row, and whether all its numbers and deviations are finite and its quaternion is not 0.
    ///
    /// # Safety
    /// `index` must be below the count.
    #[inline(always)]
    pub(super) unsafe fn inspect(&self, index: usize) -> (Row, bool) {
        // SAFETY: the caller's contract.
        let row = unsafe { self.read(index) };
        let mut is_finite = row.mean.is_finite() & row.scales.is_finite() & row.deviations().is_finite();
        let mut has_rotation = false;
        for part in row.quat {
            is_finite &= part.is_finite();
            has_rotation |= part != 0.0;
        }
        for place in index * self.width..(index + 1) * self.width {
            // SAFETY: the caller's contract.
            is_finite &= unsafe { self.coeffs.read(place) }.is_finite();
        }
        (row, is_finite & row.opacity.is_finite() & has_rotation)
    }
}

/// The Gaussians that a kernel makes, one for each item.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct NewRows {
    pub means: Output<f32>,
    pub quats: Output<f32>,
    pub scales: Output<f32>,
    pub opacities: Output<f32>,
    /// The old row whose colour each takes.
    pub parents: Output<i32>,
    /// The row whose moments each takes, or −1.
    pub sources: Output<i32>,
}

impl NewRows {
    pub(super) fn count(&self) -> usize {
        self.opacities.count()
    }

    /// # Safety
    /// `index` must be below the count, and the caller's to write.
    #[inline(always)]
    pub(super) unsafe fn write(&self, index: usize, row: Row, parent: usize, source: i32) {
        // SAFETY: the caller's contract.
        unsafe {
            self.means.write_array(3 * index, row.mean.to_array());
            self.quats.write_wide(4 * index, row.quat);
            self.scales.write_array(3 * index, row.scales.to_array());
            self.opacities.write(index, row.opacity);
            self.parents.write(index, parent as i32);
            self.sources.write(index, source);
        }
    }
}
