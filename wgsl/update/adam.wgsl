// Adam: the gradient's running mean over its running root mean square, both corrected for their zero start.

{% include "update/optimizer.wgsl" %}

// 1 - beta^t. Near 0 that difference would cancel its digits, so a series takes over.
fn correction(log_beta: f32) -> f32 {
    let x = -log_beta * f32(earlier_updates() + 1);
    return select(1 - exp(-min(x, 80)), x * (1 - x / 2 * (1 - x / 3 * (1 - x / 4 * (1 - x / 5)))), x < 0.1);
}

fn descent(rate: f32) -> vec4f {
    mean = BETA1 * mean + (1 - BETA1) * gradient;
    square = BETA2 * square + (1 - BETA2) * gradient * gradient;
    let boost = inverseSqrt(correction(LOG_BETA2));
    let spread = sqrt(square) * boost + EPS * select(1, boost, EPS_FIRST);
    return rate * mean / correction(LOG_BETA1) / spread;
}
