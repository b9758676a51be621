//! Cutting a mesh into patches that each lie flat, without overlap, when they are seen along an axis.

use std::collections::{HashMap, VecDeque};

use gradiance::{Triangle, Vec2, Vec3};

use super::pieces::{Solid, corners};

const AXES: [Vec3; 6] = [Vec3::X, Vec3::NEG_X, Vec3::Y, Vec3::NEG_Y, Vec3::Z, Vec3::NEG_Z];
/// Normals are blurred this often before they choose an axis, so that the charts' borders are not ragged.
const BLURS: usize = 3;
/// The least cosine between a triangle and its chart's axis.
const MIN_FACING: f32 = 0.3;

pub struct Chart {
    /// Rows of the mesh's triangles.
    pub triangles: Vec<usize>,
    /// The directions that run right and down, seen from outside.
    axes: [Vec3; 2],
}

impl Chart {
    fn facing(axis: Vec3) -> Self {
        let right = if axis.y == 0.0 { Vec3::Y.cross(axis) } else { Vec3::X };
        Self { triangles: Vec::new(), axes: [right, right.cross(axis)] }
    }

    pub fn project(&self, point: Vec3) -> Vec2 {
        self.axes.map(|axis| axis.dot(point)).into()
    }

    /// By a quarter, which swaps its width and its height.
    pub fn turn(&mut self) {
        self.axes = [self.axes[1], -self.axes[0]];
    }
}

/// The triangles of one chart, by the squares that they touch.
struct Footprint {
    side: f32,
    squares: HashMap<[i32; 2], Vec<[Vec2; 3]>>,
}

/// Whether a side of `first`, which runs anticlockwise with y down, has all of `second` on or beyond it.
fn is_beyond(first: &[Vec2; 3], second: &[Vec2; 3]) -> bool {
    (0..3).any(|corner| {
        let side = first[(corner + 1) % 3] - first[corner];
        second.iter().all(|&point| side.perp_dot(point - first[corner]) >= -1e-4 * side.length_squared())
    })
}

impl Footprint {
    /// Adds a triangle unless it overlaps another, and says whether it did.
    fn add(&mut self, triangle @ [a, b, c]: [Vec2; 3]) -> bool {
        let [first, last] = [a.min(b).min(c), a.max(b).max(c)]
            .map(|corner| (corner / self.side).floor().to_array().map(|at| at as i32));
        let squares = (first[0]..=last[0]).flat_map(|x| (first[1]..=last[1]).map(move |y| [x, y]));
        let mut near = squares.clone().filter_map(|square| self.squares.get(&square)).flatten();
        let is_free = near.all(|other| is_beyond(&triangle, other) || is_beyond(other, &triangle));
        squares.filter(|_| is_free).for_each(|square| self.squares.entry(square).or_default().push(triangle));
        is_free
    }
}

fn axis_of_each_triangle(solid: &Solid) -> Vec<Vec3> {
    let mut normals = solid.vertex_normals();
    let around = |normals: &[Vec3], triangle: &Triangle| {
        corners(triangle).map(|vertex| normals[vertex].normalize_or_zero()).iter().sum::<Vec3>()
    };
    for _ in 0..BLURS {
        normals = solid.sums_around(|triangle| around(&normals, triangle));
    }
    let nearest = |normal: Vec3| {
        AXES.into_iter().fold(AXES[0], |best, axis| if axis.dot(normal) > best.dot(normal) { axis } else { best })
    };
    let choose = |triangle: &Triangle| {
        let usual = nearest(around(&normals, triangle));
        let own = solid.area(triangle).normalize_or(usual);
        if own.dot(usual) >= MIN_FACING { usual } else { nearest(own) }
    };
    solid.triangles.iter().map(choose).collect()
}

/// For a mesh whose edges are about `cell` long. Each triangle is in one chart.
pub fn charts(solid: &Solid, cell: f32) -> Vec<Chart> {
    let axes = axis_of_each_triangle(solid);
    let sides = |row: usize| {
        let [a, b, c] = solid.triangles[row].0;
        [[a, b], [b, c], [c, a]]
    };
    let owners: HashMap<_, _> = (0..axes.len()).flat_map(|row| sides(row).map(|side| (side, row))).collect();
    let mut is_taken = vec![false; axes.len()];
    let mut charts = Vec::new();
    for seed in 0..axes.len() {
        let mut chart = Chart::facing(axes[seed]);
        let mut footprint = Footprint { side: 2.0 * cell, squares: HashMap::new() };
        let mut pending = VecDeque::from([seed]);
        while let Some(row) = pending.pop_front() {
            let flat = corners(&solid.triangles[row]).map(|vertex| chart.project(solid.positions[vertex]));
            if !is_taken[row] && axes[row] == axes[seed] && footprint.add(flat) {
                is_taken[row] = true;
                chart.triangles.push(row);
                pending.extend(sides(row).iter().filter_map(|&[from, to]| owners.get(&[to, from])));
            }
        }
        charts.extend((!chart.triangles.is_empty()).then_some(chart));
    }
    charts
}
