use gradiance::splats::Ssim;

use crate::support::{Gen, Operator, Problem};

fn images(random: &mut Gen) -> Problem {
    let padding = random.pick(&["same", "valid"]);
    // Small problems must have windows too.
    let margins = if padding == "valid" { random.unless_sweeping(10, 0) } else { 0 };
    let [batches, height, width] = [2, 70, 230].map(|max| random.size(max));
    let shape = [batches, height + margins, width + margins, random.pick(&[1, 2, 3, 3, 4])];
    let image = random.uniform(&shape, 0.0, 1.0);
    // Unrelated images have a similarity near 0, which is mere cancellation.
    let mut target = random.uniform(&shape, 0.0, 0.4);
    target.values.iter_mut().zip(&image.values).for_each(|(own, other)| *own = ((*own + 0.6 * other) as f32).into());
    let with_map = random.rng.f32() < 0.7;
    Problem::default()
        .input("image", image)
        .input("target", target)
        .param("padding", padding)
        .param("with_map", with_map)
}

operators! {
    // A short step at the rim of a window would move the mean by less than it is rounded.
    ssim = Operator { step: 0.02, ..Operator::of::<Ssim<f32>>(images) };
}
