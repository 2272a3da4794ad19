// The two sums that batch norm's gradients need, as a column reduction, and all that follows from them for
// each channel: the gradients of the weight and the bias, and two factors of the input's gradient.

alias Tally = array<vec4f, 2>;

// Padding samples have no upstream gradient, and so add nothing.
fn term_of(dy: vec4f, x: vec4f, mean: vec4f, is_real: bool) -> Tally {
    return Tally(dy, dy * (x - mean));
}

fn merge(a: Tally, b: Tally) -> Tally {
    return Tally(a[0] + b[0], a[1] + b[1]);
}

{% if concludes %}
fn conclude(column: u32, total: Tally) {
    let variance = load_variance(0, column) + EPSILON;
    store_weight_gradient(0, column, total[1] * inverseSqrt(variance));
    store_bias_gradient(0, column, total[0]);
    store_gain(0, column, load_weight(0, column) * inverseSqrt(variance));
    store_slope(0, column, total[1] / variance);
}
{% endif %}
