// One level of a sum: x [outer, TERM_COUNT, INNER] -> [outer, RUNS, INNER], in vectors.

alias Tally = array<vec4f, 1>;

fn merge(a: Tally, b: Tally) -> Tally {
    return Tally(a[0] + b[0]);
}

fn first_term(row: u32) -> u32 {
    return row / INNER_ROWS % RUNS * RUN_TERMS;
}

fn take(row: u32, term: u32, column: u32) {
    let outer = row / INNER_ROWS / RUNS;
    tally[0] += x_at((outer * TERM_COUNT + term) * INNER + row % INNER_ROWS * COLUMNS + column);
}

fn finish(row: u32, column: u32, sum: Tally) {
    emit(row, column, {{ "vec4f(lane_sum(sum[0]))" if ACROSS_LANES else "sum[0]" }} * FACTOR);
}

{% set tally_vectors = 1 %}
{% include "reduce/teams.wgsl" %}
