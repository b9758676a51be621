//! Surfaces from signed distances on a grid of tetrahedra.

mod crossing;
mod marching;
mod marks;
mod sign_change;

pub use crossing::Edges;
pub use marching::{Grid, MarkCrossings, VerticesBackward, WriteTriangles, WriteVertices};
pub use marks::{CountMarks, MARKS_PER_WORD, Ranks};
pub use sign_change::{SignChangeBackward, SignChangeMean, SignChangeTerms};

entries!("surfaces":
    mark_crossings = MarkCrossings,
    count_marks = CountMarks,
    surface_vertices = WriteVertices,
    surface_triangles = WriteTriangles,
    surface_vertices_backward = VerticesBackward,
    sign_change_terms = SignChangeTerms,
    sign_change_mean = SignChangeMean,
    sign_change_backward = SignChangeBackward,
);
