// Caffe's running statistics are sums, in which each earlier batch fades by exp(log_kept) a step, over the
// total of their weights. That total starts at weight_total.

{% include "norm/blend.wgsl" %}

// (exp(x) - 1) / x, which near 0 would lose its digits.
fn growth(x: f32) -> f32 {
    if x > -0.1 {
        return 1 + x * (1.0 / 2 + x * (1.0 / 6 + x / 24));
    }
    return (exp(max(x, -80)) - 1) / x;
}

// This batch's weight of 1, over the total.
fn batch_share() -> f32 {
    let batches = f32(step_state.number + 1);
    let faded = batches * log_kept;
    return 1 / (weight_total * exp(max(faded, -80)) + batches * growth(faded) / growth(log_kept));
}
