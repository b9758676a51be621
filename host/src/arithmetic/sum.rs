use gradiance_kernels::arithmetic::LinearCombination;
use gradiance_kernels::runtime::Identity;

use crate::call::{Arg, map, require_shape};
use crate::error::require;
use crate::{Float, Grad, Result, Shape, Tensor, View, ViewMut};

operator! {
    /// Sums along some axes, which stay in the shape with size 1. The order is a fixed tree, so results are accurate
    /// and repeatable. `x` gets the upstream gradient, repeated.
    ///
    /// # Errors
    /// [`Error::Argument`](crate::Error::Argument) for an axis out of range, and the usual ones for shapes and devices.
    ///
    /// # Examples
    /// ```
    /// # use gradiance::*;
    /// use gradiance::arithmetic::*;
    /// let x = Device::cpu().upload(&[1.0, 2.0, 3.0, 4.0], [2, 2])?;
    /// assert_eq!(Sum::new(SumInputs { x: x.view() }).forward()?.item()?, 10.0);
    /// assert_eq!(Sum::new(SumInputs { x: x.view() }).axes(&[0]).forward()?.to_vec()?, [4.0, 6.0]);
    /// # Ok::<(), Error>(())
    /// ```
    pub struct Sum<T> as "sum";
    inputs SumInputs {
        /// The terms.
        x: View<'a, T>,
    }
    references {
        /// The axes to sum along; all of them otherwise.
        axes: &'a [usize],
    }
    output sums: T;
    backward SumGrads<'a, T>, from [sums];
}

grads!(SumGrads<T> for Sum { x: T });

impl<T: Float> Sum<'_, T> {
    fn reduction(&self) -> Result<Reduction<'_, T>> {
        Reduction::new(Self::OP, self.inputs.x, self.axes)
    }

    /// Computes the sums into a new tensor.
    pub fn forward(&self) -> Result<Tensor<T>> {
        self.inputs.x.device().produce(self.reduction()?.shape, |sums| self.forward_into(sums))
    }

    /// Computes the sums into an existing view.
    pub fn forward_into(&self, sums: ViewMut<'_, T>) -> Result<()> {
        self.reduction()?.check("sums", sums.shape())?;
        let (x, sums) = (Arg::input("x", self.inputs.x), Arg::output("sums", Some(sums)));
        map::forward_summed(Self::OP, Identity::<f32>::default(), &[x], &[sums])
    }

    /// Turns `upstream`, the gradient of the sums, into that of `x`.
    pub fn backward(&self, upstream: View<'_, T>, grads: SumGrads<'_, T>) -> Result<()> {
        let (repeated, grad) = self.reduction()?.backward_operands(upstream, grads.x)?;
        map::forward(Self::OP, Identity::<f32>::default(), &[repeated], &[grad])
    }
}

operator! {
    /// Means along some axes, which stay in the shape with size 1: a [`Sum`] over the number of its terms, or 0 if
    /// there are none. Each lane has a mean of its own. `x` gets a gradient.
    ///
    /// # Errors
    /// [`Error::Argument`](crate::Error::Argument) for an axis out of range, and the usual ones for shapes and devices.
    ///
    /// # Examples
    /// ```
    /// # use gradiance::*;
    /// use gradiance::arithmetic::*;
    /// let x = Device::cpu().upload(&[1.0, 2.0, 3.0, 4.0], [2, 2])?;
    /// assert_eq!(Mean::new(MeanInputs { x: x.view() }).forward()?.item()?, 2.5);
    /// assert_eq!(Mean::new(MeanInputs { x: x.view() }).axes(&[0]).forward()?.to_vec()?, [2.0, 3.0]);
    /// # Ok::<(), Error>(())
    /// ```
    pub struct Mean<T> as "mean";
    inputs MeanInputs {
        /// The terms.
        x: View<'a, T>,
    }
    references {
        /// The axes to average along; all of them otherwise.
        axes: &'a [usize],
    }
    output means: T;
    backward MeanGrads<'a, T>, from [means];
}

grads!(MeanGrads<T> for Mean { x: T });

impl<'a, T: Float> Mean<'a, T> {
    fn reduction(&self) -> Result<Reduction<'a, T>> {
        Reduction::new(Self::OP, self.inputs.x, self.axes)
    }

    /// Computes the means into a new tensor.
    pub fn forward(&self) -> Result<Tensor<T>> {
        self.inputs.x.device().produce(self.reduction()?.shape, |means| self.forward_into(means))
    }

    /// Computes the means into an existing view.
    pub fn forward_into(&self, means: ViewMut<'_, T>) -> Result<()> {
        let reduction = self.reduction()?;
        reduction.check("means", means.shape())?;
        let (x, means) = (Arg::input("x", self.inputs.x), Arg::output("means", Some(means)));
        map::forward_summed(Self::OP, reduction.share(), &[x, Arg::ABSENT], &[means])
    }

    /// Turns `upstream`, the gradient of the means, into that of `x`.
    pub fn backward(&self, upstream: View<'_, T>, grads: MeanGrads<'_, T>) -> Result<()> {
        let reduction = self.reduction()?;
        let (repeated, grad) = reduction.backward_operands(upstream, grads.x)?;
        map::forward(Self::OP, reduction.share(), &[repeated, Arg::ABSENT], &[grad])
    }
}

/// Some terms, and the shape that is left of them.
struct Reduction<'a, T: Float> {
    op: &'static str,
    x: View<'a, T>,
    shape: Shape,
}

impl<'a, T: Float> Reduction<'a, T> {
    fn new(op: &'static str, x: View<'a, T>, axes: Option<&[usize]>) -> Result<Self> {
        let mut sizes = x.shape().to_vec();
        let rank = sizes.len();
        if let Some(axes) = axes {
            require(
                op,
                "axes",
                axes,
                axes.iter().all(|&axis| axis < rank),
                format_args!("axes below the rank, {rank}"),
            )?;
            axes.iter().for_each(|&axis| sizes[axis] = 1);
        } else {
            sizes.fill(1);
        }
        Ok(Self { op, x, shape: Shape::new(op, &sizes)? })
    }

    fn check(&self, argument: &'static str, found: Shape) -> Result<()> {
        require_shape(self.op, argument, found, found == self.shape, format_args!("{:?}", self.shape))
    }

    /// The map that gives one term's share of its mean.
    fn share(&self) -> LinearCombination {
        LinearCombination { a: (self.shape.count() as f64 / self.x.shape().count().max(1) as f64) as f32, b: 0.0 }
    }

    /// `upstream`, repeated to the shape of the terms, and where their gradient goes.
    fn backward_operands<'b>(&self, upstream: View<'b, T>, grad: Option<Grad<'b, T>>) -> Result<(Arg<'b>, Arg<'b>)> {
        self.check("upstream", upstream.shape())?;
        let grad = Arg::grad("grads.x", grad);
        map::check_grads(self.op, &[Arg::input("x", self.x), Arg::input("upstream", upstream)], &[grad])?;
        Ok((Arg::input("upstream", upstream.broadcast(self.x.shape())?), grad))
    }
}
