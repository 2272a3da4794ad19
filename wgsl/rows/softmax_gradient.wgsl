// The gradient of a softmax, or of its LOGARITHM, from its result y and that one's gradient dy (ROWS, CHANNELS).

{% include "rows/rows.wgsl" %}

fn rewrite(row: u32, member: u32) {
    var terms = vec4f();
    for (var column = member; column < rolled(COLUMNS); column += TEAM_SIZE) {
        terms += load_dy(row, column){{ "" if LOGARITHM else " * load_y(row, column)" }};
    }
    let total = row_sum(terms);

    for (var column = member; has_row && column < rolled(COLUMNS); column += TEAM_SIZE) {
        let dy = load_dy(row, column);
        let y = load_y(row, column);
        emit(row, column, {{ "dy - bounded_exp(y) * total" if LOGARITHM else "y * (dy - total)" }});
    }
}
