//! The plot of a run.

use anyhow::Result;
use plotters::prelude::*;

use crate::fit::Sample;

/// An SVG of the loss, above one of the model's size, which counts `parts`.
pub fn plot(samples: &[Sample], parts: &str) -> Result<String> {
    let losses: Vec<_> = samples.iter().map(|sample| (sample.step as f64, f64::from(sample.loss))).collect();
    let sizes: Vec<_> = samples.iter().map(|sample| (sample.step as f64, sample.size as f64)).collect();
    let last = samples.last().map_or(1.0, |sample| sample.step as f64);
    let mut svg = String::new();
    {
        let page = SVGBackend::with_string(&mut svg, (720, 540)).into_drawing_area();
        page.fill(&WHITE)?;
        for (panel, (name, points, digits)) in
            page.split_evenly((2, 1)).iter().zip([("loss", losses, 3), (parts, sizes, 0)])
        {
            let top = 1.05 * points.iter().map(|point| point.1).fold(1e-6, f64::max);
            let mut layout = ChartBuilder::on(panel);
            let mut chart = layout
                .margin(16)
                .x_label_area_size(36)
                .y_label_area_size(72)
                .build_cartesian_2d(0.0..last, 0.0..top)?;
            let label = |value: &f64| format!("{value:.digits$}");
            chart
                .configure_mesh()
                .max_light_lines(1)
                .x_label_formatter(&|step| format!("{step:.0}"))
                .x_desc("step")
                .y_desc(name)
                .y_label_formatter(&label)
                .draw()?;
            chart.draw_series(LineSeries::new(points, BLUE.stroke_width(2)))?;
        }
        page.present()?;
    }
    Ok(svg)
}
