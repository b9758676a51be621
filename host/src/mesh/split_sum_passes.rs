//! The passes of [`SplitSum`]: a map, two cube-map lookups, and another map.

use gradiance_kernels::buffer::Write;
use gradiance_kernels::mesh::{BrdfTable, SplitSumCombine, SplitSumLookups};

use super::brdf_table::TABLE_SIZES;
use super::split_sum::{OP, SplitSum, SplitSumGrads, SplitSumInputs};
use crate::call::{Arg, Call, axes, map, require_shape};
use crate::cubemap::ROUGHNESS_RANGE;
use crate::error::require;
use crate::sampling::{CubeTexture, CubeTextureGrads, CubeTextureInputs, Filter, Levels};
use crate::{Float, Grad, Result, Shape, Tensor, Vec3, View, ViewMut};

const RAMP: [f32; 2] = [ROUGHNESS_RANGE.0 as f32, ROUGHNESS_RANGE.1 as f32];

/// What lies between the two maps at each pixel, or its gradient.
struct Lighting {
    mirror: Tensor<Vec3>,
    level: Tensor<f32>,
    cosine: Tensor<f32>,
    diffuse: Tensor<Vec3>,
    specular: Tensor<Vec3>,
}

/// A call whose inputs have been checked.
struct Checked<'a> {
    /// It keeps a dense copy of the table alive, if one was needed.
    call: Call<'a>,
    /// As given, with the shapes that their gradients have.
    given: SplitSumInputs<'a>,
    /// With three axes in each input that has a value for each pixel.
    inputs: SplitSumInputs<'a>,
    pub shape: Shape,
    combine: SplitSumCombine,
}

/// Material, position, normal and eye, which the first map reads, and then the albedo.
fn per_pixel<'a>(inputs: &SplitSumInputs<'a>) -> [Arg<'a>; 5] {
    let SplitSumInputs { material, position, normal, eye, albedo, .. } = *inputs;
    [("material", material), ("position", position), ("normal", normal), ("eye", eye), ("albedo", albedo)]
        .map(|(name, view)| Arg::input(name, view))
}

/// A gradient as an argument that is written as its caller asked, or with `write`.
fn target<'a, T: Float>(name: &'static str, grad: Option<&Grad<'a, T>>, write: Option<Write>) -> Arg<'a> {
    grad.map_or(Arg::ABSENT, |grad| Arg::raw(name, grad.target.raw, write.unwrap_or(grad.write())))
}

impl<'a> Checked<'a> {
    pub fn new(given: SplitSumInputs<'a>) -> Result<Self> {
        let mut inputs @ SplitSumInputs { specular, diffuse, brdf_table, .. } = given;
        let SplitSumInputs { material, position, normal, eye, albedo, .. } = &mut inputs;
        for (name, view) in
            [("material", material), ("position", position), ("normal", normal), ("eye", eye), ("albedo", albedo)]
        {
            if view.shape().count() == 1 {
                *view = view.reshape([1; 3])?;
            }
            axes(OP, name, view.shape(), ["B", "H", "W"])?;
        }
        let (device, shape) = map::broadcast(OP, &per_pixel(&inputs))?;
        let mut call = Call::new(OP, device);
        require(OP, "specular", format_args!("a list of {}", specular.len()), specular.len() >= 3, "3 levels or more")?;
        for (name, maps) in [("specular", specular), ("diffuse", &[diffuse])] {
            let [_, size, _] = axes(OP, name, maps[0].shape(), ["6", "N", "N"])?;
            let long_enough = size.checked_ilog2().is_some_and(|last| maps.len() <= last as usize + 1);
            require_shape(
                OP,
                name,
                maps[0].shape(),
                long_enough,
                format_args!("a side of 2^{} or more", maps.len() - 1),
            )?;
            for (level, map) in maps.iter().enumerate() {
                call.check(name, &map.raw, &[6, size >> level, size >> level])?;
            }
        }
        // The lookups come late in each pass, so their limits are checked here.
        for texture in [specular[0], diffuse] {
            let direction = inputs.normal.broadcast(shape)?;
            CubeTexture::new(CubeTextureInputs { texture, direction }).check()?;
        }
        let [size, _] = axes(OP, "brdf_table", brdf_table.shape(), ["N", "N"])?;
        require_shape(
            OP,
            "brdf_table",
            brdf_table.shape(),
            TABLE_SIZES.contains(&size),
            format_args!("a side in {TABLE_SIZES:?}"),
        )?;
        // SAFETY: the table has that size, and the call that vouches for its memory is kept beside it.
        let table = unsafe { BrdfTable::new(call.read("brdf_table", brdf_table, &[size, size])?, size as u32) };
        Ok(Self { call, given, inputs, shape, combine: SplitSumCombine { table, min_roughness: RAMP[0] } })
    }

    fn unwritten_lighting(&self) -> Result<Lighting> {
        let (device, shape) = map::broadcast(OP, &per_pixel(&self.inputs)[..4])?;
        Ok(Lighting {
            mirror: device.unwritten(shape)?,
            level: device.unwritten(shape)?,
            cosine: device.unwritten(shape)?,
            diffuse: device.unwritten(self.inputs.normal.shape())?,
            specular: device.unwritten(shape)?,
        })
    }

    fn lookups(&self) -> SplitSumLookups {
        SplitSumLookups::new(RAMP, self.inputs.specular.len())
    }

    fn diffuse(&self) -> CubeTexture<'a, Vec3> {
        CubeTexture::new(CubeTextureInputs { texture: self.inputs.diffuse, direction: self.inputs.normal })
    }

    fn specular<'s>(&'s self, mirror: &'s Tensor<Vec3>, level: &'s Tensor<f32>) -> CubeTexture<'s, Vec3> {
        CubeTexture::new(CubeTextureInputs { texture: self.inputs.specular[0], direction: mirror.view() })
            .filter(Filter::LinearMipmapLinear)
            .levels(Levels::Supplied(&self.inputs.specular[1..]))
            .bias(level.view())
    }

    fn lighting(&self) -> Result<Lighting> {
        let mut lighting = self.unwritten_lighting()?;
        let Lighting { mirror, level, cosine, diffuse, specular } = &mut lighting;
        let outputs = [
            Arg::output("mirror", Some(mirror.view_mut())),
            Arg::output("level", Some(level.view_mut())),
            Arg::output("cosine", Some(cosine.view_mut())),
        ];
        map::forward(OP, self.lookups(), &per_pixel(&self.inputs)[..4], &outputs)?;
        self.diffuse().forward_into(diffuse.view_mut())?;
        self.specular(mirror, level).forward_into(specular.view_mut())?;
        Ok(lighting)
    }

    fn to_combine<'s>(&'s self, lighting: &'s Lighting) -> [Arg<'s>; 5] {
        [
            Arg::input("albedo", self.inputs.albedo),
            Arg::input("material", self.inputs.material),
            Arg::input("cosine", lighting.cosine.view()),
            Arg::input("diffuse", lighting.diffuse.view()),
            Arg::input("specular", lighting.specular.view()),
        ]
    }

    /// Checks all targets, so that the first step does not write before one of a later step is refused.
    fn check_grads(&self, grads: &SplitSumGrads<'_>, d_levels: &[Option<Grad<'_, Vec3>>]) -> Result<()> {
        let SplitSumInputs { albedo, material, position, normal, eye, specular, diffuse, .. } = self.given;
        let named = [
            ("grads.albedo", albedo, &grads.albedo),
            ("grads.material", material, &grads.material),
            ("grads.position", position, &grads.position),
            ("grads.normal", normal, &grads.normal),
            ("grads.eye", eye, &grads.eye),
            ("grads.diffuse", diffuse, &grads.diffuse),
        ];
        let levels = specular.iter().zip(d_levels).map(|(&input, grad)| ("grads.specular", input, grad));
        named.into_iter().chain(levels).try_for_each(|(name, input, grad)| {
            grad.as_ref().map_or(Ok(()), |grad| self.call.check_grad(name, &grad.target.raw, &input.shape()))
        })
    }

    pub fn forward(&self, color: ViewMut<'_, Vec3>) -> Result<()> {
        map::forward(OP, self.combine, &self.to_combine(&self.lighting()?), &[Arg::output("color", Some(color))])
    }

    pub fn backward(&self, upstream: View<'_, Vec3>, mut grads: SplitSumGrads<'_>) -> Result<()> {
        let levels = 0..self.inputs.specular.len();
        let mut d_levels = std::mem::take(&mut grads.specular).into_list(OP, "grads.specular", levels)?;
        self.check_grads(&grads, &d_levels)?;
        for grad in [&mut grads.albedo, &mut grads.material, &mut grads.position, &mut grads.normal, &mut grads.eye] {
            if let Some(single) = grad.take_if(|grad| grad.target.shape().count() == 1) {
                *grad = Some(single.rearranged(|target| target.reshape([1; 3]))?);
            }
        }
        self.call.device().rehearse("split_sum_backward", || self.chain_back(upstream, &mut grads, &mut d_levels));
        self.chain_back(upstream, &mut grads, &mut d_levels)
    }

    fn chain_back(
        &self,
        upstream: View<'_, Vec3>,
        grads: &mut SplitSumGrads<'_>,
        d_levels: &mut [Option<Grad<'_, Vec3>>],
    ) -> Result<()> {
        let lighting = self.lighting()?;
        let mut d = self.unwritten_lighting()?;
        let first = [
            target("grads.albedo", grads.albedo.as_ref(), None),
            target("grads.material", grads.material.as_ref(), None),
            Arg::grad("grads.cosine", Some(Grad::set(&mut d.cosine))),
            Arg::grad("grads.diffuse", Some(Grad::set(&mut d.diffuse))),
            Arg::grad("grads.specular", Some(Grad::set(&mut d.specular))),
        ];
        map::backward(OP, self.combine, &self.to_combine(&lighting), &[Arg::input("upstream", upstream)], &first)?;

        // The material and the normal are each used twice, and their second term is added to the first.
        let last = [
            target("grads.material", grads.material.as_ref(), Some(Write::Add)),
            target("grads.position", grads.position.as_ref(), None),
            target("grads.normal", grads.normal.as_ref(), Some(Write::Add)),
            target("grads.eye", grads.eye.as_ref(), None),
        ];
        let moves_lookups =
            [&grads.material, &grads.position, &grads.normal, &grads.eye].iter().any(|grad| grad.is_some());
        if grads.diffuse.is_some() || grads.normal.is_some() {
            let wanted = CubeTextureGrads::default()
                .texture(grads.diffuse.as_mut().map(Grad::reborrow))
                .direction(grads.normal.as_mut().map(Grad::reborrow));
            self.diffuse().backward(d.diffuse.view(), wanted)?;
        }
        if moves_lookups || d_levels.iter().any(Option::is_some) {
            let wanted = CubeTextureGrads::default()
                .direction(moves_lookups.then(|| Grad::set(&mut d.mirror)))
                .bias(moves_lookups.then(|| Grad::set(&mut d.level)));
            let wanted = d_levels.iter_mut().map(|grad| grad.as_mut().map(Grad::reborrow)).enumerate().fold(
                wanted,
                |wanted, (level, grad)| match level {
                    0 => wanted.texture(grad),
                    _ => wanted.level(level, grad),
                },
            );
            self.specular(&lighting.mirror, &lighting.level).backward(d.specular.view(), wanted)?;
        }
        if !moves_lookups {
            return Ok(());
        }
        let upstream = [
            Arg::input("mirror", d.mirror.view()),
            Arg::input("level", d.level.view()),
            Arg::input("cosine", d.cosine.view()),
        ];
        map::backward(OP, self.lookups(), &per_pixel(&self.inputs)[..4], &upstream, &last)
    }
}

impl SplitSum<'_> {
    /// Computes `color` into a new tensor.
    pub fn forward(&self) -> Result<Tensor<Vec3>> {
        let checked = Checked::new(self.inputs)?;
        self.inputs.material.device().produce(checked.shape, |color| checked.forward(color))
    }

    /// Computes `color` into an existing view.
    pub fn forward_into(&self, color: ViewMut<'_, Vec3>) -> Result<()> {
        Checked::new(self.inputs)?.forward(color)
    }

    /// Turns `upstream`, the gradient of `color`, into those asked for. It repeats the lookups.
    pub fn backward(&self, upstream: View<'_, Vec3>, grads: SplitSumGrads<'_>) -> Result<()> {
        Checked::new(self.inputs)?.backward(upstream, grads)
    }
}
