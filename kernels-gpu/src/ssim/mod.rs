//! Structural similarity: Wang, Bovik, Sheikh and Simoncelli, "Image Quality Assessment", IEEE TIP 13(4), 2004.
//!
//! Both passes are one Gaussian blur with a [`Stage`] around it. [`Compare`] blurs four moments of the images and may
//! keep the similarity's slopes by them; [`Spread`] blurs those slopes back onto the pixels.

mod blur;
mod cpu;
mod gpu;
mod similarity;
mod stage;
mod tiles;

pub use blur::Blur;
pub use similarity::{Compare, Spread};
pub use stage::{RADIUS, Stage, Total};
pub use tiles::Tiles;

entries!("ssim":
    compare_1 = Blur<Compare, 1>,
    compare_3 = Blur<Compare, 3>,
    spread_1 = Blur<Spread, 1>,
    spread_3 = Blur<Spread, 3>,
);
