//! Turning the slivers of marching tetrahedra into fewer, even triangles, with the same topology.

use gradiance::{Triangle, Vec3};

use super::pieces::{Solid, corners};

/// Edges shorter than each of these collapse in turn, in cells.
const ROUNDS: [f32; 5] = [0.2, 0.4, 0.55, 0.7, 0.7];
/// An edge this short, in cells, collapses even if a triangle beside it turns: those are too thin to have a direction.
const NEGLIGIBLE: f32 = 0.1;
/// The least cosine between a triangle that a collapse leaves and the surface around it.
const MIN_ALIGNMENT: f32 = 0.5;
const RELAXATIONS: usize = 3;

struct Collapser<'a> {
    solid: &'a mut Solid,
    /// The triangles at each vertex. One that has collapsed is in no list.
    stars: Vec<Vec<usize>>,
}

impl Collapser<'_> {
    fn ring(&self, vertex: usize) -> Vec<usize> {
        let mut ring = Vec::from_iter(self.stars[vertex].iter().flat_map(|&row| corners(&self.solid.triangles[row])));
        ring.retain(|&other| other != vertex);
        ring.sort_unstable();
        ring.dedup();
        ring
    }

    /// The ends must share only the two vertices beside their edge, and those keep three triangles.
    fn keeps_topology(&self, [a, b]: [usize; 2]) -> bool {
        let around = self.ring(a);
        let shared = Vec::from_iter(self.ring(b).into_iter().filter(|vertex| around.contains(vertex)));
        around.contains(&b) && shared.len() == 2 && shared.iter().all(|&vertex| self.stars[vertex].len() > 3)
    }

    fn keeps_facing(&self, ends: [usize; 2], middle: Vec3) -> bool {
        let Solid { positions, triangles } = &*self.solid;
        let star = ends.iter().flat_map(|&end| &self.stars[end]).map(|&row| &triangles[row]);
        let normal = star.clone().map(|triangle| self.solid.area(triangle)).sum::<Vec3>().normalize_or_zero();
        star.map(corners).filter(|corners| !ends.iter().all(|end| corners.contains(end))).all(|corners| {
            let [a, b, c] = corners.map(|vertex| if ends.contains(&vertex) { middle } else { positions[vertex] });
            (b - a).cross(c - a).normalize_or_zero().dot(normal) > MIN_ALIGNMENT
        })
    }

    fn collapse(&mut self, [kept, gone]: [usize; 2], middle: Vec3) {
        self.solid.positions[kept] = middle;
        for row in std::mem::take(&mut self.stars[gone]) {
            let triangle = &mut self.solid.triangles[row];
            if corners(triangle).contains(&kept) {
                corners(triangle).into_iter().for_each(|vertex| self.stars[vertex].retain(|&other| other != row));
                *triangle = Triangle([kept as i32; 3]);
            } else {
                triangle.0 = triangle.0.map(|vertex| if vertex == gone as i32 { kept as i32 } else { vertex });
                self.stars[kept].push(row);
            }
        }
    }
}

/// Shortest first.
fn collapse_edges(solid: &mut Solid, shorter_than: f32, negligible: f32) {
    let length = |solid: &Solid, [a, b]: [usize; 2]| solid.positions[a].distance(solid.positions[b]);
    let mut stars = vec![Vec::new(); solid.positions.len()];
    let mut edges = Vec::new();
    for (row, [a, b, c]) in solid.triangles.iter().map(corners).enumerate() {
        [a, b, c].into_iter().for_each(|vertex| stars[vertex].push(row));
        let rising = [[a, b], [b, c], [c, a]].into_iter().filter(|[from, to]| from < to);
        edges.extend(rising.map(|ends| (length(solid, ends), ends)).filter(|&(length, _)| length < shorter_than));
    }
    edges.sort_by(|first, second| first.0.total_cmp(&second.0));
    let mut collapser = Collapser { solid, stars };
    for (_, ends) in edges {
        let length = length(collapser.solid, ends);
        let middle = collapser.solid.positions[ends[0]].midpoint(collapser.solid.positions[ends[1]]);
        if length < shorter_than
            && collapser.keeps_topology(ends)
            && (length < negligible || collapser.keeps_facing(ends, middle))
        {
            collapser.collapse(ends, middle);
        }
    }
    solid.triangles.retain(|triangle| triangle.0[0] != triangle.0[1]);
}

/// Slides each vertex along the surface, halfway to the middle of its neighbours.
fn relax(solid: &mut Solid) {
    let normals = solid.vertex_normals();
    let sums = solid.sums_around(|triangle| {
        corners(triangle).map(|vertex| solid.positions[vertex]).iter().sum::<Vec3>().extend(3.0)
    });
    for ((position, normal), sum) in solid.positions.iter_mut().zip(normals).zip(sums) {
        // A third of the sum is the vertex itself.
        *position += 0.75 * (sum.truncate() / sum.w - *position).reject_from_normalized(normal.normalize_or_zero());
    }
}

/// For a closed mesh from a grid with this `cell`.
pub fn remesh(solid: &mut Solid, cell: f32) {
    ROUNDS.into_iter().for_each(|length| collapse_edges(solid, length * cell, NEGLIGIBLE * cell));
    solid.drop_unused_vertices();
    (0..RELAXATIONS).for_each(|_| relax(solid));
}
