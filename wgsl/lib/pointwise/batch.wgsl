// What treats the samples of a batch together. Those that only pad a short batch count nowhere.

fn scale(x: vec4f, factor: f32) -> vec4f { return x * factor; }

fn real_or(x: vec4f, filler: f32, at: Position) -> vec4f { return select(vec4f(filler), x, at.is_real); }
fn share_of_batch(x: vec4f, at: Position) -> vec4f { return real_or(x / f32(step_state.samples), 0, at); }

fn per_deviation(x: vec4f, variance: vec4f, eps: f32) -> vec4f { return x * inverseSqrt(variance + eps); }

// The mean comes off first: folded into the bias, it would cancel the digits of x.
fn batch_norm(x: vec4f, mean: vec4f, variance: vec4f, weight: vec4f, bias: vec4f, eps: f32) -> vec4f {
    return (x - mean) * per_deviation(weight, variance, eps) + bias;
}

// `total` sums dy over the channel, and `slope` sums dy * (x - mean) / variance.
fn batch_norm_gradient(
    dy: vec4f, x: vec4f, mean: vec4f, gain: vec4f, total: vec4f, slope: vec4f, pixels: u32, at: Position,
) -> vec4f {
    let share = 1 / f32(step_state.samples * pixels);
    return real_or(gain * (dy - (total + (x - mean) * slope) * share), 0, at);
}
