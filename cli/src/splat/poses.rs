//! Refining a camera's pose by Adam, on the host.

use gradiance::glam::Quat;
use gradiance::{Mat4, Vec3};

use crate::fit::Checkpoint;

const BETAS: [f32; 2] = [0.9, 0.99];

/// A view matrix with its optimiser's state.
#[derive(Clone, Copy)]
pub(super) struct Pose {
    pub view: Mat4,
    /// The mean and the mean square of the gradient, for each axis of the turn and of the shift.
    moments: [[f32; 2]; 6],
    steps: i32,
}

pub(super) fn keep_poses(poses: &[Pose], checkpoint: &mut Checkpoint) {
    let moments = Vec::from_iter(poses.iter().flat_map(|pose| pose.moments).flatten());
    checkpoint.put_list("poses", &Vec::from_iter(poses.iter().map(|pose| pose.view)));
    checkpoint.put_array("poses.moments", &moments, &[poses.len(), 6, 2]);
    checkpoint.put_list("poses.steps", &Vec::from_iter(poses.iter().map(|pose| pose.steps)));
}

pub(super) fn restore_poses(checkpoint: &Checkpoint, count: usize) -> anyhow::Result<Vec<Pose>> {
    let views = checkpoint.array::<Mat4>("poses", &[count])?;
    let moments = checkpoint.array::<f32>("poses.moments", &[count, 6, 2])?;
    let moments: &[[[f32; 2]; 6]] = bytemuck::cast_slice(&moments);
    let steps = checkpoint.array::<i32>("poses.steps", &[count])?;
    Ok((0..count).map(|view| Pose { view: views[view], moments: moments[view], steps: steps[view] }).collect())
}

impl Pose {
    pub fn new(view: Mat4) -> Self {
        Self { view, moments: Default::default(), steps: 0 }
    }

    /// Turns and shifts the camera in its own axes, against the gradient of its view matrix.
    pub fn step(&mut self, d_view: Mat4, rate: f32) {
        let view = self.view;
        let d_turn: Vec3 = (0..4).map(|column| view.col(column).truncate().cross(d_view.col(column).truncate())).sum();
        let gradients = [d_turn.to_array(), d_view.w_axis.truncate().to_array()];
        if !d_view.is_finite() {
            return;
        }
        self.steps = self.steps.saturating_add(1);
        let mut change = [0.0; 6];
        for (([mean, square], gradient), change) in
            self.moments.iter_mut().zip(gradients.as_flattened()).zip(&mut change)
        {
            *mean += (1.0 - BETAS[0]) * (gradient - *mean);
            *square += (1.0 - BETAS[1]) * (gradient * gradient - *square);
            let [mean_share, square_share] = BETAS.map(|beta| 1.0 - beta.powi(self.steps));
            *change = -rate * *mean / mean_share / ((*square / square_share).sqrt() + 1e-12);
        }
        let turn = Quat::from_scaled_axis(Vec3::from_slice(&change[..3]));
        self.view = Mat4::from_rotation_translation(turn, Vec3::from_slice(&change[3..])) * view;
    }
}
