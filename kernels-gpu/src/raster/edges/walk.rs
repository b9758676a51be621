//! Following a surface, triangle by triangle, along the line from one pixel's centre to its neighbour's.
//!
//! Corners are snapped as for coverage, so the walk agrees with what was drawn. Every decision rounds alike on both devices.

use glam::{Vec2, Vec3};

use crate::buffer::Input;
use crate::math::float::{mul_add, mul_rounded};
use crate::raster::rasterize::{SUBPIXELS, snap};
use crate::raster::scene::{Frame, Mesh, Place};

/// How far past a centre a surface may end, in pixels, so that rounding loses no edge that runs through centres.
const SLACK: f32 = 1.0 / 64.0;
/// A surface counts as ending after this many triangles.
const MAX_STEPS: u32 = 256;
const NO_SIDE: u32 = u32::MAX;

/// The line from a pixel's centre to that of a neighbour.
#[derive(Clone, Copy)]
pub struct Line {
    pub start: Place,
    pub in_column: bool,
    /// What that pixel shows.
    pub triangle: u32,
    /// 1 towards higher columns or rows, else -1.
    pub direction: f32,
}

/// A vertex as a [`Line`] sees it.
#[derive(Clone, Copy)]
pub struct Corner {
    pub vertex: u32,
    /// Homogeneous pixels `(along, across, w)`, with the line from (0, 0) to (1, 0).
    pub point: Vec3,
    /// Clip-space `z`, times `scale`.
    z: f32,
    /// The positive factor between clip space and `point`.
    pub scale: f32,
}

impl Line {
    /// `(x, y)` as `(along, across)`.
    #[inline(always)]
    pub fn turn(&self, vector: Vec2) -> Vec2 {
        let (along, across) = if self.in_column { (vector.y, vector.x) } else { (vector.x, vector.y) };
        Vec2::new(self.direction * along, across)
    }

    /// Inverse of [`Line::turn`].
    #[inline(always)]
    pub fn turn_back(&self, vector: Vec2) -> Vec2 {
        let along = self.direction * vector.x;
        if self.in_column { Vec2::new(vector.y, along) } else { Vec2::new(along, vector.y) }
    }

    #[inline(always)]
    fn corner(&self, frame: &Frame, vertex: u32, position @ [x, y, z, w]: [f32; 4]) -> Corner {
        let (subpixel, snapped) = snap(position, frame);
        let scale = 1.0 / if snapped { w } else { x.abs().max(y.abs()).max(w.abs()) };
        let (offset, w) = if snapped {
            let pixels = |at: i32, centre: u32| (at - centre as i32 * SUBPIXELS) as f32 * (1.0 / SUBPIXELS as f32);
            (Vec2::new(pixels(subpixel[0], self.start.column), pixels(subpixel[1], self.start.row)), 1.0)
        } else {
            let (centre, w) = (frame.centre(self.start), mul_rounded(w, scale));
            let pixels =
                |clip: f32, extent: u32, centre: f32| mul_add(-centre, w, clip * scale * (extent as f32 * 0.5));
            (Vec2::new(pixels(x, frame.width, centre[0]), pixels(y, frame.height, centre[1])), w)
        };
        Corner { vertex, point: self.turn(offset).extend(w), z: mul_rounded(z, scale), scale }
    }
}

impl Corner {
    /// A number at a time, which keeps both in the GPU's registers.
    #[inline(always)]
    fn select(first: bool, a: Self, b: Self) -> Self {
        let pick = |a: f32, b: f32| if first { a } else { b };
        Self {
            vertex: if first { a.vertex } else { b.vertex },
            point: Vec3::new(pick(a.point.x, b.point.x), pick(a.point.y, b.point.y), pick(a.point.z, b.point.z)),
            z: pick(a.z, b.z),
            scale: pick(a.scale, b.scale),
        }
    }

    #[inline(always)]
    fn is_finite(&self) -> bool {
        self.point.x.is_finite() & self.point.y.is_finite() & self.point.z.is_finite() & self.z.is_finite()
    }

    /// A corner on the line counts as below it, as the fill rule has it.
    #[inline(always)]
    fn is_above(&self) -> bool {
        self.point.y > 0.0
    }
}

/// An edge of the mesh that crosses the line.
#[derive(Clone, Copy)]
pub struct Edge {
    pub below: Corner,
    pub above: Corner,
}

impl Edge {
    #[inline(always)]
    pub fn select(first: bool, a: Self, b: Self) -> Self {
        Self { below: Corner::select(first, a.below, b.below), above: Corner::select(first, a.above, b.above) }
    }

    /// The edge with `corner` in place of the end on its side of the line, and the vertex of that end.
    #[inline(always)]
    fn with(self, corner: Corner) -> (Self, u32) {
        if corner.is_above() {
            (Self { above: corner, ..self }, self.above.vertex)
        } else {
            (Self { below: corner, ..self }, self.below.vertex)
        }
    }

    /// A homogeneous coordinate of the point on the line, from those of the ends.
    #[inline(always)]
    fn mixed(&self, below: f32, above: f32) -> f32 {
        mul_add(self.above.point.y, below, -mul_rounded(self.below.point.y, above))
    }

    /// Homogeneous `(along, w)` of the point on the line.
    #[inline(always)]
    pub fn crossing(&self) -> Vec2 {
        let (below, above) = (self.below.point, self.above.point);
        Vec2::new(self.mixed(below.x, above.x), self.mixed(below.z, above.z))
    }

    /// The depth of the point on the line.
    #[inline(always)]
    pub fn depth(&self) -> f32 {
        self.mixed(self.below.z, self.above.z) / self.crossing().y
    }
}

/// What becomes of a surface along a line.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    /// It is what the neighbour shows.
    Arrives,
    /// It goes on, unseen, past the end of the walk.
    Hides,
    /// It stops or folds back on the way.
    Ends,
    /// The pixel shows no triangle that the line passes through.
    Absent,
}

#[derive(Clone, Copy)]
pub struct Walk {
    pub fate: Fate,
    /// If it ends, the farthest edge that it reached, and how far along the line that is.
    pub rim: Edge,
    pub distance: f32,
    /// The triangle that got farthest.
    pub triangle: u32,
}

impl Walk {
    const NOWHERE: Corner = Corner { vertex: 0, point: Vec3::ZERO, z: 0.0, scale: 0.0 };
    const ABSENT: Self = Self {
        fate: Fate::Absent,
        rim: Edge { below: Self::NOWHERE, above: Self::NOWHERE },
        distance: -1.0,
        triangle: u32::MAX,
    };

    /// Walks for `length` pixels, or until it meets the triangle `goal`.
    ///
    /// # Safety
    /// The line's image must be in range, and there must be a twin for each side, which is a side or -1.
    #[inline(always)]
    pub unsafe fn new(mesh: &Mesh, frame: &Frame, twins: Input<i32>, line: Line, length: f32, goal: u32) -> Self {
        // SAFETY: the caller's contract.
        let (mut edge, mut side) = unsafe { first_exit(mesh, frame, line) };
        if side == NO_SIDE {
            return Self::ABSENT;
        }
        // SAFETY: the mesh is live.
        let goal = unsafe { mesh.listed(goal) };
        let is_of_goal = |vertex: u32| (vertex == goal[0]) | (vertex == goal[1]) | (vertex == goal[2]);
        let mut walk = Self::ABSENT;
        // A fold does not stop it: a rough or snapped surface may fold twice, and go on.
        for _ in 0..MAX_STEPS {
            let crossing = edge.crossing();
            if crossing.x < -SLACK * crossing.y.abs() {
                break;
            }
            let distance = crossing.x / crossing.y;
            if !((crossing.y > 0.0) & (distance <= length + SLACK)) {
                return Self { fate: Fate::Hides, triangle: side / 3, ..walk };
            }
            if distance > walk.distance {
                walk = Self { fate: Fate::Ends, rim: edge, distance, triangle: side / 3 };
            }
            // SAFETY: the side belongs to a triangle in range.
            let twin = unsafe { twins.read(side as usize) } as u32;
            // SAFETY: the mesh is live.
            let [a, b, c] = unsafe { mesh.listed(twin / 3) };
            if !mesh.is_valid([a, b, c]) | (twin / 3 == line.triangle) {
                break;
            }
            if is_of_goal(a) & is_of_goal(b) & is_of_goal(c) {
                return Self { fate: Fate::Arrives, ..walk };
            }
            let a_or_b = if twin % 3 == 1 { b } else { a };
            let apex = if twin % 3 == 2 { c } else { a_or_b };
            // SAFETY: the image is in range, and the triangle's vertices have been checked.
            let corner = line.corner(frame, apex, unsafe { mesh.position(line.start.image, apex) });
            if !corner.is_finite() {
                break;
            }
            let (next, dropped) = edge.with(corner);
            (edge, side) = (next, twin / 3 * 3 + u32::from(dropped == b) + 2 * u32::from(dropped == c));
        }
        walk
    }
}

/// The edge through which the line leaves a triangle, and its number as a side, or [`NO_SIDE`].
///
/// # Safety
/// The line's image must be in range.
#[inline(always)]
unsafe fn first_exit(mesh: &Mesh, frame: &Frame, line: Line) -> (Edge, u32) {
    // SAFETY: the mesh is live.
    let vertices = unsafe { mesh.listed(line.triangle) };
    if !mesh.is_valid(vertices) {
        return (Walk::ABSENT.rim, NO_SIDE);
    }
    // SAFETY: the caller's contract, and the vertices have been checked.
    let positions = unsafe { mesh.corners(line.start.image, vertices) };
    let a = line.corner(frame, vertices[0], positions[0]);
    let b = line.corner(frame, vertices[1], positions[1]);
    let c = line.corner(frame, vertices[2], positions[2]);
    let (other, third) = if a.is_above() != b.is_above() { (b, c) } else { (c, b) };
    let is_crossed = (a.is_above() != other.is_above()) & a.is_finite() & b.is_finite() & c.is_finite();
    let one = if a.is_above() { Edge { below: other, above: a } } else { Edge { below: a, above: other } };
    let (two, dropped) = one.with(third);
    let (at_one, at_two) = (one.crossing(), two.crossing());
    let one_is_farther = mul_rounded(at_one.x, at_two.y) > mul_rounded(at_two.x, at_one.y);
    let (edge, apex) = if one_is_farther { (one, third.vertex) } else { (two, dropped) };
    let side = line.triangle * 3 + u32::from(apex == b.vertex) + 2 * u32::from(apex == c.vertex);
    (edge, if is_crossed { side } else { NO_SIDE })
}
