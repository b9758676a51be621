//! Lens distortion, and the pinhole picture that is left when it is removed.

use gradiance::camera::Pinhole;

/// How much an undistorted side may shrink or grow. A fisheye's would otherwise have no end.
const SIDE_FACTORS: [f64; 2] = [0.2, 2.0];

/// How a lens moves the point `(x, y)` of the plane at depth 1, whose distance from the axis is `r`.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Distortion {
    /// It stays.
    None,
    /// OpenCV's usual model: it is scaled by `1 + k₁r² + k₂r⁴ + k₃r⁶ + k₄r⁸`, and then gains
    /// `(2p₁xy + p₂(r² + 2x²), 2p₂xy + p₁(r² + 2y²))`.
    Radial {
        /// The radial coefficients.
        k: [f64; 4],
        /// The tangential ones.
        p: [f64; 2],
    },
    /// OpenCV's fisheye: its distance becomes `θ (1 + k₁θ² + k₂θ⁴ + k₃θ⁶ + k₄θ⁸)`, with `θ = atan r`.
    Fisheye {
        /// The coefficients.
        k: [f64; 4],
    },
}

impl Distortion {
    pub(super) fn radial(k: [f64; 4], p: [f64; 2]) -> Self {
        if k == [0.0; 4] && p == [0.0; 2] { Self::None } else { Self::Radial { k, p } }
    }

    /// Where the lens puts a point of the plane at depth 1.
    pub fn apply(&self, [x, y]: [f64; 2]) -> [f64; 2] {
        let series = |k: &[f64; 4], square: f64| 1.0 + k.iter().rfold(0.0, |sum, k| (sum + k) * square);
        let square = x * x + y * y;
        match self {
            Self::Radial { k, p: [p1, p2] } => [
                x * series(k, square) + 2.0 * p1 * x * y + p2 * (square + 2.0 * x * x),
                y * series(k, square) + 2.0 * p2 * x * y + p1 * (square + 2.0 * y * y),
            ],
            Self::Fisheye { k } if square > 0.0 => {
                let angle = square.sqrt().atan();
                [x, y].map(|value| value * angle * series(k, angle * angle) / square.sqrt())
            }
            _ => [x, y],
        }
    }

    /// The point that lands on `target`, by Newton's method. There may be none, as for a ray from behind a fisheye.
    fn invert(&self, target: [f64; 2]) -> Option<[f64; 2]> {
        const STEP: f64 = 1e-7;
        let [mut x, mut y] = target;
        for _ in 0..50 {
            let [u, v] = self.apply([x, y]);
            let slope = |[moved_u, moved_v]: [f64; 2]| [(moved_u - u) / STEP, (moved_v - v) / STEP];
            let [a, c] = slope(self.apply([x + STEP, y]));
            let [b, d] = slope(self.apply([x, y + STEP]));
            let determinant = a * d - b * c;
            // Past a fold of the polynomial, a solution is no ray that the lens saw.
            if !(determinant > 0.0 && a > 0.0) {
                return None;
            }
            let error = [u - target[0], v - target[1]];
            if error[0].hypot(error[1]) < 1e-10 {
                return Some([x, y]);
            }
            x -= (d * error[0] - b * error[1]) / determinant;
            y -= (a * error[1] - c * error[0]) / determinant;
        }
        None
    }

    /// The pinhole of the same focal lengths whose picture the lens's own just covers, as COLMAP chooses it.
    pub(super) fn undistorted(&self, lens: Pinhole) -> Pinhole {
        if *self == Self::None {
            return lens;
        }
        let size = [lens.width, lens.height];
        let focal = lens.focal.to_array().map(f64::from);
        let centre = lens.principal.to_array().map(f64::from);
        let side = |axis: usize| {
            let mut factor = SIDE_FACTORS[1];
            for (edge, reach) in
                [(0.5, -centre[axis]), (size[axis] as f64 - 0.5, size[axis] as f64 - 0.5 - centre[axis])]
            {
                for along in 0..size[1 - axis] {
                    let mut pixel = [along as f64 + 0.5; 2];
                    pixel[axis] = edge;
                    let ray = self.invert([0, 1].map(|axis| (pixel[axis] - centre[axis]) / focal[axis]));
                    // An edge that passes through the principal point says nothing of the scale.
                    if let Some(ray) = ray.filter(|_| reach.abs() > 1.0) {
                        factor = factor.min(ray[axis] * focal[axis] / reach);
                    }
                }
            }
            ((factor.max(SIDE_FACTORS[0]) * size[axis] as f64) as usize).max(1)
        };
        let mut pinhole = lens.resized(side(0), side(1));
        pinhole.focal = lens.focal;
        pinhole
    }
}
