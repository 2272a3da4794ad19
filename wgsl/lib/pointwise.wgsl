// The functions that an epilogue can chain. Each takes its tensors, then its constants.
// A gradient takes the upstream gradient `dy` first.
// The files in pointwise/ hold more, and only the kernels that call them include them.

struct Position {
    sample: u32,
    index: u32,
}

fn add(a: vec4f, b: vec4f) -> vec4f { return a + b; }
fn multiply(a: vec4f, b: vec4f) -> vec4f { return a * b; }
fn scale(x: vec4f, factor: f32) -> vec4f { return x * factor; }
fn shift(x: vec4f, offset: f32) -> vec4f { return x + offset; }

fn maximum(a: vec4f, b: vec4f) -> vec4f { return select(a, b, beats(b, a)); }
fn maximum_left(dy: vec4f, a: vec4f, b: vec4f) -> vec4f { return select(dy, vec4f(), b > a); }
fn maximum_right(dy: vec4f, a: vec4f, b: vec4f) -> vec4f { return select(vec4f(), dy, b > a); }

// Not `max`, which turns NaN into 0. As integers, the floats from -0 to -infinity are the lowest of all.
fn relu(x: vec4f) -> vec4f { return select(x, vec4f(), bitcast<vec4i>(x) <= vec4i(-0x800000)); }
fn relu_gradient(dy: vec4f, y: vec4f) -> vec4f { return select(vec4f(), dy, y > vec4f()); }

fn square(x: vec4f) -> vec4f { return x * x; }
fn square_gradient(dy: vec4f, x: vec4f) -> vec4f { return 2 * x * dy; }

// `pow` is undefined at and below zero.
fn power(x: vec4f, exponent: f32, is_odd: f32) -> vec4f {
    let size = select(pow(abs(x), vec4f(exponent)), vec4f(), x == vec4f());
    return select(size, size * sign(x), is_odd != 0);
}
fn power_gradient(dy: vec4f, x: vec4f, exponent: f32, is_odd: f32) -> vec4f {
    return dy * exponent * power(x, exponent - 1, 1 - is_odd);
}

fn root(x: vec4f, degree: f32) -> vec4f { return power(x, 1 / degree, 1); }
fn root_gradient(dy: vec4f, y: vec4f, degree: f32) -> vec4f { return dy / degree * power(y, 1 - degree, 0); }

// A blank image has no length to scale, and stays as it is.
fn inverse_norm(squares: vec4f, wanted: f32) -> vec4f {
    return select(wanted * inverseSqrt(squares), vec4f(1), squares < vec4f(1e-16));
}
fn inverse_norm_gradient(dy: vec4f, squares: vec4f, wanted: f32) -> vec4f {
    return select(-0.5 * dy * inverse_norm(squares, wanted) / squares, vec4f(), squares < vec4f(1e-16));
}

fn real_only(x: vec4f, at: Position) -> vec4f { return select(vec4f(), x, at.sample < step_state.samples); }
fn share_of_batch(x: vec4f, at: Position) -> vec4f { return real_only(x / f32(step_state.samples), at); }

fn per_deviation(x: vec4f, variance: vec4f, eps: f32) -> vec4f { return x * inverseSqrt(variance + eps); }

// The mean comes off first: folded into the bias, it would cancel the digits of x.
fn normalise(x: vec4f, mean: vec4f, variance: vec4f, weight: vec4f, bias: vec4f, eps: f32) -> vec4f {
    return (x - mean) * per_deviation(weight, variance, eps) + bias;
}

// Padding samples are zeroed, or they could grow from layer to layer until they overflow.
fn batch_norm(x: vec4f, mean: vec4f, variance: vec4f, weight: vec4f, bias: vec4f, eps: f32, at: Position) -> vec4f {
    return real_only(normalise(x, mean, variance, weight, bias, eps), at);
}

// `total` sums dy over the channel, and `slope` sums dy * (x - mean) / variance.
fn batch_norm_gradient(
    dy: vec4f, x: vec4f, mean: vec4f, gain: vec4f, total: vec4f, slope: vec4f, pixels: u32, at: Position,
) -> vec4f {
    let share = 1 / f32(step_state.samples * pixels);
    return real_only(gain * (dy - (total + (x - mean) * slope) * share), at);
}
