//! Refining a camera's pose by Adam, on the host.

use gradiance::glam::Quat;
use gradiance::{Mat4, Vec3};

const BETAS: [f32; 2] = [0.9, 0.99];

/// A view matrix with its optimiser's state.
#[derive(Clone, Copy, serde::Serialize, serde::Deserialize)]
pub(super) struct Pose {
    /// As bits, which JSON keeps exactly: the matrix by columns, and the two moments of the turn and the shift.
    view: [u32; 16],
    moments: [[u32; 2]; 6],
    steps: i32,
}

impl Pose {
    pub fn new(view: Mat4) -> Self {
        Self { view: bytemuck::cast(view), moments: Default::default(), steps: 0 }
    }

    pub fn view(&self) -> Mat4 {
        bytemuck::cast(self.view)
    }

    /// Turns and shifts the camera in its own axes, against the gradient of its view matrix.
    pub fn step(&mut self, d_view: Mat4, rate: f32) {
        let view = self.view();
        let d_turn: Vec3 = (0..4).map(|column| view.col(column).truncate().cross(d_view.col(column).truncate())).sum();
        let gradients = [d_turn.to_array(), d_view.w_axis.truncate().to_array()];
        if !d_view.is_finite() {
            return;
        }
        self.steps = self.steps.saturating_add(1);
        let moments: &mut [[f32; 2]; 6] = bytemuck::cast_mut(&mut self.moments);
        let mut change = [0.0; 6];
        for (([mean, square], gradient), change) in moments.iter_mut().zip(gradients.as_flattened()).zip(&mut change) {
            *mean += (1.0 - BETAS[0]) * (gradient - *mean);
            *square += (1.0 - BETAS[1]) * (gradient * gradient - *square);
            let [mean_share, square_share] = BETAS.map(|beta| 1.0 - beta.powi(self.steps));
            *change = -rate * *mean / mean_share / ((*square / square_share).sqrt() + 1e-12);
        }
        let turn = Quat::from_scaled_axis(Vec3::from_slice(&change[..3]));
        self.view = bytemuck::cast(Mat4::from_rotation_translation(turn, Vec3::from_slice(&change[3..])) * view);
    }
}
