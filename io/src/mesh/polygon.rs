//! Cutting a polygon into triangles. A plain fan would spill over the outline of a concave one.

use gradiance::{Triangle, Vec3};

/// Clips ears off `ring`, keeping its winding. What has none left, such as a twisted polygon, becomes a fan.
pub fn triangulate(mut ring: Vec<i32>, positions: &[[f64; 3]]) -> Vec<Triangle> {
    // From its first corner and over its extent, a polygon of any size and place fits f32.
    let origin = positions[ring[0] as usize];
    let offset = |vertex: i32| [0, 1, 2].map(|axis| positions[vertex as usize][axis] - origin[axis]);
    let extent = ring.iter().flat_map(|&vertex| offset(vertex)).map(f64::abs).fold(f64::MIN_POSITIVE, f64::max);
    let place = |vertex: i32| Vec3::from(offset(vertex).map(|length| (length / extent) as f32));
    let turn = |a: Vec3, b: Vec3, c: Vec3| (b - a).cross(c - a);
    let fan =
        |ring: &[i32]| (2..ring.len()).map(|end| Triangle([ring[0], ring[end - 1], ring[end]])).collect::<Vec<_>>();
    let normal = fan(&ring).iter().map(|triangle| triangle.0.map(place)).map(|[a, b, c]| turn(a, b, c)).sum::<Vec3>();

    let mut triangles = Vec::new();
    let mut tip = 1;
    while ring.len() > 3 {
        let around = |tip: usize| [ring.len() - 1, 0, 1].map(|step| ring[(tip + step) % ring.len()]);
        let is_ear = |&tip: &usize| {
            let corners @ [a, b, c] = around(tip).map(place);
            let covers =
                |point| [(a, b), (b, c), (c, a)].iter().all(|&(from, to)| turn(from, to, point).dot(normal) >= 0.0);
            let mut others = ring.iter().map(|&vertex| place(vertex)).filter(|point| !corners.contains(point));
            turn(a, b, c).dot(normal) > 0.0 && !others.any(covers)
        };
        let Some(ear) = (tip..tip + ring.len()).find(is_ear) else { break };
        triangles.push(Triangle(around(ear)));
        tip = ear % ring.len();
        ring.remove(tip);
    }
    triangles.extend(fan(&ring));
    triangles
}
