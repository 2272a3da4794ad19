// One level of merging a column reduction's partial results: earlier [TERM_COUNT, vectors of a Tally, C].
// The last level has one run, and `concludes`.

{% include "reduce/tally.wgsl" %}

fn first_term(row: u32) -> u32 {
    return row * RUN_TERMS;
}

fn take(row: u32, term: u32, column: u32) {
    tally = merge(tally, Tally(
{% for vector in range(reduction.tally_vectors) %}
        load_earlier(term * {{ reduction.tally_vectors }} + {{ vector }}, column),
{% endfor %}
    ));
}

fn finish(row: u32, column: u32, total: Tally) {
    {{ "conclude(column, total)" if concludes else "store_partial(row, column, total)" }};
}

{% set tally_vectors = reduction.tally_vectors %}
{% include "reduce/teams.wgsl" %}
