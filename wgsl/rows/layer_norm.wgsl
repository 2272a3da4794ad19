// Gives each row of x (ROWS, CHANNELS) mean 0 and variance 1, and keeps its factor in gain (ROWS, 1).
// The variance takes a pass of its own, so that a large mean cancels none of it.

{% include "rows/rows.wgsl" %}

fn rewrite(row: u32, member: u32) {
    var sums = vec4f();
    for (var column = member; column < rolled(COLUMNS); column += TEAM_SIZE) {
        sums += load_x(row, column);
    }
    let mean = row_sum(sums) / CHANNELS;

    var squares = vec4f();
    for (var column = member; column < rolled(COLUMNS); column += TEAM_SIZE) {
        let centred = inside_row(load_x(row, column) - mean, column, 0);
        squares += centred * centred;
    }
    let gain = inverseSqrt(row_sum(squares) / CHANNELS + EPSILON);

    if has_row && member == 0 {
        store_gain(row, 0, vec4f(gain));
    }
    for (var column = member; has_row && column < rolled(COLUMNS); column += TEAM_SIZE) {
        emit(row, column, (load_x(row, column) - mean) * gain);
    }
}
