//! The backward pass: each entry once, the latest first.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Add;
use std::sync::Arc;

use super::gradients::{Gradient, Gradients, Target};
use super::graph::{Entry, Inputs, Node, Origin, Record, Rule, Settings, lock_all, with_arguments};
use super::memory::Locked;
use super::var::{AnyVar, Var};
use crate::call::require_shape;
use crate::error::require;
use crate::operator::{AnyGrad, AnyTensor, AnyView, Operator, Place};
use crate::{Error, Float, Result, Tensor};

/// What a backward pass starts from: a sum of terms, joined by `+`, whose value is never computed.
///
/// A term comes from [`Call::loss`](super::Call::loss), [`Var::loss`] or [`Var::with_upstream`].
#[derive(Default)]
#[must_use = "an objective does nothing until `backward` is called"]
pub struct Objective {
    terms: Vec<(Term, AnyTensor)>,
}

enum Term {
    Computed(Node),
    /// An entry, and the id of the output that it never computed.
    Uncomputed(Arc<Entry>, u64),
}

impl Var<f32> {
    /// The gradients of this one number.
    ///
    /// # Errors
    /// Those of [`Var::loss`] and [`Objective::backward`].
    pub fn backward(&self) -> Result<Gradients> {
        self.loss(1.0)?.backward()
    }

    /// `weight` times this one number, as a term of a loss.
    ///
    /// # Errors
    /// [`Error::Shape`] unless it has one element, and those of [`Var::with_upstream`].
    pub fn loss(&self, weight: f32) -> Result<Objective> {
        let shape = self.shape()?;
        require_shape("backward", "self", shape, shape.count() == 1, "one element: take its `sum` or `mean`")?;
        self.with_upstream(self.device()?.full(weight, shape)?)
    }
}

impl<T: Float> Var<T> {
    /// The term of a loss whose gradient with respect to this variable is `upstream`.
    ///
    /// # Errors
    /// Any that it carries, and [`Error::Argument`] if it depends on no parameter.
    pub fn with_upstream(&self, upstream: Tensor<T>) -> Result<Objective> {
        let mut node = AnyVar::from(self).into_node()?;
        let expected = "one computed from a parameter, outside `no_grad`";
        require("backward", "self", format_args!("a constant"), node.has_gradient(), expected)?;
        node.value.pin();
        Ok(Objective { terms: vec![(Term::Computed(node), upstream.into())] })
    }
}

impl Objective {
    pub(super) fn uncomputed(entry: Arc<Entry>, id: u64, upstream: AnyTensor) -> Self {
        Self { terms: vec![(Term::Uncomputed(entry, id), upstream)] }
    }

    /// The gradients of the sum. Each call on the way frees its inputs, so no second pass can go through it.
    ///
    /// # Errors
    /// The operators', and [`Error::Argument`] for a call that an earlier pass has gone through, for one whose input has
    /// been stepped or written since, and for an output that takes no gradient.
    pub fn backward(self) -> Result<Gradients> {
        self.backward_onto(Gradients::default())
    }

    /// Like [`Objective::backward`], adding to those of an earlier pass, so that a batch can be taken in parts.
    pub fn backward_onto(self, gradients: Gradients) -> Result<Gradients> {
        let mut pass = Pass { gradients, pending: BTreeMap::new() };
        for (term, tensor) in self.terms {
            match term {
                Term::Computed(node) => {
                    pass.gradients.add("backward", &node.value.lock("backward", "self")?, tensor)?;
                    pass.reach(node.origin);
                }
                Term::Uncomputed(entry, id) => {
                    pass.gradients.insert(id, Box::new(Gradient { tensor, version: 0, is_kept: false }));
                    pass.reach(Origin::Entry(entry));
                }
            }
        }
        while let Some((_, entry)) = pass.pending.pop_last() {
            pass.go_through(&entry)?;
        }
        Ok(pass.gradients)
    }
}

impl Add for Objective {
    type Output = Self;

    fn add(mut self, mut other: Self) -> Self {
        self.terms.append(&mut other.terms);
        self
    }
}

impl fmt::Debug for Objective {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Objective").field("terms", &self.terms.len()).finish()
    }
}

struct Pass {
    gradients: Gradients,
    /// By their order.
    pending: BTreeMap<u64, Arc<Entry>>,
}

impl Pass {
    fn reach(&mut self, origin: Origin) {
        if let Origin::Entry(entry) = origin {
            self.pending.insert(entry.order, entry);
        }
    }

    fn go_through(&mut self, entry: &Entry) -> Result<()> {
        let op = entry.op;
        let Record { inputs, outputs, rule } = entry.take().ok_or_else(|| {
            let found = format_args!("called a second time through this call");
            Error::argument(op, "backward", found, "once: compute the value again, add the losses, or `detach` it")
        })?;
        let reached: Vec<_> =
            outputs.into_iter().filter_map(|(place, id)| Some((place, id, self.gradients.take(id)?))).collect();
        let upstream: Vec<_> = reached.iter().map(|(place, _, gradient)| (*place, gradient.tensor.view())).collect();
        let locks = lock_all(op, &inputs)?;
        match rule {
            Rule::Operator(operator, settings) => self.operator(operator, &inputs, &locks, &settings, upstream)?,
            Rule::Copy => upstream.iter().try_for_each(|(_, share)| self.gradients.add_view(op, &locks[0], *share))?,
            Rule::Custom(rule) => {
                let views: Vec<_> = locks.iter().map(Locked::view).collect();
                let shares = upstream.first().map_or(Ok(Vec::new()), |(_, upstream)| rule(&views, *upstream))?;
                let found = format_args!("a list of {}", shares.len());
                require(op, "gradients", found, shares.len() == inputs.len(), "one for each input")?;
                for (((_, input), lock), share) in inputs.iter().zip(&locks).zip(shares) {
                    input.has_gradient().then(|| self.gradients.add(op, lock, share)).transpose()?;
                }
            }
        }
        drop(locks);
        for (_, id, gradient) in reached.into_iter().filter(|(.., gradient)| gradient.is_kept) {
            self.gradients.insert(id, gradient);
        }
        inputs.into_iter().for_each(|(_, input)| self.reach(input.origin));
        Ok(())
    }

    fn operator(
        &mut self,
        operator: &'static Operator,
        inputs: &Inputs,
        locks: &[Locked<'_>],
        settings: &Settings,
        upstream: Vec<(Place, AnyView<'_>)>,
    ) -> Result<()> {
        let schema = &operator.schema;
        for (place, _) in &upstream {
            let found = format_args!("an output that takes no gradient");
            let expected = "it to be detached before use";
            require(schema.name, place.name, found, schema.upstream.contains(&place.name), expected)?;
        }
        let mut targets: Vec<(Place, Target<'_>)> = Vec::new();
        // A pass writes no element twice, so what it sees twice gets a tensor of its own, which is then added.
        let mut shares = Vec::new();
        for ((place, _), lock) in inputs.iter().zip(locks).filter(|((_, input), _)| input.has_gradient()) {
            if lock.window().is_some_and(|window| window.repeats())
                || targets.iter().any(|(_, target)| target.id == lock.id())
            {
                // SAFETY: the pass sets all of it, or fails, and then it is dropped.
                shares.push((*place, lock, unsafe { AnyTensor::uninit_gradient(lock.view())? }));
            } else {
                targets.push((*place, self.gradients.take_target(lock, lock.window())?));
            }
        }
        let direct = targets.iter_mut().map(|(place, target)| (*place, target.request()));
        let requests =
            direct.chain(shares.iter_mut().map(|(place, _, share)| (*place, AnyGrad::set(share.view_mut()))));
        let requests = requests.collect();
        with_arguments(operator, locks[0].device(), inputs, locks, settings, |call| call.backward(upstream, requests))?;
        targets.into_iter().for_each(|(_, target)| self.gradients.put_back(target));
        shares.into_iter().try_for_each(|(_, lock, share)| self.gradients.add(schema.name, lock, share))
    }
}
