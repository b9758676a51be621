use gradiance_kernels::buffer::{Input, Output};
use gradiance_kernels::surfaces::{
    CountMarks, Grid, MARKS_PER_WORD, MarkCrossings, Ranks, VerticesBackward, WriteTriangles, WriteVertices,
};

use super::Tetrahedra;
use super::sign_change::read_edges;
use crate::call::Call;
use crate::primitives::Scanner;
use crate::{Result, Tensor, Triangle, Vec3, View};

operator! {
    /// The triangles that part the nodes with a distance above 0, which are outside, from the others: Shen et al.,
    /// "Deep Marching Tetrahedra", NeurIPS 2021.
    ///
    /// Each edge `(a, b)` with just one end outside gets a vertex, which all its tetrahedra share:
    ///
    /// ```text
    /// vertex = pₐ + (p_b − pₐ) sₐ / (sₐ − s_b)
    /// ```
    ///
    /// A tetrahedron gives one triangle or two, or none if one of its distances is not finite. They come in the order of
    /// the tetrahedra, and each begins with its lowest vertex. They run anticlockwise from outside wherever
    /// `det(p₁ − p₀, p₂ − p₀, p₃ − p₀) > 0`. Positions decide nothing, so a deformed grid keeps its winding, and vertices
    /// that coincide stay distinct. The surface is closed except where it meets the grid's boundary.
    ///
    /// The numbers of vertices `P` and triangles `Q` depend on the data, so the forward pass waits for the device, and
    /// there is no `forward_into`.
    ///
    /// # Gradients
    /// From the vertices to positions and distances, with the edges held fixed.
    ///
    /// # Errors
    /// [`Error::Shape`](crate::Error::Shape) unless `V` is that of the tetrahedra,
    /// [`Error::Device`](crate::Error::Device) if devices differ.
    ///
    /// # Examples
    /// ```
    /// # use gradiance::*;
    /// use gradiance::mesh::*;
    /// let cpu = Device::cpu();
    /// let grid = TetrahedralGrid::new([9; 3])?;
    /// let nodes = grid.positions.len();
    /// let tetrahedra = &Tetrahedra::new(&cpu, &grid.tetrahedra, nodes)?;
    /// let ball: Vec<f32> = grid.positions.iter().map(|point| point.length() - 0.8).collect();
    /// let (positions, distances) = (cpu.upload(&grid.positions, [nodes])?, cpu.upload(&ball, [nodes])?);
    /// let inputs = MarchingTetrahedraInputs { positions: positions.view(), distances: distances.view(), tetrahedra };
    /// let surface = MarchingTetrahedra::new(inputs).forward()?;
    /// assert!(surface.vertices.to_vec()?.iter().all(|vertex| (vertex.length() - 0.8).abs() < 0.04));
    /// assert_eq!(surface.triangles.shape()[0], 2 * surface.vertices.shape()[0] - 4);
    /// # Ok::<(), Error>(())
    /// ```
    pub struct MarchingTetrahedra as "marching_tetrahedra";
    inputs MarchingTetrahedraInputs {
        /// `[V]`. Gets a gradient.
        positions: View<'a, Vec3>,
        /// `[V]`: signed. Gets a gradient.
        distances: View<'a, f32>,
        /// The grid.
        tetrahedra: &'a Tetrahedra,
    }
    optional {
        /// The `edges` that the forward pass gave, for the backward pass. The forward pass ignores it.
        saved_edges: View<'a, i32>,
    }
    returns MarchingTetrahedraOutputs;
    backward MarchingTetrahedraGrads<'a>, from [vertices];
}

results!(MarchingTetrahedraOutputs for MarchingTetrahedra {
    /// `[P]`.
    vertices: Tensor<Vec3>,
    /// `[P, 2]`: each vertex's edge, from its lower node to its higher. They are sorted.
    edges: Tensor<i32>,
    /// `[Q]`.
    triangles: Tensor<Triangle>,
});

grads!(MarchingTetrahedraGrads for MarchingTetrahedra { positions: Vec3, distances: f32 });

/// The edges that cross and the slots that hold a triangle, each with their number.
type Census = [(Ranks, usize); 2];

impl MarchingTetrahedra<'_> {
    /// Extracts the surface into new tensors.
    pub fn forward(&self) -> Result<MarchingTetrahedraOutputs> {
        let MarchingTetrahedraInputs { positions, distances, tetrahedra } = self.inputs;
        let device = positions.device();
        // It keeps the inputs and the marks alive across the wait.
        let mut outer = Call::new(Self::OP, device);
        let positions = outer.read("positions", positions, &[tetrahedra.nodes()])?;
        let grid = tetrahedra.bind(&mut outer, distances)?;
        // SAFETY: the grid is the outer call's, and has that many edges.
        let [(crossing, vertex_count), (slots, triangle_count)] =
            unsafe { take_census(&mut outer, grid, tetrahedra.edges().shape()[0])? };

        let mut vertices = device.unwritten([vertex_count])?;
        let mut edges = device.unwritten([vertex_count, 2])?;
        let mut triangles = device.unwritten([triangle_count])?;
        let mut call = Call::new(Self::OP, device);
        let write_vertices = WriteVertices {
            grid,
            positions,
            crossing,
            count: vertex_count,
            vertices: call.write("vertices", vertices.view_mut(), &[vertex_count])?,
            edges: call.write("edges", edges.view_mut(), &[vertex_count, 2])?,
        };
        let target = call.write("triangles", triangles.view_mut(), &[triangle_count])?;
        // SAFETY: the outputs have an element for each mark, and the outer call still holds all else.
        unsafe {
            call.launch(&write_vertices)?;
            call.launch(&WriteTriangles { grid, crossing, slots, count: triangle_count, triangles: target })?;
        }
        call.finish()?;
        outer.finish()?;
        Ok(MarchingTetrahedraOutputs { vertices, edges, triangles })
    }

    /// Turns `upstream`, the gradient of the vertices, into those asked for. Without
    /// [`saved_edges`](Self::saved_edges) it extracts the surface again, and so waits for the device.
    pub fn backward(&self, upstream: View<'_, Vec3>, grads: MarchingTetrahedraGrads<'_>) -> Result<()> {
        match self.saved_edges {
            Some(edges) => self.backward_through(edges, upstream, grads),
            None => self.backward_through(self.forward()?.edges.view(), upstream, grads),
        }
    }

    fn backward_through(
        &self,
        edges: View<'_, i32>,
        upstream: View<'_, Vec3>,
        grads: MarchingTetrahedraGrads<'_>,
    ) -> Result<()> {
        let MarchingTetrahedraInputs { positions, distances, tetrahedra } = self.inputs;
        let nodes = [tetrahedra.nodes()];
        let mut call = Call::new(Self::OP, positions.device());
        let positions = call.read("positions", positions, &nodes)?;
        call.check("distances", &distances.raw, &nodes)?;
        let edges = read_edges(&mut call, distances, ("saved_edges", edges))?;
        let d_vertices = call.read("upstream", upstream, &[edges.count])?;
        let targets = [
            call.scattered("grads.positions", grads.positions, &nodes)?,
            call.scattered("grads.distances", grads.distances, &nodes)?,
        ];
        // SAFETY: the buffers have an element for each edge or each node, and the kernel checks the edges' ends.
        unsafe {
            call.scatter(targets, |[d_positions, d_distances], _| VerticesBackward {
                edges,
                positions,
                d_vertices,
                d_positions,
                d_distances,
            })?;
        }
        call.finish()
    }
}

/// Marks what the surface cuts, and waits for the counts. The marks live as long as `outer`.
///
/// # Safety
/// The grid must come from `outer`, and have that many edges.
unsafe fn take_census(outer: &mut Call<'_>, grid: Grid, edges: usize) -> Result<Census> {
    let words = [edges, 2 * grid.tetrahedra].map(|items| items.div_ceil(MARKS_PER_WORD));
    // One buffer for both lists, so that one pass clears them and one counts.
    let marks = outer.zeroed_scratch::<u32>(&[words[0] + words[1]])?;
    let counts = outer.scratch::<u32>(&[marks.count()])?;
    let part = |all: Output<u32>, list: usize| all.part(list * words[0], words[list]);
    let scanners = [Scanner::new(outer, words[0])?, Scanner::new(outer, words[1])?];
    let totals = outer.device().produce::<i32>([2], |totals| {
        let mut call = Call::new(outer.op(), outer.device());
        let totals = call.write("totals", totals, &[2])?.cast::<u32>();
        // SAFETY: the caller's contract. There is a bit for each edge and slot, and each scanner fits its list.
        unsafe {
            call.launch(&MarkCrossings { grid, edges: part(marks, 0), slots: part(marks, 1) })?;
            call.launch(&CountMarks { marks: marks.as_input(), counts })?;
            for (list, scanner) in scanners.iter().enumerate() {
                scanner.scan(
                    outer,
                    part(counts, list).as_input(),
                    Input::ABSENT,
                    Input::ABSENT,
                    totals.part(list, 1),
                )?;
            }
        }
        call.finish()
    })?;
    let totals = totals.to_vec()?;
    Ok([0, 1].map(|list| {
        let marks = part(marks, list).as_input();
        (Ranks { marks, starts: scanners[list].sums.as_input(), words: words[list] as u32 }, totals[list] as usize)
    }))
}
