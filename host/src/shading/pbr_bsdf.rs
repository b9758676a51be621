use gradiance_kernels::shading as kernels;

use super::pbr_specular::specular_lobe;
use crate::{Result, Vec3};

/// The diffuse term of [`PbrBsdf`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Diffuse {
    /// [`Lambert`](super::Lambert).
    Lambert,
    /// [`Frostbite`](super::Frostbite). It lacks `n·l / π`, as in nvdiffrec, so it is much brighter.
    Frostbite,
}

choices!(Diffuse { Lambert = "lambert", Frostbite = "frostbite" });

per_element! {
    /// A metal-roughness material under a white point light, without distance fall-off.
    ///
    /// ```text
    /// v = unit(eye − position)    l = unit(light − position)    (o, r, m) = material
    /// color = (1 − m) albedo diffuse + specular(f0 = (1 − o)(0.04 (1 − m) + m albedo), alpha = r²)
    /// ```
    ///
    /// `specular` is [`PbrSpecular`](super::PbrSpecular). Every input gets a gradient.
    ///
    /// # Examples
    /// ```
    /// # use gradiance::*;
    /// use gradiance::shading::*;
    /// let cpu = Device::cpu();
    /// let [albedo, material, position, normal, lamp] =
    ///     [Vec3::ONE, Vec3::X, Vec3::ZERO, Vec3::Z, Vec3::Z].map(|value| cpu.upload(&[value], [1]).unwrap());
    /// let op = PbrBsdf::new(PbrBsdfInputs {
    ///     albedo: albedo.view(),
    ///     material: material.view(),
    ///     position: position.view(),
    ///     normal: normal.view(),
    ///     eye: lamp.view(),
    ///     light: lamp.view(),
    /// });
    /// let (upstream, mut d_albedo) = (cpu.full(Vec3::ONE, [1])?, cpu.zeros([1])?);
    /// op.backward(upstream.view(), PbrBsdfGrads::default().albedo(Grad::set(&mut d_albedo)))?;
    /// assert_eq!(d_albedo.item()?, Vec3::splat(std::f32::consts::FRAC_1_PI));
    /// # Ok::<(), Error>(())
    /// ```
    pub struct PbrBsdf as "pbr_bsdf" -> color: Vec3;
    inputs PbrBsdfInputs {
        /// The base colour.
        albedo: Vec3,
        /// Specular attenuation `o`, roughness `r` and metalness `m`, none of which is clamped.
        material: Vec3,
        /// The shaded point.
        position: Vec3,
        /// The surface normal `n`.
        normal: Vec3,
        /// The position of the eye.
        eye: Vec3,
        /// The position of the light.
        light: Vec3,
    }
    options {
        /// The least roughness `ρ`, in `[0, 1]`, which keeps highlights wider than a pixel.
        roughness_floor: f32 = 0.08,
        /// The diffuse term.
        diffuse: Diffuse = Diffuse::Lambert,
    }
    grads PbrBsdfGrads { albedo: Vec3, material: Vec3, position: Vec3, normal: Vec3, eye: Vec3, light: Vec3 }
}

impl PbrBsdf<'_> {
    fn map(&self) -> Result<kernels::PbrBsdf> {
        let specular = specular_lobe(Self::OP, self.roughness_floor)?;
        Ok(kernels::PbrBsdf { specular, frostbite: self.diffuse == Diffuse::Frostbite })
    }
}
