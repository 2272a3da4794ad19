// The softmax, or its LOGARITHM, along each row of x (ROWS, CHANNELS).
// Values are measured from the row's largest, so that no exponential overflows.

{% include "rows/rows.wgsl" %}

fn rewrite(row: u32, member: u32) {
    var largest = vec4f(LOWEST);
    for (var column = member; column < rolled(COLUMNS); column += TEAM_SIZE) {
        let x = inside_row(load_x(row, column), column, LOWEST);
        largest = select(largest, x, beats(x, largest));
    }
    let top = row_max(largest);

    var powers = vec4f();
    for (var column = member; column < rolled(COLUMNS); column += TEAM_SIZE) {
        powers += inside_row(bounded_exp(load_x(row, column) - top), column, 0);
    }
    let total = row_sum(powers);

    for (var column = member; has_row && column < rolled(COLUMNS); column += TEAM_SIZE) {
        let lowered = load_x(row, column) - top;
        emit(row, column, {{ "lowered - log(total)" if LOGARITHM else "bounded_exp(lowered) / total" }});
    }
}
