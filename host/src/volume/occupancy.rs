use gradiance_kernels::math::Divisor;
use gradiance_kernels::volume as kernels;

use super::arguments::{self, NODES, finite3, grid_size, not_negative};
use crate::call::Call;
use crate::{Result, Tensor, Vec3, View, ViewMut};

operator! {
    /// Whether each point's nearest node of a mask is set. There are no gradients.
    ///
    /// The node is `point scale + offset`, rounded with halves away from zero. A node out of range gives 0, and so does
    /// a point that is not finite.
    ///
    /// # Errors
    /// Those of [the family](super#errors).
    ///
    /// # Examples
    /// ```
    /// # use gradiance::{volume::*, *};
    /// let cpu = Device::cpu();
    /// let (mask, points) = (cpu.upload(&[0u8, 1], [2, 1, 1])?, cpu.upload(&[0.4, 0.5, 1.5].map(|x| x * Vec3::X), [3])?);
    /// let inputs = MaskcacheLookupInputs { occupancy: mask.view(), points: points.view(), scale: Vec3::ONE, offset: Vec3::ZERO };
    /// assert_eq!(MaskcacheLookup::new(inputs).forward()?.to_vec()?, [0, 1, 0]);
    /// # Ok::<(), Error>(())
    /// ```
    pub struct MaskcacheLookup as "maskcache_lookup";
    inputs MaskcacheLookupInputs {
        /// `[X, Y, Z]`.
        occupancy: View<'a, u8>,
        /// In any shape, which the output has too.
        points: View<'a, Vec3>,
        /// Nodes in a unit of length: finite. For a mask that spans a box, `(size − 1) / (max − min)`.
        scale: Vec3,
        /// The origin, in nodes: finite. For a mask that spans a box, `−min scale`.
        offset: Vec3,
    }
    output occupied: u8;
}

impl MaskcacheLookup<'_> {
    /// Looks the points up into a new tensor.
    pub fn forward(&self) -> Result<Tensor<u8>> {
        grid_size(Self::OP, "occupancy", self.inputs.occupancy.shape(), NODES, 1)?;
        self.inputs.occupancy.device().produce(self.inputs.points.shape(), |occupied| self.forward_into(occupied))
    }

    /// Looks the points up into an existing view.
    pub fn forward_into(&self, occupied: ViewMut<'_, u8>) -> Result<()> {
        let MaskcacheLookupInputs { occupancy, points, scale, offset } = self.inputs;
        let shape = points.shape();
        let mut call = Call::new(Self::OP, occupancy.device());
        let kernel = kernels::Lookup {
            occupancy: kernels::Occupancy {
                size: grid_size(Self::OP, "occupancy", occupancy.shape(), NODES, 1)?,
                scale: finite3(Self::OP, "scale", scale)?,
                offset: finite3(Self::OP, "offset", offset)?,
                mask: call.read("occupancy", occupancy, &occupancy.shape())?,
            },
            points: kernels::Listed(call.read("points", points, &shape)?),
            count: shape.count(),
            occupied: call.write("occupied", occupied, &shape)?,
        };
        // SAFETY: the mask has the size given, and the other buffers `count` elements.
        unsafe { call.launch(&kernel)? };
        call.finish()
    }
}

operator! {
    /// The `[X, Y, Z]` mask of the nodes that are worth sampling. There are no gradients.
    ///
    /// A node is set if any of the 3 × 3 × 3 around it has a [`Raw2Alpha`](super::Raw2Alpha) above `cull`, or is NaN.
    /// Those include the corners of every sample that it is nearest to, so with the same positive `cull`, `bias` and
    /// `thickness`, [`RenderRays`](super::RenderRays) gives the same picture with the mask as without, only sooner.
    ///
    /// # Errors
    /// Those of [the family](super#errors).
    ///
    /// # Examples
    /// ```
    /// # use gradiance::{volume::*, *};
    /// let density = Device::cpu().upload(&[5.0, -20.0, -20.0, -20.0], [4, 1, 1])?;
    /// let mask = UpdateOccupancy::new(UpdateOccupancyInputs { density: density.view(), cull: 1e-4 }).forward()?;
    /// assert_eq!(mask.to_vec()?, [1, 1, 0, 0]);
    /// # Ok::<(), Error>(())
    /// ```
    pub struct UpdateOccupancy as "update_occupancy";
    inputs UpdateOccupancyInputs {
        /// `[X, Y, Z]`: raw densities.
        density: View<'a, f32>,
        /// The alpha that counts as empty: finite, and not negative.
        cull: f32,
    }
    optional {
        /// `[X, Y, Z]`: an earlier mask. Nodes that are clear in it stay clear.
        within: View<'a, u8>,
    }
    options {
        /// See [`Raw2Alpha::bias`](super::Raw2Alpha::bias).
        bias: f32 = 0.0,
        /// See [`Raw2Alpha::thickness`](super::Raw2Alpha::thickness).
        thickness: f32 = 1.0,
    }
    output occupancy: u8;
}

impl UpdateOccupancy<'_> {
    /// Computes the mask into a new tensor.
    pub fn forward(&self) -> Result<Tensor<u8>> {
        grid_size(Self::OP, "density", self.inputs.density.shape(), NODES, 1)?;
        self.inputs.density.device().produce(self.inputs.density.shape(), |occupancy| self.forward_into(occupancy))
    }

    /// Computes the mask into an existing view.
    pub fn forward_into(&self, occupancy: ViewMut<'_, u8>) -> Result<()> {
        let UpdateOccupancyInputs { density, cull } = self.inputs;
        let shape = density.shape();
        let mut call = Call::new(Self::OP, density.device());
        let kernel = kernels::UpdateOccupancy {
            size: grid_size(Self::OP, "density", shape, NODES, 1)?.map(|nodes| Divisor::new(nodes as usize)),
            opacity: arguments::opacity(Self::OP, self.bias, self.thickness)?,
            cull: not_negative(Self::OP, "cull", cull)?,
            density: call.read("density", density, &shape)?,
            within: call.read("within", self.within, &shape)?,
            occupancy: call.write("occupancy", occupancy, &shape)?,
        };
        // SAFETY: every buffer has the shape that `size` was made from.
        unsafe { call.launch(&kernel)? };
        call.finish()
    }
}
