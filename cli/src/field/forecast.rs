//! Room for the samples of the next steps, from those that one step counted. With it a GPU never waits for the host.

use serde::{Deserialize, Serialize};

/// A step may march this many times the samples that it trains on. Past that it counts them, and takes them in parts.
const MAX_WAVE: usize = 16;

#[derive(Clone, Serialize, Deserialize)]
pub struct Forecast {
    /// The limit of each ray in the first wave.
    pub first_wave: usize,
    pub waves: Vec<usize>,
    /// For the samples that are shaded.
    pub lit: usize,
}

impl Forecast {
    /// For `scale` times the rays that took these. Later waves have few rays, so their lengths vary more.
    pub fn new(first_wave: usize, waves: &[usize], lit: usize, scale: f64) -> Self {
        let room = |samples: usize, margin: f64| (samples as f64 * scale * margin) as usize + lit / 64 + 1;
        let margins = [1.03].into_iter().chain(std::iter::repeat(1.12));
        Self {
            first_wave,
            waves: waves.iter().zip(margins).map(|(&wave, margin)| room(wave, margin)).collect(),
            lit: room(lit, 1.03),
        }
    }

    /// For a recipe of so many samples. A step that met next to none says nothing of the others.
    pub fn is_usable(&self, samples: usize) -> bool {
        let is_modest = |room: &usize| (1..=MAX_WAVE * samples).contains(room);
        let mut rooms = self.waves.iter().chain([&self.lit, &self.first_wave]);
        self.lit > samples / 64 && self.waves.len() < 12 && rooms.all(is_modest)
    }
}
