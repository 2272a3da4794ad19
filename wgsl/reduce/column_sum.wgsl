// The sum of each channel over all rows, as for the gradient of a bias.

alias Tally = array<vec4f, 1>;

fn term_of(x: vec4f, is_real: bool) -> Tally {
    return Tally(x);
}

fn merge(a: Tally, b: Tally) -> Tally {
    return Tally(a[0] + b[0]);
}

{% if concludes %}
fn conclude(column: u32, total: Tally) {
    store_total(0, column, total[0]);
}
{% endif %}
