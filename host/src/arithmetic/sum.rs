use gradiance_kernels::runtime::Identity;

use crate::call::{Arg, map, require_shape};
use crate::error::require;
use crate::{Float, Result, Shape, Tensor, View, ViewMut};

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
    fn shape(&self) -> Result<Shape> {
        let mut sizes = self.inputs.x.shape().to_vec();
        let Some(axes) = self.axes else { return Shape::new(Self::OP, &vec![1; sizes.len()]) };
        let rank = sizes.len();
        require(
            Self::OP,
            "axes",
            axes,
            axes.iter().all(|&axis| axis < rank),
            format_args!("axes below the rank, {rank}"),
        )?;
        axes.iter().for_each(|&axis| sizes[axis] = 1);
        Shape::new(Self::OP, &sizes)
    }

    fn check(&self, argument: &'static str, found: Shape) -> Result<()> {
        let shape = self.shape()?;
        require_shape(Self::OP, argument, found, found == shape, format_args!("{shape:?}"))
    }

    /// Computes the sums into a new tensor.
    pub fn forward(&self) -> Result<Tensor<T>> {
        self.inputs.x.device().produce(self.shape()?, |sums| self.forward_into(sums))
    }

    /// Computes the sums into an existing view.
    pub fn forward_into(&self, sums: ViewMut<'_, T>) -> Result<()> {
        self.check("sums", sums.shape())?;
        map::forward_summed(
            Self::OP,
            Identity::<f32>::default(),
            &[Arg::input("x", self.inputs.x)],
            &[Arg::output("sums", Some(sums))],
        )
    }

    /// Turns `upstream`, the gradient of the sums, into that of `x`.
    pub fn backward(&self, upstream: View<'_, T>, grads: SumGrads<'_, T>) -> Result<()> {
        self.check("upstream", upstream.shape())?;
        let inputs = [Arg::input("x", self.inputs.x), Arg::input("upstream", upstream)];
        let grad = [Arg::grad("grads.x", grads.x)];
        map::check_grads(Self::OP, &inputs, &grad)?;
        let repeated = Arg::input("upstream", upstream.broadcast(self.inputs.x.shape())?);
        map::forward(Self::OP, Identity::<f32>::default(), &[repeated], &grad)
    }
}
