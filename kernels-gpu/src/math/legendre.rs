//! The polar parts of the real spherical harmonics, worked out while compiling.

const fn factorial(n: usize) -> f64 {
    if n == 0 { 1.0 } else { n as f64 * factorial(n - 1) }
}

/// By ascending power: derivative number `order` of Legendre's polynomial `l`, times the factor of harmonic `(l, ±k)`.
pub const fn legendre<const N: usize>(l: usize, k: usize, order: usize) -> [f32; N] {
    let doubled = if k == 0 { 1.0 } else { 2.0 };
    let square = doubled * (2 * l + 1) as f64 * factorial(l - k) / (4.0 * core::f64::consts::PI * factorial(l + k));
    let mut factor = 1.0;
    let mut step = 0;
    while step < 40 {
        factor = 0.5 * (factor + square / factor);
        step += 1;
    }
    let mut coefficients = [0.0; N];
    let mut term = 0;
    while 2 * term + order <= l {
        let power = l - 2 * term - order;
        let size =
            factorial(2 * l - 2 * term) / ((1 << l) as f64 * factorial(term) * factorial(l - term) * factorial(power));
        coefficients[power] = (factor * size * (1.0 - 2.0 * ((term + k) % 2) as f64)) as f32;
        term += 1;
    }
    coefficients
}
