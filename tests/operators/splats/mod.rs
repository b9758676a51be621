mod blending;
mod rendering;
mod scene;
mod step;
