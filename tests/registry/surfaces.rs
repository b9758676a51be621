use gradiance::Vec3;
use gradiance::mesh::*;

use crate::support::{Array, Gen, Operator, Problem};

/// Of either sign, and clear of 0, where the surface changes.
fn distances(random: &mut Gen, nodes: usize) -> Array {
    Array::from_fn(&[nodes], |_| random.pick(&[-1.0, 1.0]) * random.number(0.1, 1.0))
}

/// Rows of different nodes that lie close in the list, so that they share edges. A few have a bad one.
fn rows_of_nodes(random: &mut Gen, rows: usize, width: usize, nodes: usize) -> Array {
    let nodes = nodes as i32;
    let corners = (0..rows).flat_map(|_| {
        let first = random.rng.i32(0..(nodes - 5).max(1));
        let mut row = Vec::from_iter(first..first + 6);
        random.rng.shuffle(&mut row);
        if random.rng.f32() < 0.1 {
            row[0] = random.pick(&[-1, nodes, row[1]]);
        }
        row.truncate(width);
        row
    });
    Array::new(&[rows, width], corners)
}

fn tetrahedra(random: &mut Gen) -> Problem {
    let nodes = random.lengths(4, 400);
    let count = random.lengths(2, 20_000);
    Problem::default()
        .input("positions", random.vectors(&[nodes], |random| random.near(Vec3::ZERO, 1.0)))
        .input("distances", distances(random, nodes))
        .input("tetrahedra", rows_of_nodes(random, count, 4, nodes))
}

/// What the plan is built from.
fn plan(problem: &Problem) -> Problem {
    let nodes = problem.inputs["positions"].shape[0];
    Problem::default().input("tetrahedra", problem.inputs["tetrahedra"].clone()).param("nodes", nodes)
}

operators! {
    marching_tetrahedra = Operator { implied: plan, ..Operator::of::<MarchingTetrahedra>(tetrahedra) };
    sign_change_loss = Operator::of::<SignChangeLoss>(|random| {
        let nodes = random.lengths(4, 400);
        let count = random.lengths(3, 10_000);
        Problem::default().input("distances", distances(random, nodes)).input("edges", rows_of_nodes(random, count, 2, nodes))
    });
}
