//! Which pixels a triangle covers, and at what depth, with the same bits on both devices.
//!
//! Edges are integer functions of the pixel that depend on their two ends alone, so neighbours agree exactly. Nothing
//! is clipped: an edge with an end behind the eye or far off screen comes from the homogeneous coordinates (Olano and
//! Greer, Graphics Hardware 1997), and the near and far planes are tested at each pixel of a triangle that they cut.

use core::ops::Range;

use crate::math::float::{self, ROUNDER, mul_add, mul_add_f64, mul_rounded};
use crate::math::widening_mul_add;
use crate::raster::scene::{Corners, Frame};

/// Corners are snapped to 1/256 pixel.
const SUBPIXEL_BITS: u32 = 8;
pub const SUBPIXELS: i32 = 1 << SUBPIXEL_BITS;
/// Corners are snapped within this many subpixels of the middle of the image.
const GUARD_BAND: f32 = (1 << 23) as f32;
/// The larger slope of an edge with an end that is not snapped.
const FINE_SLOPE: f64 = (1 << 30) as f64;
/// Such an edge does not change sign in any image if it has this value in the middle.
const OUT_OF_SIGHT: f64 = (1u64 << 60) as f64;

/// Subpixels from the centre of the first pixel.
type Point = [i32; 2];

/// `x_slope x + y_slope y + offset`, at a [`Point`].
#[derive(Clone, Copy)]
struct Edge {
    x_slope: i32,
    y_slope: i32,
    offset: i64,
}

impl Edge {
    const EVERYWHERE: Self = Self { x_slope: 0, y_slope: 0, offset: 1 };

    #[inline(always)]
    fn through(point: Point, x_slope: i32, y_slope: i32) -> Self {
        Self { x_slope, y_slope, offset: -Self { x_slope, y_slope, offset: 0 }.at(point) }
    }

    #[inline(always)]
    fn between(from: Point, to: Point) -> Self {
        Self::through(from, from[1] - to[1], to[0] - from[0])
    }

    #[inline(always)]
    fn at(self, [x, y]: Point) -> i64 {
        widening_mul_add(self.x_slope, x, widening_mul_add(self.y_slope, y, self.offset))
    }

    #[inline(always)]
    fn negated_if(self, negate: bool) -> Self {
        if negate { Self { x_slope: -self.x_slope, y_slope: -self.y_slope, offset: -self.offset } } else { self }
    }

    /// Turns an edge that is positive inside into one of (column, row) that is at least 0 at the pixels covered.
    #[inline(always)]
    fn with_fill_rule(self) -> Self {
        let owns_ties = (self.x_slope > 0) | ((self.x_slope == 0) & (self.y_slope > 0));
        Self { offset: (self.offset - i64::from(!owns_ties)) >> SUBPIXEL_BITS, ..self }
    }
}

/// The pixels that a triangle may cover: never none.
#[derive(Clone)]
pub struct Bounds {
    pub columns: Range<i32>,
    pub rows: Range<i32>,
}

impl Bounds {
    #[inline(always)]
    pub fn height(&self) -> u32 {
        (self.rows.end - self.rows.start) as u32
    }

    #[inline(always)]
    pub fn area(&self) -> u32 {
        self.height() * (self.columns.end - self.columns.start) as u32
    }
}

/// A triangle that has passed the cheap tests.
pub struct Projected {
    corners: Corners,
    points: [Point; 3],
    snapped: [bool; 3],
    pub bounds: Bounds,
}

/// The middle of the image.
#[inline(always)]
fn middle(frame: &Frame) -> Point {
    [(frame.width as i32 - 1) * (SUBPIXELS / 2), (frame.height as i32 - 1) * (SUBPIXELS / 2)]
}

/// The nearest subpixel, and whether the corner is ahead of the eye and near enough to have one.
#[inline(always)]
pub fn snap([x, y, z, w]: [f32; 4], frame: &Frame) -> (Point, bool) {
    let inverse = 1.0 / w;
    let subpixels = |value, extent: u32| mul_rounded(value, inverse) * (extent as i32 * (SUBPIXELS / 2)) as f32;
    let x = subpixels(x, frame.width);
    let y = subpixels(y, frame.height);
    let snapped = (inverse > 0.0) & (x.abs() < GUARD_BAND) & (y.abs() < GUARD_BAND) & (z * inverse).is_finite();
    // SAFETY: the value is within the guard band.
    let round = |value| unsafe { float::round_ties_even(if snapped { value } else { 0.0 }).to_int_unchecked::<i32>() };
    ([round(x) + middle(frame)[0], round(y) + middle(frame)[1]], snapped)
}

/// `z / w` of a snapped corner, from the reciprocal that snapping took and one correction.
#[inline(always)]
fn depth_of([_, _, z, w]: [f32; 4]) -> f32 {
    let inverse = 1.0 / w;
    let first = mul_rounded(z, inverse);
    mul_add(mul_add(-w, first, z), inverse, first)
}

/// Whether all corners lie beyond the same one of the two clipping planes of an axis.
#[inline(always)]
fn is_outside([a, b, c]: &Corners, axis: usize) -> bool {
    let beyond = |sign: f32| (sign * a[axis] > a[3]) & (sign * b[axis] > b[3]) & (sign * c[axis] > c[3]);
    beyond(1.0) | beyond(-1.0)
}

impl Projected {
    #[inline(always)]
    pub fn new(corners: Corners, frame: &Frame) -> Option<Self> {
        let [a, b, c] = [snap(corners[0], frame), snap(corners[1], frame), snap(corners[2], frame)];
        let (points, snapped) = ([a.0, b.0, c.0], [a.1, b.1, c.1]);
        let mut bounds = Bounds { columns: 0..frame.width as i32, rows: 0..frame.height as i32 };
        let visible = if a.1 & b.1 & c.1 {
            let centres = |axis: usize, end: i32| {
                let [a, b, c] = [points[0][axis], points[1][axis], points[2][axis]];
                let first = (a.min(b).min(c) + SUBPIXELS - 1) >> SUBPIXEL_BITS;
                first.max(0)..((a.max(b).max(c) >> SUBPIXEL_BITS) + 1).min(end)
            };
            bounds = Bounds { columns: centres(0, bounds.columns.end), rows: centres(1, bounds.rows.end) };
            (bounds.columns.start < bounds.columns.end) & (bounds.rows.start < bounds.rows.end)
        } else {
            let (mut finite, mut in_front) = (true, false);
            for k in 0..3 {
                let [x, y, z, w] = corners[k];
                finite &= x.is_finite() & y.is_finite() & z.is_finite() & w.is_finite();
                in_front |= w > 0.0;
            }
            finite & in_front & !is_outside(&corners, 0) & !is_outside(&corners, 1)
        };
        (visible && !is_outside(&corners, 2)).then_some(Self { corners, points, snapped, bounds })
    }

    #[inline(always)]
    pub fn is_snapped(&self) -> bool {
        self.snapped[0] & self.snapped[1] & self.snapped[2]
    }

    /// Whether a corner lies beyond the near plane, for a `sign` of -1, or the far one.
    #[inline(always)]
    fn passes(&self, sign: f32) -> bool {
        let [a, b, c] = &self.corners;
        (sign * a[2] > a[3]) | (sign * b[2] > b[3]) | (sign * c[2] > c[3])
    }

    #[inline(always)]
    pub fn is_cut(&self) -> bool {
        self.passes(-1.0) | self.passes(1.0)
    }

    /// The depths to draw. A plane that no corner passes sets no limit, or rounding would make holes next to it.
    #[inline(always)]
    fn depth_range(&self) -> [f32; 2] {
        let limit = |sign: f32| sign * if self.passes(sign) { 1.0 } else { f32::MAX };
        [limit(-1.0), limit(1.0)]
    }

    /// `None` if the triangle is seen edge-on.
    #[inline(always)]
    pub fn outline(&self, frame: &Frame) -> Option<Outline> {
        if self.is_snapped() { self.snapped_outline() } else { self.homogeneous_outline(frame) }
    }

    /// The outline of a triangle that [`Projected::is_snapped`].
    #[inline(always)]
    pub fn snapped_outline(&self) -> Option<Outline> {
        // Sorted, so that a triangle listed twice has one depth, whatever the order of its corners.
        let corner = |k: usize| (self.points[k], depth_of(self.corners[k]));
        let sorted = |a: (Point, f32), b: (Point, f32)| {
            if (a.0[1] < b.0[1]) | ((a.0[1] == b.0[1]) & (a.0[0] < b.0[0])) { (a, b) } else { (b, a) }
        };
        let (low, high) = sorted(corner(0), corner(1));
        let (rest, (c, depth_c)) = sorted(high, corner(2));
        let ((a, depth_a), (b, depth_b)) = sorted(low, rest);

        let edges = [Edge::between(b, c), Edge::between(c, a), Edge::between(a, b)];
        let area = edges[0].at(a);
        if area == 0 {
            return None;
        }
        let per_pixel = SUBPIXELS as f32 / area as f32;
        let slope = |of_b: i32, of_c: i32| {
            // The two products of a sliver nearly cancel, so the rounding error of one is added back.
            let product = mul_rounded(depth_c - depth_a, of_c as f32);
            let lost = mul_add(depth_c - depth_a, of_c as f32, -product);
            (mul_add(depth_b - depth_a, of_b as f32, product) + lost) * per_pixel
        };
        let inward = |k: usize| edges[k].negated_if(area < 0).with_fill_rule();
        Some(Outline {
            edges: [inward(0), inward(1), inward(2)],
            origin: [a[0] as f32 / SUBPIXELS as f32, a[1] as f32 / SUBPIXELS as f32],
            depth: depth_a,
            depth_slope: [slope(edges[1].x_slope, edges[2].x_slope), slope(edges[1].y_slope, edges[2].y_slope)],
            depth_range: self.depth_range(),
            shows_back: (Edge::between(self.points[1], self.points[2]).at(self.points[0]) > 0).into(),
        })
    }

    /// The cross product of the `(x, y, w)` of the ends of edge `k`. The products are exact, so fusing changes nothing.
    #[inline(always)]
    fn line(&self, k: usize) -> [f64; 3] {
        let from = self.corners[(k + 1) % 3];
        let to = self.corners[(k + 2) % 3];
        let minor = |u: usize, v: usize| f64::from(from[u]) * f64::from(to[v]) - f64::from(from[v]) * f64::from(to[u]);
        [minor(1, 3), minor(3, 0), minor(0, 1)]
    }

    /// Edge `k`, which passes exactly through each of its ends that is snapped.
    #[inline(always)]
    fn edge(&self, k: usize, line: [f64; 3], frame: &Frame) -> Edge {
        let (from, to) = ((k + 1) % 3, (k + 2) % 3);
        if self.snapped[from] & self.snapped[to] {
            return Edge::between(self.points[from], self.points[to]);
        }
        let width = f64::from(frame.width);
        let height = f64::from(frame.height);
        let (x_slope, y_slope) = (line[0] * height, line[1] * width);
        let scale = FINE_SLOPE / x_slope.abs().max(y_slope.abs());
        let at_middle = line[2] * width * height * f64::from(SUBPIXELS / 2) * scale;
        let (anchor, value) = match (self.snapped[from], self.snapped[to]) {
            (true, _) => (self.points[from], 0),
            (_, true) => (self.points[to], 0),
            _ => (middle(frame), at_middle.clamp(-OUT_OF_SIGHT, OUT_OF_SIGHT) as i64),
        };
        let edge = Edge::through(anchor, (x_slope * scale) as i32, (y_slope * scale) as i32);
        Edge { offset: edge.offset + value, ..edge }
    }

    #[inline(always)]
    fn homogeneous_outline(&self, frame: &Frame) -> Option<Outline> {
        let lines = [self.line(0), self.line(1), self.line(2)];
        let term = |k: usize, axis: usize, part: usize| (f64::from(self.corners[k][axis]), lines[k][part]);
        let weighted = |axis: usize, part: usize| {
            let [a, b, c] = [term(0, axis, part), term(1, axis, part), term(2, axis, part)];
            mul_add_f64(a.0, a.1, mul_add_f64(b.0, b.1, c.0 * c.1))
        };
        let determinant = weighted(3, 2);
        let size = |k: usize| (term(k, 3, 2).0 * lines[k][2]).abs();
        // Rounding must not open a triangle whose plane holds the eye: it could cover half of the screen.
        if determinant.abs() <= 4.0 * f64::EPSILON * size(0).max(size(1)).max(size(2)) {
            return None;
        }
        let inward = |k: usize| self.edge(k, lines[k], frame).negated_if(determinant < 0.0);
        let edges = [inward(0), inward(1), inward(2)];
        let settled = |k: usize| {
            let (from, to) = ((k + 1) % 3, (k + 2) % 3);
            // Snapping may close or reverse a tiny edge, from which the other two still fan out across the screen.
            let fans_out = self.snapped[from] & self.snapped[to] & (self.corners[k][3] < 0.0);
            let closed = (edges[from].at(self.points[from]) <= 0) | (edges[to].at(self.points[to]) <= 0);
            if fans_out & closed { Edge::EVERYWHERE } else { edges[k] }.with_fill_rule()
        };
        let slope = |part: usize| (weighted(2, part) / determinant * f64::from(frame.pixel_size[part])) as f32;
        Some(Outline {
            edges: [settled(0), settled(1), settled(2)],
            origin: [middle(frame)[0] as f32 / SUBPIXELS as f32, middle(frame)[1] as f32 / SUBPIXELS as f32],
            depth: (weighted(2, 2) / determinant) as f32,
            depth_slope: [slope(0), slope(1)],
            depth_range: self.depth_range(),
            shows_back: (determinant > 0.0).into(),
        })
    }
}

/// A triangle ready to be filled.
pub struct Outline {
    edges: [Edge; 3],
    /// The (column, row) at which the depth is `depth`.
    origin: [f32; 2],
    depth: f32,
    depth_slope: [f32; 2],
    depth_range: [f32; 2],
    /// 1 if its corners run clockwise, with row 0 at the top. A `bool` would hold the tag of an `Option`, and so be
    /// computed even when nothing is culled.
    pub shows_back: u32,
}

impl Outline {
    /// Those of `columns`, which is not empty, that are inside all edges in this row.
    #[inline(always)]
    pub fn span(&self, row: i32, columns: Range<i32>) -> Range<i32> {
        let first = columns.start as f32;
        let last = (columns.end - 1) as f32;
        let mut span = columns;
        for k in 0..3 {
            let edge = self.edges[k];
            // The estimate is within a pixel of the crossing, so one exact test settles it. NaN goes to `first`.
            let at_first_column = widening_mul_add(edge.y_slope, row, edge.offset);
            let estimate = at_first_column as f32 * -float::recip(edge.x_slope as f32);
            let raised = if estimate > first { estimate } else { first };
            let clamped = if raised < last { raised } else { last };
            let column = ((clamped + ROUNDER).to_bits() - ROUNDER.to_bits()) as i32;
            let inside = widening_mul_add(edge.x_slope, column, at_first_column) >= 0;
            let opens = edge.x_slope >= 0;
            let boundary = column + i32::from(inside != opens);
            span.start = span.start.max(if opens { boundary } else { 0 });
            span.end = span.end.min(if opens { i32::MAX } else { boundary });
        }
        span
    }

    /// Whether a pixel is inside all edges.
    #[inline(always)]
    pub fn covers(&self, column: i32, row: i32) -> bool {
        self.edges[0].at([column, row]) | self.edges[1].at([column, row]) | self.edges[2].at([column, row]) >= 0
    }

    /// A number that grows as the depth at a pixel falls, and is 0 beyond the near and far planes.
    #[inline(always)]
    pub fn nearness(&self, column: i32, row: i32) -> u32 {
        let in_row = mul_add(row as f32 - self.origin[1], self.depth_slope[1], self.depth);
        // Adding 0 turns -0 into +0, so that the two tie.
        let depth = mul_add(column as f32 - self.origin[0], self.depth_slope[0], in_row) + 0.0;
        let ordered = if depth < 0.0 { depth.to_bits() } else { depth.to_bits() ^ 0x7fff_ffff };
        if (depth >= self.depth_range[0]) & (depth <= self.depth_range[1]) { ordered } else { 0 }
    }
}
