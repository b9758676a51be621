//! The connected pieces of a mesh.

use gradiance::{Triangle, Vec3};

/// A piece stays if it is seen in this share of the subject's pixels.
const MIN_SEEN: f64 = 0.002;

/// A welded mesh on the host.
#[derive(Clone, Debug)]
pub struct Solid {
    pub positions: Vec<Vec3>,
    pub triangles: Vec<Triangle>,
}

pub fn corners(triangle: &Triangle) -> [usize; 3] {
    triangle.0.map(|vertex| vertex as usize)
}

impl Solid {
    /// The normal of a triangle, as long as twice its area.
    pub fn area(&self, triangle: &Triangle) -> Vec3 {
        let [a, b, c] = corners(triangle).map(|vertex| self.positions[vertex]);
        (b - a).cross(c - a)
    }

    /// For each vertex, the lowest one of its piece.
    fn roots(&self) -> Vec<usize> {
        let mut parents = Vec::from_iter(0..self.positions.len());
        for triangle in &self.triangles {
            let roots = corners(triangle).map(|mut vertex| {
                while parents[vertex] != vertex {
                    parents[vertex] = parents[parents[vertex]];
                    vertex = parents[vertex];
                }
                vertex
            });
            roots.iter().for_each(|&root| parents[root] = roots[0].min(roots[1]).min(roots[2]));
        }
        (0..parents.len()).for_each(|vertex| parents[vertex] = parents[parents[vertex]]);
        parents
    }

    /// The number of pieces of a closed mesh without unused vertices, and of the holes through them.
    pub fn pieces_and_holes(&self) -> [i64; 2] {
        let pieces = self.roots().into_iter().enumerate().filter(|(vertex, root)| vertex == root).count() as i64;
        let euler = self.positions.len() as i64 - self.triangles.len() as i64 / 2;
        [pieces, pieces - euler / 2]
    }

    /// Removes hidden shells and crumbs, given the pixels in which each triangle is seen. One piece always stays.
    pub fn keep_what_is_seen(&mut self, pixels: &[u64]) {
        let roots = self.roots();
        let piece = |triangle: &Triangle| roots[corners(triangle)[0]];
        let mut seen = vec![0; roots.len()];
        self.triangles.iter().zip(pixels).for_each(|(triangle, pixels)| seen[piece(triangle)] += pixels);
        let least =
            ((MIN_SEEN * pixels.iter().sum::<u64>() as f64).ceil() as u64).min(seen.iter().copied().fold(0, u64::max));
        self.triangles.retain(|triangle| seen[piece(triangle)] >= least);
        self.drop_unused_vertices();
    }

    pub fn drop_unused_vertices(&mut self) {
        let mut numbers = vec![None; self.positions.len()];
        let mut kept = Vec::new();
        for corner in self.triangles.iter_mut().flat_map(|triangle| &mut triangle.0) {
            let old = *corner as usize;
            *corner = *numbers[old].get_or_insert_with(|| {
                kept.push(self.positions[old]);
                kept.len() as i32 - 1
            });
        }
        self.positions = kept;
    }

    /// Weighted by area, and not normalised.
    pub fn vertex_normals(&self) -> Vec<Vec3> {
        self.sums_around(|triangle| self.area(triangle))
    }

    /// For each vertex, the sum over its triangles.
    pub fn sums_around<T: Copy + Default + std::ops::AddAssign>(&self, term: impl Fn(&Triangle) -> T) -> Vec<T> {
        let mut sums = vec![T::default(); self.positions.len()];
        for triangle in &self.triangles {
            let term = term(triangle);
            corners(triangle).into_iter().for_each(|vertex| sums[vertex] += term);
        }
        sums
    }
}
