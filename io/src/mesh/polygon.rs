//! Cutting a polygon into triangles. A plain fan would spill over the outline of a concave one.

use earcut::Earcut;
use earcut::utils3d::project3d_to_2d;
use gradiance::Triangle;

/// It keeps the winding. A polygon that is convex, or has no area, becomes a fan around its first corner.
pub fn triangulate(ring: &[i32], positions: &[[f64; 3]]) -> Vec<Triangle> {
    let mut corners = Vec::<u32>::new();
    if let Some(outline) = concave_outline(ring, positions) {
        Earcut::new().earcut(outline, &[], &mut corners);
    }
    if corners.is_empty() {
        return (2..ring.len()).map(|end| Triangle([ring[0], ring[end - 1], ring[end]])).collect();
    }
    corners.as_chunks().0.iter().map(|corners| Triangle(corners.map(|corner| ring[corner as usize]))).collect()
}

/// In its own plane, where it runs anticlockwise.
fn concave_outline(ring: &[i32], positions: &[[f64; 3]]) -> Option<Vec<[f64; 2]>> {
    if ring.len() == 3 {
        return None;
    }
    // From its first corner and over its extent, a polygon of any size and place has products that fit.
    let origin = positions[ring[0] as usize];
    let offsets = ring.iter().map(|&vertex| [0, 1, 2].map(|axis| positions[vertex as usize][axis] - origin[axis]));
    let extent = offsets.clone().flatten().map(f64::abs).fold(0.0, f64::max);
    let points = Vec::from_iter(offsets.map(|offset| offset.map(|length| length / extent)));
    let mut outline = Vec::new();
    if !extent.is_normal() || !project3d_to_2d(&points, points.len(), &mut outline) {
        return None;
    }
    let turns_left = |first: usize| {
        let [a, b, c] = [0, 1, 2].map(|step| outline[(first + step) % ring.len()]);
        (b[0] - a[0]) * (c[1] - a[1]) > (b[1] - a[1]) * (c[0] - a[0])
    };
    (!(0..ring.len()).all(turns_left)).then_some(outline)
}
