//! The passes of [`SplitSum`](super::SplitSum): a map, two cube-map lookups, and another map.

use gradiance_kernels::buffer::Write;
use gradiance_kernels::mesh::{BrdfTable, SplitSumCombine, SplitSumLookups};

use super::brdf_table::TABLE_SIZES;
use super::split_sum::{OP, SplitSumGrads, SplitSumInputs};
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
pub(super) struct Checked<'a> {
    /// It keeps a dense copy of the table alive, if one was needed.
    call: Call<'a>,
    inputs: SplitSumInputs<'a>,
    pub shape: Shape,
    combine: SplitSumCombine,
    /// The specular maps, as the lookups take them.
    levels: Vec<View<'a, f32>>,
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
    pub fn new(inputs: SplitSumInputs<'a>) -> Result<Self> {
        let SplitSumInputs { material, specular, diffuse, brdf_table, .. } = inputs;
        axes(OP, "material", material.shape(), ["B", "H", "W"])?;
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
        let levels = specular.iter().map(|level| level.scalars()).collect::<Result<_>>()?;
        Ok(Self { call, inputs, shape, combine: SplitSumCombine { table, min_roughness: RAMP[0] }, levels })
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
        SplitSumLookups::new(RAMP, self.levels.len())
    }

    fn diffuse(&self) -> Result<CubeTexture<'a>> {
        Ok(CubeTexture::new(CubeTextureInputs {
            texture: self.inputs.diffuse.scalars()?,
            direction: self.inputs.normal,
        }))
    }

    fn specular<'s>(&'s self, mirror: &'s Tensor<Vec3>, level: &'s Tensor<f32>) -> CubeTexture<'s> {
        CubeTexture::new(CubeTextureInputs { texture: self.levels[0], direction: mirror.view() })
            .filter(Filter::LinearMipmapLinear)
            .levels(Levels::Supplied(&self.levels[1..]))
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
        self.diffuse()?.forward_into(diffuse.view_mut().scalars()?)?;
        self.specular(mirror, level).forward_into(specular.view_mut().scalars()?)?;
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

    /// Checks the targets that later steps write, so that the first does not write before one is refused.
    fn check_grads(&self, grads: &SplitSumGrads<'_>) -> Result<()> {
        let (SplitSumInputs { position, normal, eye, specular, diffuse, .. }, d_levels) =
            (self.inputs, grads.specular.as_deref().unwrap_or_default());
        let expected = format_args!("no more than the {} levels", specular.len());
        require(
            OP,
            "grads.specular",
            format_args!("a list of {}", d_levels.len()),
            d_levels.len() <= specular.len(),
            expected,
        )?;
        let named = [
            ("grads.position", position, &grads.position),
            ("grads.normal", normal, &grads.normal),
            ("grads.eye", eye, &grads.eye),
            ("grads.diffuse", diffuse, &grads.diffuse),
        ];
        let given = named.into_iter().filter_map(|(name, input, grad)| Some((name, input, grad.as_ref()?)));
        (given.chain(specular.iter().zip(d_levels).map(|(&input, grad)| ("grads.specular", input, grad))))
            .try_for_each(|(name, input, grad)| self.call.check_grad(name, &grad.target.raw, &input.shape()))
    }

    pub fn forward(&self, color: ViewMut<'_, Vec3>) -> Result<()> {
        map::forward(OP, self.combine, &self.to_combine(&self.lighting()?), &[Arg::output("color", Some(color))])
    }

    pub fn backward(&self, upstream: View<'_, Vec3>, grads: SplitSumGrads<'_>) -> Result<()> {
        self.check_grads(&grads)?;
        let (lighting, mut d) = (self.lighting()?, self.unwritten_lighting()?);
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
            let texture = grads.diffuse.map(Grad::scalars).transpose()?;
            self.diffuse()?.backward(
                d.diffuse.view().scalars()?,
                CubeTextureGrads { texture, direction: grads.normal, ..<_>::default() },
            )?;
        }
        let mut d_levels = grads.specular.into_iter().flatten().map(Grad::scalars);
        let wanted = CubeTextureGrads {
            texture: d_levels.next().transpose()?,
            levels: Some(d_levels.collect::<Result<_>>()?),
            direction: moves_lookups.then(|| Grad::set(&mut d.mirror)),
            bias: moves_lookups.then(|| Grad::set(&mut d.level)),
            direction_da: None,
        };
        if wanted.texture.is_some() || moves_lookups {
            self.specular(&lighting.mirror, &lighting.level).backward(d.specular.view().scalars()?, wanted)?;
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
