// Calls `element(row, column)` once for each of ROWS x COLUMNS vectors.

{% if launch.kernel.partials %}
// The kernel also starts a column reduction, so each invocation takes a run of elements down one column.
fn first_term(row: u32) -> u32 {
    return row * RUN_TERMS;
}

fn take(row: u32, term: u32, column: u32) {
    element(term, column);
}

fn finish(row: u32, column: u32, total: Tally) {
    store_partial(row, column, total);
}

{% set tally_vectors = launch.kernel.partials.tensor.shape[1] %}
{% include "reduce/teams.wgsl" %}
{% else %}
fn run(workgroup: u32, thread: u32) {
{% if BY_ROW %}
    // Software adapters: invocations differ only in their row and walk RUN columns together,
    // so per-channel operands are loaded once for all SIMD lanes.
    const RUNS_PER_ROW = (COLUMNS + RUN - 1) / RUN;
    let row = workgroup / RUNS_PER_ROW * WORKGROUP_SIZE + thread;
    let first = workgroup % RUNS_PER_ROW * RUN;
    if row < ROWS {
        for (var column = first; column < min(first + RUN, rolled(COLUMNS)); column++) {
            element(row, column);
        }
    }
{% else %}
    // GPUs: neighbouring invocations take neighbouring vectors, so their accesses coalesce.
    let index = workgroup * WORKGROUP_SIZE + thread;
    if index < ROWS * COLUMNS {
        element(index / COLUMNS, index % COLUMNS);
    }
{% endif %}
}
{% endif %}
