//! Compositing along a ray: when it stops, and scans over a warp's 32 samples.

use crate::gpu::warp;
use crate::math::over::{clearness, d_alpha, in_front};

/// Whether a ray with this transmittance goes on. NaN does, so that a diverged fit shows.
#[inline(always)]
pub fn goes_on(transmittance: f32, stop: f32) -> bool {
    !(transmittance < stop)
}

/// A lane's sample, as the light finds it.
#[derive(Clone, Copy)]
pub struct Front {
    /// The ray had not stopped before it.
    pub used: bool,
    pub transmittance: f32,
}

/// Takes `transmittance`, the same in all lanes, through each lane's sample. A lane without one passes 0.
#[inline(always)]
pub fn scan_forward(alpha: f32, stop: f32, transmittance: &mut f32) -> Front {
    let lane = warp::lane_id();
    let entering = *transmittance;
    let mut clear = clearness(alpha);
    for level in 0..5 {
        let earlier = warp::shuffle_up(clear, 1 << level);
        clear *= if lane >= 1 << level { earlier } else { 1.0 };
    }
    let leaving = entering * clear;
    let running = goes_on(entering, stop);
    // The products are not quite monotonic, so the first lane to stop the ray decides for the rest.
    let last_used = warp::ballot(!goes_on(leaving, stop)).trailing_zeros().min(warp::SIZE - 1);
    let arriving = warp::shuffle_up(leaving, 1);
    let left = warp::shuffle(leaving, last_used);
    *transmittance = if running { left } else { entering };
    Front { used: running & (lane <= last_used), transmittance: if lane == 0 { entering } else { arriving } }
}

/// Takes `behind`, the same in all lanes, back through each lane's sample, and gives the gradient of its alpha.
/// A lane whose sample is not `front.used` gets 0.
#[inline(always)]
pub fn scan_backward(alpha: f32, front: Front, d_weight: f32, behind: &mut f32) -> f32 {
    let lane = warp::lane_id();
    // `S` in front of this lane is `gain + clear * S` behind the lanes that it has taken in.
    let (mut gain, mut clear) =
        if front.used { (in_front(alpha, d_weight, 0.0), clearness(alpha)) } else { (0.0, 1.0) };
    for level in 0..5 {
        let later_gain = warp::shuffle_down(gain, 1 << level);
        let later_clear = warp::shuffle_down(clear, 1 << level);
        if lane + (1 << level) < warp::SIZE {
            (gain, clear) = (gain + clear * later_gain, clear * later_clear);
        }
    }
    let own = gain + clear * *behind;
    let next = warp::shuffle_down(own, 1);
    let own_behind = if lane == warp::SIZE - 1 { *behind } else { next };
    *behind = warp::shuffle(own, 0);
    if front.used { d_alpha(front.transmittance, d_weight, own_behind) } else { 0.0 }
}
