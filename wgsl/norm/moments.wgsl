// Each channel's mean and variance, as a column reduction. A Tally holds the count, the mean and the sum of
// squared deviations from it. Chan's rule merges two, so that a large mean cancels none of the variance.

alias Tally = array<vec4f, 3>;

// The padding of a short batch counts for nothing.
fn term_of(x: vec4f, is_real: bool) -> Tally {
    return Tally(vec4f(f32(is_real)), x, vec4f());
}

fn merge(a: Tally, b: Tally) -> Tally {
    let count = a[0].x + b[0].x;
    let share = b[0].x / max(count, 1);
    let gap = b[1] - a[1];
    return Tally(vec4f(count), a[1] + share * gap, a[2] + b[2] + a[0].x * share * gap * gap);
}

{% if concludes %}
fn conclude(column: u32, total: Tally) {
    store_mean(0, column, total[1]);
    store_variance(0, column, total[2] / max(total[0].x, 1));
}
{% endif %}
