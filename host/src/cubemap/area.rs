/// The weight that a cube-map filter gives a texel.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum TexelArea {
    /// The texel's solid angle.
    #[default]
    Exact,
    /// nvdiffrec's product of two angles, for results that match it. These weights are lopsided by one texel and
    /// do not sum to 4π: at size 16 the diffuse filter turns a constant 1 into 1.05 to 1.12.
    Separable,
}

choices!(TexelArea { Exact = "exact", Separable = "separable" });

impl TexelArea {
    /// The weights of one face, row by row.
    pub(super) fn table(self, size: usize) -> Vec<f32> {
        match self {
            Self::Separable if size == 1 => vec![1.0],
            Self::Separable => {
                let half = size / 2;
                let angle = |j: usize| (j as f64 / half as f64).atan();
                let extent: Vec<f64> = (0..size).map(|i| i.abs_diff(half)).map(|j| angle(j + 1) - angle(j)).collect();
                extent.iter().flat_map(|y| extent.iter().map(move |x| (x * y) as f32)).collect()
            }
            Self::Exact => {
                let edge = |i: usize| 2.0 * i as f64 / size as f64 - 1.0;
                let corner = |u: f64, w: f64| (u * w / (1.0 + u * u + w * w).sqrt()).atan();
                let corners = |y: usize| (0..=size).map(|x| corner(edge(x), edge(y))).collect::<Vec<_>>();
                let mut table = Vec::with_capacity(size * size);
                let mut above = corners(0);
                for y in 1..=size {
                    let below = corners(y);
                    table.extend((0..size).map(|x| (below[x + 1] - below[x] - above[x + 1] + above[x]) as f32));
                    above = below;
                }
                table
            }
        }
    }
}
