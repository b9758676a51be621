//! Gradients against central differences of `Σ dout · out`, element by element.

use std::collections::BTreeMap;

use super::problems;
use crate::support::{Array, Operator, Problem, Run, Scale, devices};

const PROBES_PER_INPUT: usize = 10;
/// Probes of each input that must pin a non-zero gradient to within 5%, or the test proves nothing.
const MIN_CONCLUSIVE: usize = 5;

type Results = BTreeMap<String, Array>;

/// The slope from `base` to the result of moving one element, and how far f32 rounding may have moved that slope.
fn slope(
    operator: &Operator,
    problem: &Problem,
    base: &Results,
    input: &str,
    element: usize,
    step: f32,
) -> Option<(f64, f64)> {
    let mut moved = problem.clone();
    let value = &mut moved.inputs.get_mut(input).unwrap().values[element];
    let before = std::mem::replace(value, f64::from(*value as f32 + step));
    let distance = *value - before;
    let results = operator.evaluate(&devices()[0], &moved);
    let (mut change, mut magnitude) = (0.0, 0.0);
    for (name, upstream) in base.iter().filter(|(name, _)| name.starts_with("dout.")) {
        let (old, new) = (&base[&name[1..]], &results[&name[1..]]);
        // A size that depends on the data has stepped.
        (old.shape == new.shape).then_some(())?;
        for ((old, new), weight) in
            old.values.iter().zip(&new.values).zip(&upstream.values).filter(|((old, new), _)| old != new)
        {
            change += weight * (new - old);
            magnitude += (weight * old).powi(2);
        }
    }
    Some((change / distance, 8.0 * f64::from(f32::EPSILON) * magnitude.sqrt() / distance.abs()))
}

pub fn gradients_match_finite_differences(operator: &Operator) {
    let mut conclusive = BTreeMap::new();
    for (seed, problem) in problems(operator, Scale::Small, 10) {
        let base = operator.evaluate(&devices()[0], &problem);
        let mut rng = fastrand::Rng::with_seed(seed);
        assert!(base.keys().any(|name| name.starts_with("out.")), "the operator recorded no output");
        for (input, gradient) in
            base.iter().filter_map(|(name, array)| Some((name.strip_prefix("din.")?, &array.values)))
        {
            if operator.inexact_gradients.contains(&input) {
                continue;
            }
            assert!(gradient.iter().all(|value| value.is_finite()), "seed {seed}: din.{input} is not finite");
            let other_step = operator.steps.iter().find(|(start, _)| input.starts_with(start));
            let step = other_step.map_or(operator.step, |&(_, step)| step);
            let typical = (gradient.iter().map(|value| value * value).sum::<f64>() / gradient.len() as f64).sqrt();
            // Mostly elements that have a gradient, and some that claim to have none.
            let (mut probes, mut zeros): (Vec<_>, Vec<_>) =
                (0..gradient.len()).partition(|&element| gradient[element] != 0.0);
            rng.shuffle(&mut probes);
            rng.shuffle(&mut zeros);
            let count = conclusive.entry(input.to_owned()).or_insert(0);
            for element in probes.into_iter().take(PROBES_PER_INPUT).chain(zeros.into_iter().take(3)) {
                let sides = [step, -step].map(|step| slope(operator, &problem, &base, input, element, step));
                let [Some((right, noise)), Some((left, _))] = sides else { continue };
                // At a kink or a step the two sides part, and the derivative is only known to lie between them,
                // or a little outside where a side is curved as well.
                let central = (left + right) / 2.0;
                let analytic = gradient[element];
                let slack = 0.6 * (left - right).abs() + noise + 2e-3 * analytic.abs() + 1e-3 * typical;
                assert!(
                    slack.is_finite() && (central - analytic).abs() <= slack,
                    "seed {seed}: din.{input}[{element}] is {analytic}, but the slopes are {left} and {right}\n{:?}",
                    problem.params
                );
                *count += usize::from(slack < 0.05 * analytic.abs());
            }
        }
    }
    assert!(conclusive.values().all(|&count| count >= MIN_CONCLUSIVE), "too few conclusive probes: {conclusive:?}");
}

/// A slack in proportion to the gradient would be infinite too.
#[test]
#[should_panic(expected = "din.x is not finite")]
fn an_infinite_gradient_is_noticed() {
    use gradiance::arithmetic::Sigmoid;

    // In half of the problems, a second backward pass replaces the gradient with one that starts with infinity.
    fn run(run: &Run) -> gradiance::Result<()> {
        run.all_passes()?;
        if run.problem.inputs["x"].values.len() == 7 {
            let element = gradiance::operator::ElementType::of::<f32>();
            let upstream = run.device.upload(&[f32::INFINITY, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0], [7])?;
            let grads = vec![("x".into(), run.grad("x", element)?)];
            run.arguments()?.backward(vec![("value".into(), upstream.view().into())], grads)?;
        }
        Ok(())
    }
    let sigmoid = Operator::of::<Sigmoid<f32>>(|random| {
        let len = random.pick(&[7, 8]);
        Problem::default().input("x", random.uniform(&[len], -1.0, 1.0))
    });
    gradients_match_finite_differences(&Operator { run, ..sigmoid });
}
