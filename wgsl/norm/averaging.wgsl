// Caffe's running statistics are sums, in which each earlier batch fades by exp(LOG_KEPT) a step, over the
// total of their weights. That total starts at WEIGHT_TOTAL.

// (exp(x) - 1) / x, which near 0 would lose its digits.
fn growth(x: f32) -> f32 {
    if x > -0.1 {
        return 1 + x * (1.0 / 2 + x * (1.0 / 6 + x / 24));
    }
    return (exp(max(x, -80)) - 1) / x;
}

// This batch's weight of 1, over the total.
fn share_of_total() -> f32 {
    let batches = f32(step_state.number + 1);
    let faded = batches * LOG_KEPT;
    return 1 / (WEIGHT_TOTAL * exp(max(faded, -80)) + batches * growth(faded) / growth(LOG_KEPT));
}
