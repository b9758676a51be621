//! Gaussian splatting.
//!
//! 1. `projection` turns each Gaussian into an ellipse, and `harmonics` gives it a colour.
//! 2. `bins` sorts the ellipses by depth, and lists them for each square of 32 pixels.
//! 3. `walk` takes a region of 8 by 8 pixels through the entries that reach it, for `blend` or `unblend`.
//! 4. Unblending sums a row of moments for each ellipse, which `pack` or `render` turns into gradients.

mod basis;
mod bins;
mod blend;
mod harmonics;
mod lens;
mod pack;
mod pixel;
mod project;
mod projection;
mod render;
mod splat;
mod target;
mod unblend;
mod walk;

pub use basis::{CONSTANT, MAX_DEGREE};
pub use bins::{DRAWN, ENTRIES, Grid, HEADER, Intake, ListEntries, MarkEntries, NEEDED, ordered_bits};
pub use blend::{Blend, Canvas, Depth};
pub use harmonics::{CoefficientGradients, Coefficients, DirectionGradients, Directions, Harmonics};
pub use lens::Model;
pub use pack::{GradientRows, PackColors, PackSplats, UnpackColors, UnpackSplats};
pub use project::{EllipseGradients, Project, ProjectBackward, camera_groups};
pub use projection::{Rotation, Scene};
pub use render::{ProjectSplats, SplatGradients};
pub use splat::{BIN, MOMENTS, RECORD};
pub use target::{Adam, Target};
pub use unblend::Unblend;
pub use walk::Lists;

entries!("splats":
    project = Project,
    project_backward = ProjectBackward<EllipseGradients>,
    harmonics = Harmonics,
    direction_gradients = DirectionGradients,
    coefficient_gradients = CoefficientGradients,
    project_splats = ProjectSplats,
    project_splats_backward = ProjectBackward<SplatGradients>,
    pack_splats = PackSplats,
    pack_colors = PackColors,
    unpack_splats = UnpackSplats,
    unpack_colors = UnpackColors,
    list_entries = ListEntries,
    mark_entries = MarkEntries,
    blend_3 = Blend<3>,
    blend_4 = Blend<4>,
    blend_16 = Blend<16>,
    unblend_3 = Unblend<3>,
    unblend_4 = Unblend<4>,
    unblend_16 = Unblend<16>,
);
