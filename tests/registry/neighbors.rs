use gradiance::splats::NeighborDistance;

use crate::support::{Gen, Operator, Problem};

fn cloud(random: &mut Gen) -> Problem {
    let count = random.size(270);
    Problem::default().input("points", random.uniform(&[count, 3], -1.0, 1.0))
}

operators! {
    neighbor_distance = Operator::of::<NeighborDistance>(cloud);
}
