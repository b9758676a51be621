//! The arguments that several operators share, and their checks.

use gradiance_kernels::kernel::Entry;
use gradiance_kernels::volume::{self as kernels, MAX_AXIS_NODES};

use crate::call::{Call, axes, require_shape};
use crate::error::{limit, require};
use crate::operator::{Kind, Value};
use crate::{Result, Shape, Vec3, View};

/// A closed, axis-aligned box. Operators need it finite, with `min < max` on every axis.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Aabb {
    /// The lowest corner.
    pub min: Vec3,
    /// The highest corner.
    pub max: Vec3,
}

arguments! {
    [] Aabb = Kind::Numbers(6),
        |bounds| Self::Numbers([bounds.min.to_array(), bounds.max.to_array()].concat().into_iter().map(f64::from).collect()),
        Value::Numbers(values) => <[f64; 6]>::try_from(&values[..]).ok().map(|corners| {
            let corners = corners.map(|value| value as f32);
            Aabb { min: Vec3::from_slice(&corners[..3]), max: Vec3::from_slice(&corners[3..]) }
        });
}

impl Aabb {
    /// The cube from `−half_width` to `half_width`.
    pub const fn cube(half_width: f32) -> Self {
        Self { min: Vec3::splat(-half_width), max: Vec3::splat(half_width) }
    }

    pub(super) fn checked(self, op: &'static str) -> Result<kernels::Bounds> {
        let valid = self.min.is_finite() && self.max.is_finite() && self.min.cmplt(self.max).all();
        require(op, "bounds", self, valid, "a finite box with min < max on every axis")?;
        Ok(kernels::Bounds { min: self.min.into(), max: self.max.into() })
    }

    /// The steps of `spacing` that cover the diagonal. It saturates.
    pub(super) fn diagonal_steps(self, spacing: f32) -> usize {
        let extent = |axis: usize| f64::from(self.max[axis]) - f64::from(self.min[axis]);
        (extent(0).hypot(extent(1)).hypot(extent(2)) / f64::from(spacing)).ceil() as usize
    }

    pub(crate) fn clip(self, op: &'static str, near: f32, far: f32) -> Result<kernels::Clip> {
        finite(op, "near", near)?;
        require(op, "far", far, far >= near, format_args!("at least `near` = {near}"))?;
        Ok(kernels::Clip { bounds: self.checked(op)?, near, far })
    }
}

pub(super) fn finite(op: &'static str, argument: &'static str, value: f32) -> Result<f32> {
    require(op, argument, value, value.is_finite(), "a finite number").map(|()| value)
}

pub(super) fn finite3(op: &'static str, argument: &'static str, value: Vec3) -> Result<[f32; 3]> {
    require(op, argument, value, value.is_finite(), "finite numbers").map(|()| value.into())
}

pub(crate) fn not_negative(op: &'static str, argument: &'static str, value: f32) -> Result<f32> {
    require(op, argument, value, value.is_finite() && value >= 0.0, "a finite number, not negative").map(|()| value)
}

pub(crate) fn spacing(op: &'static str, spacing: f32) -> Result<f32> {
    require(op, "spacing", spacing, spacing.is_finite() && spacing > 0.0, "a positive, finite distance")
        .map(|()| spacing)
}

pub(super) fn stop(op: &'static str, stop: f32) -> Result<f32> {
    require(op, "stop", stop, (0.0..=1.0).contains(&stop), "a transmittance in [0, 1]").map(|()| stop)
}

pub(super) fn opacity(op: &'static str, bias: f32, thickness: f32) -> Result<kernels::Opacity> {
    Ok(kernels::Opacity { bias: finite(op, "bias", bias)?, thickness: not_negative(op, "thickness", thickness)? })
}

fn ray_limit(op: &'static str, rays: usize) -> Result<usize> {
    limit(op, "the number of rays", rays as u128, i32::MAX as usize)
}

pub(crate) fn sample_limit(op: &'static str, samples: u128) -> Result<usize> {
    limit(op, "the least number of samples", samples, i32::MAX as usize)
}

pub(crate) fn ray_count(op: &'static str, origins: View<'_, Vec3>) -> Result<usize> {
    ray_limit(op, axes(op, "origins", origins.shape(), ["R"])?[0])
}

pub(crate) fn read_rays<'a>(
    op: &'static str,
    call: &mut Call<'a>,
    origins: View<'a, Vec3>,
    directions: View<'a, Vec3>,
) -> Result<kernels::Rays> {
    let count = ray_count(op, origins)?;
    let origins = call.read("origins", origins, &[count])?;
    Ok(kernels::Rays { origins, directions: call.read("directions", directions, &[count])?, count })
}

/// The nodes along the first three axes of a grid that has these axes, with `width` floats in an element.
pub(super) fn grid_size<const N: usize>(
    op: &'static str,
    argument: &'static str,
    shape: Shape,
    names: [&str; N],
    width: usize,
) -> Result<[u32; 3]> {
    let sizes = axes(op, argument, shape, names)?;
    require_shape(op, argument, shape, shape.count() > 0, "no size of 0")?;
    limit(op, "the number of floats in a grid", shape.count() as u128 * width as u128, u32::MAX as usize)?;
    let nodes = |axis: usize| limit(op, "the number of nodes along an axis", sizes[axis] as u128, MAX_AXIS_NODES);
    Ok([nodes(0)? as u32, nodes(1)? as u32, nodes(2)? as u32])
}

pub(super) const NODES: [&str; 3] = ["X", "Y", "Z"];
pub(super) const NODES_AND_CHANNELS: [&str; 4] = ["X", "Y", "Z", "C"];

/// A list of packed samples.
#[derive(Clone, Copy)]
pub(crate) struct Packing<'a> {
    ray_index: View<'a, i32>,
    pub samples: usize,
    pub rays: usize,
}

impl<'a> Packing<'a> {
    pub fn new(op: &'static str, ray_index: View<'a, i32>, rays: usize) -> Result<Self> {
        let samples = sample_limit(op, axes(op, "ray_index", ray_index.shape(), ["M"])?[0] as u128)?;
        require_shape(op, "ray_index", ray_index.shape(), samples == 0 || rays > 0, "[0], as there are no rays")?;
        Ok(Self { ray_index, samples, rays: ray_limit(op, rays)? })
    }

    /// Launches the search for each ray's samples, which writes scratch only.
    pub fn segments(self, call: &mut Call<'a>) -> Result<kernels::Segments> {
        // SAFETY: the search has only the buffers made for it.
        unsafe { self.search(call, |find| find) }
    }

    /// Like [`Packing::segments`], and quicker, if the samples are all those of `march`.
    ///
    /// # Safety
    /// `march` must come from `call`, and have as many rays as this.
    pub unsafe fn marched_segments(self, call: &mut Call<'a>, march: kernels::March) -> Result<kernels::Segments> {
        // SAFETY: the caller's contract.
        unsafe { self.search(call, |find| kernels::FindMarchedSegments { find, march }) }
    }

    /// # Safety
    /// Any buffers that `kernel` adds must come from `call`, and be for as many rays as this.
    unsafe fn search<K: Entry>(
        self,
        call: &mut Call<'a>,
        kernel: impl FnOnce(kernels::FindSegments) -> K,
    ) -> Result<kernels::Segments> {
        let Self { ray_index, samples, rays } = self;
        let ray_index = call.read("ray_index", ray_index, &[samples])?;
        let offsets = call.scratch(&[rays + 1])?;
        // SAFETY: both buffers were just made with these sizes, and the caller vouches for any others.
        unsafe { call.launch(&kernel(kernels::FindSegments { ray_index, samples: samples as u32, rays, offsets }))? };
        Ok(kernels::Segments { offsets: offsets.as_input(), rays })
    }
}
