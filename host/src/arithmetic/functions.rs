//! Functions of one operand and of two, lane by lane.

use gradiance_kernels::arithmetic as kernels;

use crate::{Float, Result};

/// What [`Unary`] computes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum UnaryFunction {
    /// `−x`.
    Negate,
    /// `|x|`, with no gradient at 0.
    Abs,
    /// `x²`.
    Square,
    /// `√x`: NaN below 0, and with no gradient at 0.
    Sqrt,
    /// `eˣ`.
    Exp,
    /// The natural logarithm: −∞ at 0, and NaN below.
    Log,
    /// The sine of radians, accurate up to `|x|` of a million.
    Sin,
    /// The cosine of radians, accurate up to `|x|` of a million.
    Cos,
    /// The hyperbolic tangent.
    Tanh,
    /// `ln(1 + eˣ)`, which does not overflow.
    Softplus,
    /// `max(x, 0)`, with no gradient at 0.
    Relu,
}

choices!(UnaryFunction {
    Negate = "negate",
    Abs = "abs",
    Square = "square",
    Sqrt = "sqrt",
    Exp = "exp",
    Log = "log",
    Sin = "sin",
    Cos = "cos",
    Tanh = "tanh",
    Softplus = "softplus",
    Relu = "relu",
});

per_element! {
    /// A [`UnaryFunction`] of each lane of `x`; NaN stays NaN. `x` gets a gradient.
    ///
    /// # Examples
    /// ```
    /// # use gradiance::*;
    /// use gradiance::arithmetic::*;
    /// let x = Device::cpu().upload(&[4.0, 9.0], [2])?;
    /// let op = Unary::new(UnaryInputs { x: x.view() }).function(UnaryFunction::Sqrt);
    /// assert_eq!(op.forward()?.to_vec()?, [2.0, 3.0]);
    /// # Ok::<(), Error>(())
    /// ```
    pub struct Unary<T> as "unary" -> value: T;
    inputs UnaryInputs {
        /// The operand.
        x: T,
    }
    options {
        /// What to compute.
        function: UnaryFunction = UnaryFunction::Negate,
    }
    grads UnaryGrads { x: T }
}

impl<T: Float> Unary<'_, T> {
    fn map(&self) -> Result<kernels::Unary> {
        Ok(match self.function {
            UnaryFunction::Negate => kernels::Unary::NEGATE,
            UnaryFunction::Abs => kernels::Unary::ABS,
            UnaryFunction::Square => kernels::Unary::SQUARE,
            UnaryFunction::Sqrt => kernels::Unary::SQRT,
            UnaryFunction::Exp => kernels::Unary::EXP,
            UnaryFunction::Log => kernels::Unary::LOG,
            UnaryFunction::Sin => kernels::Unary::SIN,
            UnaryFunction::Cos => kernels::Unary::COS,
            UnaryFunction::Tanh => kernels::Unary::TANH,
            UnaryFunction::Softplus => kernels::Unary::SOFTPLUS,
            UnaryFunction::Relu => kernels::Unary::RELU,
        })
    }
}

/// What [`Binary`] computes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum BinaryFunction {
    /// `x − y`.
    Subtract,
    /// `x / y`.
    Divide,
    /// `xʸ`, with `x⁰ = 1`. A negative `x` needs a whole `y`, whose gradient is then NaN. At `x = 0` there are no
    /// gradients, but for that of `x¹`.
    Power,
    /// The lesser, or NaN if either is. Equal operands each get half the gradient.
    Minimum,
    /// The greater, or NaN if either is. Equal operands each get half the gradient.
    Maximum,
}

choices!(BinaryFunction {
    Subtract = "subtract",
    Divide = "divide",
    Power = "power",
    Minimum = "minimum",
    Maximum = "maximum",
});

per_element! {
    /// A [`BinaryFunction`] of `x` and `y`, lane by lane. Both inputs get gradients.
    ///
    /// # Examples
    /// ```
    /// # use gradiance::*;
    /// use gradiance::arithmetic::*;
    /// let cpu = Device::cpu();
    /// let (x, y) = (cpu.upload(&[1.0, 2.0], [2])?, cpu.upload(&[4.0], [1])?);
    /// let op = Binary::new(BinaryInputs { x: x.view(), y: y.view() }).function(BinaryFunction::Divide);
    /// assert_eq!(op.forward()?.to_vec()?, [0.25, 0.5]);
    /// # Ok::<(), Error>(())
    /// ```
    pub struct Binary<T> as "binary" -> value: T;
    inputs BinaryInputs {
        /// The first operand.
        x: T,
        /// The second operand.
        y: T,
    }
    options {
        /// What to compute.
        function: BinaryFunction = BinaryFunction::Subtract,
    }
    grads BinaryGrads { x: T, y: T }
}

impl<T: Float> Binary<'_, T> {
    fn map(&self) -> Result<kernels::Binary> {
        Ok(match self.function {
            BinaryFunction::Subtract => kernels::Binary::SUBTRACT,
            BinaryFunction::Divide => kernels::Binary::DIVIDE,
            BinaryFunction::Power => kernels::Binary::POWER,
            BinaryFunction::Minimum => kernels::Binary::MINIMUM,
            BinaryFunction::Maximum => kernels::Binary::MAXIMUM,
        })
    }
}
