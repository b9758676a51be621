//! What a mesh fit needs around the rasteriser.

mod background;
mod brdf_table;
mod faces;
mod laplacian;
mod split_sum;
mod vertex_directions;

pub use background::BlendBackground;
pub use brdf_table::{BrdfTable, FillBrdfTable};
pub use faces::{Area, Corners, FaceNormals, FaceNormalsBackward, FaceVector, Tangent};
pub use laplacian::{LaplacianTerms, LaplacianTermsBackward, Neighbors, Relax, chebyshev_weights};
pub use split_sum::{SplitSumCombine, SplitSumLookups};
pub use vertex_directions::{Directions, DirectionsBackward, SumAtVertices, SumAtVerticesBackward};

use crate::map::map_entries;

map_entries!("mesh":
    blend_background, blend_background_backward = BlendBackground;
    split_sum_lookups, split_sum_lookups_backward = SplitSumLookups;
    split_sum_combine, split_sum_combine_backward = SplitSumCombine;
);

entries!("mesh":
    face_normals = FaceNormals,
    face_normals_backward = FaceNormalsBackward,
    sum_areas = SumAtVertices<Area>,
    sum_areas_backward = SumAtVerticesBackward<Area>,
    sum_tangents = SumAtVertices<Tangent>,
    sum_tangents_backward = SumAtVerticesBackward<Tangent>,
    vertex_directions = Directions,
    vertex_directions_backward = DirectionsBackward,
    laplacian_terms = LaplacianTerms,
    laplacian_terms_backward = LaplacianTermsBackward,
    laplacian_relax = Relax,
    fill_brdf_table = FillBrdfTable,
);
