// A column reduction's own functions, and how its partial results are stored: a Tally's vectors are rows.

{% include reduction.shader %}

{% if not concludes %}
fn store_partial(number: u32, column: u32, total: Tally) {
    let row = ({{ launch.kernel.partials.first if launch.kernel.partials else 0 }} + number) * {{ reduction.tally_vectors }};
{% for vector in range(reduction.tally_vectors) %}
    store_partials(row + {{ vector }}, column, total[{{ vector }}]);
{% endfor %}
}
{% endif %}
