// What the rows of gpuconv/ops/functions.py may call. None of these loses a NaN, as `min` and `max` would.

fn truth(condition: vec4<bool>) -> vec4f { return select(vec4f(), vec4f(1), condition); }
fn only_where(condition: vec4<bool>, x: vec4f) -> vec4f { return select(vec4f(), x, condition); }
fn zero_where(condition: vec4<bool>, x: vec4f) -> vec4f { return select(x, vec4f(), condition); }

// As integers, the floats from -0 to -infinity are the lowest of all.
fn rectified(x: vec4f) -> vec4f { return zero_where(bitcast<vec4i>(x) <= vec4i(-0x800000), x); }

// `value`, times `slope` where x is not positive.
fn sloped(value: vec4f, x: vec4f, slope: vec4f) -> vec4f { return select(value * slope, value, x > vec4f()); }

// Where the bounds cross, `high` wins.
fn clipped(x: vec4f, low: vec4f, high: vec4f) -> vec4f { return select(min(max(x, low), high), x, is_nan(x)); }

fn ramp(x: vec4f) -> vec4f { return clipped(x + 3, vec4f(), vec4f(6)) / 6; }
fn ramp_slope(x: vec4f) -> vec4f { return only_where(abs(x) < vec4f(3), vec4f(1.0 / 6)); }

// WGSL's pow is undefined at and below zero.
fn size_pow(x: vec4f, exponent: vec4f) -> vec4f { return zero_where(x == vec4f(), pow(abs(x), exponent)); }

fn c_pow(a: vec4f, b: vec4f) -> vec4f {
    let size = select(pow(abs(a), b), zero_where(b > vec4f(), 1 / abs(a)), a == vec4f());
    // The root of a negative number is NaN.
    let negative = select(sqrt(a), select(-size, size, fract(b / 2) == vec4f()), fract(b) == vec4f());
    return select(select(select(size, negative, a < vec4f()), a + b, is_nan(a) | is_nan(b)), vec4f(1), b == vec4f());
}

fn logistic(x: vec4f) -> vec4f {
    let small = bounded_exp(-abs(x));
    return select(small, vec4f(1), x > vec4f()) / (1 + small);
}

// Metal's tanh overflows. Past 10 it is 1 to the last bit. Near 0, drivers lose digits that a series keeps.
fn bounded_tanh(x: vec4f) -> vec4f {
    let far = tanh(clamp(x, vec4f(-10), vec4f(10)));
    return select(far, x * (1 - x * x / 3), (abs(x) < vec4f(0.02)) | is_nan(x));
}

// For x up to 0.
fn exp_minus_one(x: vec4f) -> vec4f { return select(bounded_exp(x) - 1, x * (1 + x / 2), x > vec4f(-0.002)); }

fn log_one_plus_exp(x: vec4f) -> vec4f {
    let small = bounded_exp(-abs(x));
    return rectified(x) + select(log(1 + small), small * (1 - small / 2), small < vec4f(0.002));
}

// tanh(log(1 + exp(x))), with one exponential.
fn mish_gate(x: vec4f) -> vec4f {
    let grown = bounded_exp(clipped(x, vec4f(LOWEST), vec4f(20)));
    let excess = grown * (grown + 2);
    return excess / (excess + 2);
}

// 1 - erf(|x|), within 1.5e-7: formula 7.1.26 of Abramowitz and Stegun.
fn erf_tail(x: vec4f) -> vec4f {
    let t = 1 / (1 + 0.3275911 * abs(x));
    let series = 0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429)));
    return t * series * bounded_exp(-x * x);
}

fn erf(x: vec4f) -> vec4f {
    return select(sign(x) * (1 - erf_tail(x)), 1.128379167 * x * (1 - x * x / 3), abs(x) < vec4f(0.04));
}

fn normal_below(x: vec4f) -> vec4f {
    let tail = erf_tail(x * 0.707106781) / 2;
    return select(tail, 1 - tail, x > vec4f());
}

// (1 + tanh(u)) / 2 is logistic(2u), which keeps its digits in the negative tail.
fn gelu_gate(x: vec4f) -> vec4f { return logistic(1.595769122 * x * (1 + 0.044715 * x * x)); }
fn gelu_gate_slope(x: vec4f) -> vec4f {
    return gelu_gate(x) * (1 - gelu_gate(x)) * 1.595769122 * (1 + 0.134145 * x * x);
}

// What an infinite divisor leaves is the whole of `a`.
fn truncated_rest(a: vec4f, b: vec4f) -> vec4f {
    let quotient = trunc(a / b);
    return select(a - quotient * b, a, quotient == vec4f());
}

fn floored_rest(a: vec4f, b: vec4f) -> vec4f {
    let rest = truncated_rest(a, b);
    return select(rest, rest + b, sign(rest) * sign(b) < vec4f());
}
