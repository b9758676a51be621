use gradiance_kernels::shading as kernels;

use crate::{Result, Vec3};

/// Which way the green channel of a normal map points.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum NormalMapConvention {
    /// Along `n × t`: `σ = −1`.
    OpenGl,
    /// Along `t × n`: `σ = +1`.
    DirectX,
}

choices!(NormalMapConvention { OpenGl = "opengl", DirectX = "directx" });

per_element! {
    /// Applies a normal map, flips back faces, and bends normals that turn from the eye towards the face's normal.
    ///
    /// ```text
    /// n = unit(normal)    t = unit(tangent)    v = unit(eye − position)    g = face_normal    m = mapped_normal
    /// s = unit(m₀ t + σ m₁ unit(t × n) + max(m₂, 0) n)
    /// if two_sided and v·g < 0:  s ← −s,  g ← −g
    /// k = clamp(v·s, 0, 0.1) / 0.1
    /// shading_normal = (1 − k) g + k s
    /// ```
    ///
    /// The tangent is not orthogonalised, and the result is not normalised. Every input gets a gradient. An uncovered
    /// pixel, all zeros, gives zero and hands its upstream gradient to `face_normal`.
    ///
    /// # Examples
    /// ```
    /// # use gradiance::*;
    /// use gradiance::shading::*;
    /// let cpu = Device::cpu();
    /// let [position, eye, up, tangent] =
    ///     [Vec3::ZERO, Vec3::NEG_Z, Vec3::Z, Vec3::X].map(|value| cpu.upload(&[value], [1]).unwrap());
    /// let op = PrepareShadingNormal::new(PrepareShadingNormalInputs {
    ///     position: position.view(),
    ///     eye: eye.view(),
    ///     normal: up.view(),
    ///     tangent: tangent.view(),
    ///     face_normal: up.view(),
    /// });
    /// assert_eq!(op.forward()?.item()?, Vec3::NEG_Z);
    /// # Ok::<(), Error>(())
    /// ```
    pub struct PrepareShadingNormal as "prepare_shading_normal" -> shading_normal: Vec3;
    inputs PrepareShadingNormalInputs {
        /// The shaded point.
        position: Vec3,
        /// The position of the eye.
        eye: Vec3,
        /// The interpolated vertex normal, of any length.
        normal: Vec3,
        /// The interpolated tangent, of any length.
        tangent: Vec3,
        /// The geometric normal, used as it is.
        face_normal: Vec3,
    }
    optional {
        /// A signed tangent-space normal-map sample; `(0, 0, 1)` without one.
        mapped_normal: Vec3,
    }
    options {
        /// Whether faces seen from behind are flipped.
        two_sided: bool = true,
        /// The convention of `mapped_normal`.
        convention: NormalMapConvention = NormalMapConvention::OpenGl,
    }
    grads PrepareShadingNormalGrads {
        position: Vec3, eye: Vec3, normal: Vec3, tangent: Vec3, face_normal: Vec3, mapped_normal: Vec3,
    }
}

impl PrepareShadingNormal<'_> {
    fn map(&self) -> Result<kernels::PrepareShadingNormal> {
        Ok(kernels::PrepareShadingNormal {
            bitangent_sign: if self.convention == NormalMapConvention::OpenGl { -1.0 } else { 1.0 },
            default_z: if self.mapped_normal.is_some() { 0.0 } else { 1.0 },
            two_sided: self.two_sided,
        })
    }
}
