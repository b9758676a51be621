//! The checks on a mesh and its images that this family's operators share.

use gradiance_kernels::buffer::Input;
use gradiance_kernels::raster::{Frame, MAX_EXTENT, MAX_PIXELS, Mesh};

use crate::call::{Call, axes, require_shape};
use crate::error::{limit, require};
use crate::{Result, Triangle, Vec4, View};

/// The two largest rows are kept for marking pixels without a triangle.
pub(super) const MAX_TRIANGLES: usize = (1 << 31) - 2;

pub(super) fn frame(op: &'static str, shape @ [images, height, width]: [usize; 3]) -> Result<Frame> {
    limit(op, "the height or width", height.max(width) as u128, MAX_EXTENT)?;
    limit(op, "the number of pixels", images as u128 * height as u128 * width as u128, MAX_PIXELS)?;
    Ok(Frame::new(shape))
}

/// The number of sets of positions, if there is an axis for it, and the number of vertices.
pub(super) fn position_axes(op: &'static str, positions: View<'_, Vec4>) -> Result<(Option<usize>, usize)> {
    let shape = positions.shape();
    require_shape(op, "positions", shape, matches!(shape.len(), 1 | 2), "[B, V] or [V]")?;
    Ok(((shape.len() == 2).then(|| shape[0]), shape[shape.len() - 1]))
}

/// Refuses a plan that was built for `found` vertices, unless `positions` has that many.
pub(super) fn require_vertices(
    op: &'static str,
    plan: &'static str,
    found: usize,
    positions: View<'_, Vec4>,
) -> Result<()> {
    let vertices = position_axes(op, positions)?.1;
    let expected = format_args!("{vertices} (taken from `positions`)");
    require(op, plan, format_args!("for {found} vertices"), found == vertices, expected)
}

pub(super) fn triangle_count(op: &'static str, indices: View<'_, Triangle>, most: usize) -> Result<usize> {
    limit(op, "the number of triangles", axes(op, "indices", indices.shape(), ["T"])?[0] as u128, most)
}

/// A mesh without its positions.
pub(super) fn connectivity<'a>(
    op: &'static str,
    call: &mut Call<'a>,
    indices: View<'a, Triangle>,
    vertices: usize,
) -> Result<Mesh> {
    let triangles = triangle_count(op, indices, MAX_TRIANGLES)?;
    Ok(Mesh {
        triangles: triangles as u32,
        indices: call.read("indices", indices, &[triangles])?,
        vertices: vertices.min(1 << 31) as u32,
        positions: Input::ABSENT,
        image_stride: 0,
    })
}

/// A mesh that has positions for each of `images`.
pub(super) fn mesh<'a>(
    op: &'static str,
    call: &mut Call<'a>,
    positions: View<'a, Vec4>,
    indices: View<'a, Triangle>,
    images: usize,
) -> Result<Mesh> {
    let (sets, vertices) = position_axes(op, positions)?;
    let shared = sets.is_none_or(|sets| sets == 1);
    let expected = format_args!("[{images}, V], [1, V] or [V]");
    require_shape(op, "positions", positions.shape(), shared || sets == Some(images), expected)?;
    Ok(Mesh {
        positions: call.read("positions", positions, &positions.shape())?,
        image_stride: if shared { 0 } else { vertices },
        ..connectivity(op, call, indices, vertices)?
    })
}
