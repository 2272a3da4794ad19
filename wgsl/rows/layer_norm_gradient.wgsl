// The gradient of layer_norm.wgsl, from its results y (ROWS, CHANNELS) and gain (ROWS, 1), and y's gradient dy.

{% include "rows/rows.wgsl" %}

fn rewrite(row: u32, member: u32) {
    var sums = vec4f();
    var products = vec4f();
    for (var column = member; column < rolled(COLUMNS); column += TEAM_SIZE) {
        let dy = load_dy(row, column);
        sums += dy;
        products += dy * load_y(row, column);
    }
    let mean = row_sum(sums) / CHANNELS;
    let slope = row_sum(products) / CHANNELS;

    let gain = load_gain(row, 0).x;
    for (var column = member; has_row && column < rolled(COLUMNS); column += TEAM_SIZE) {
        emit(row, column, gain * (load_dy(row, column) - mean - load_y(row, column) * slope));
    }
}
