//! Attributes and textures, read at pixels.
//!
//! Every kernel here reads rows of a table: the channels of a vertex or of a texel. It is compiled for chunks of
//! `W` = 1, 3 or 4 channels, or 2 to interpolate, and loops over the chunks of a longer row. The commonest cases, where that costs measurably,
//! have kernels of their own: the same code, with some of its parameters made constant.

mod cube;
mod fill;
mod fold;
mod hand_out;
mod interpolate;
mod interpolate_backward;
mod level;
mod lookup;
mod mips;
mod pixels;
mod planar;
mod rows;
mod scatter;
mod staging;
mod taps;
mod texture;
mod textured;

pub use cube::Cube;
pub use fill::{Coverage, Pull, PullBackward, Push, PushBackward, Rung};
pub use fold::{Ancestor, FOLD_DEPTH, FoldLevels};
pub use hand_out::HandOut;
pub use interpolate::{Derivatives, Interpolate, Surface};
pub use interpolate_backward::InterpolateBackward;
pub use lookup::{ANY, BILINEAR, Filter, Level, Lookup, TRILINEAR};
pub use mips::{Extents, HALVING_DEPTH, Halve, HalveTiles};
pub use pixels::{MAX_PIXELS, PerPixel, Pixels};
pub use planar::Planar;
pub use rows::Channels;
pub use staging::MAX_LEVELS;
pub use taps::{Boundary, Projection};
pub use texture::{LookupAdjoint, Texture, TextureBackward};
pub use textured::{Textured, TexturedBackward, UvMesh};

entries!("sampling":
    hand_out = HandOut,
    interpolate_1 = PerPixel<Interpolate<1>>,
    interpolate_2 = PerPixel<Interpolate<2>>,
    interpolate_3 = PerPixel<Interpolate<3>>,
    interpolate_4 = PerPixel<Interpolate<4>>,
    interpolate_backward_1 = PerPixel<InterpolateBackward<1, false>>,
    interpolate_backward_2 = PerPixel<InterpolateBackward<2, false>>,
    interpolate_backward_3 = PerPixel<InterpolateBackward<3, false>>,
    interpolate_backward_plain_3 = PerPixel<InterpolateBackward<3, true>>,
    interpolate_backward_4 = PerPixel<InterpolateBackward<4, false>>,
    texture_1 = PerPixel<Texture<Planar, 1, ANY>>,
    texture_3 = PerPixel<Texture<Planar, 3, ANY>>,
    texture_bilinear_3 = PerPixel<Texture<Planar, 3, BILINEAR>>,
    texture_trilinear_3 = PerPixel<Texture<Planar, 3, TRILINEAR>>,
    texture_4 = PerPixel<Texture<Planar, 4, ANY>>,
    texture_bilinear_4 = PerPixel<Texture<Planar, 4, BILINEAR>>,
    texture_trilinear_4 = PerPixel<Texture<Planar, 4, TRILINEAR>>,
    texture_backward_1 = PerPixel<TextureBackward<Planar, 1, ANY>>,
    texture_backward_3 = PerPixel<TextureBackward<Planar, 3, ANY>>,
    texture_backward_trilinear_3 = PerPixel<TextureBackward<Planar, 3, TRILINEAR>>,
    texture_backward_4 = PerPixel<TextureBackward<Planar, 4, ANY>>,
    cube_texture_1 = PerPixel<Texture<Cube, 1, ANY>>,
    cube_texture_3 = PerPixel<Texture<Cube, 3, ANY>>,
    cube_texture_bilinear_3 = PerPixel<Texture<Cube, 3, BILINEAR>>,
    cube_texture_trilinear_3 = PerPixel<Texture<Cube, 3, TRILINEAR>>,
    cube_texture_4 = PerPixel<Texture<Cube, 4, ANY>>,
    cube_texture_bilinear_4 = PerPixel<Texture<Cube, 4, BILINEAR>>,
    cube_texture_trilinear_4 = PerPixel<Texture<Cube, 4, TRILINEAR>>,
    cube_texture_backward_1 = PerPixel<TextureBackward<Cube, 1, ANY>>,
    cube_texture_backward_3 = PerPixel<TextureBackward<Cube, 3, ANY>>,
    cube_texture_backward_trilinear_3 = PerPixel<TextureBackward<Cube, 3, TRILINEAR>>,
    cube_texture_backward_4 = PerPixel<TextureBackward<Cube, 4, ANY>>,
    textured_1 = PerPixel<Textured<1, ANY>>,
    textured_3 = PerPixel<Textured<3, ANY>>,
    textured_trilinear_3 = PerPixel<Textured<3, TRILINEAR>>,
    textured_4 = PerPixel<Textured<4, ANY>>,
    textured_trilinear_4 = PerPixel<Textured<4, TRILINEAR>>,
    textured_backward_1 = PerPixel<TexturedBackward<1, ANY>>,
    textured_backward_3 = PerPixel<TexturedBackward<3, ANY>>,
    textured_backward_trilinear_3 = PerPixel<TexturedBackward<3, TRILINEAR>>,
    textured_backward_4 = PerPixel<TexturedBackward<4, ANY>>,
    textured_backward_trilinear_4 = PerPixel<TexturedBackward<4, TRILINEAR>>,
    halve_1 = PerPixel<Halve<1>>,
    halve_3 = PerPixel<Halve<3>>,
    halve_4 = PerPixel<Halve<4>>,
    fold_levels_1 = PerPixel<FoldLevels<1, false>>,
    fold_levels_3 = PerPixel<FoldLevels<3, false>>,
    fold_levels_whole_3 = PerPixel<FoldLevels<3, true>>,
    fold_levels_4 = PerPixel<FoldLevels<4, false>>,
    halve_tiles_1 = HalveTiles<1>,
    halve_tiles_3 = HalveTiles<3>,
    halve_tiles_4 = HalveTiles<4>,
    pull = Pull,
    push = Push,
    push_backward = PushBackward,
    pull_backward = PullBackward,
);
