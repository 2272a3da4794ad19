// The gradient of gather.wgsl, from dy and places (ROWS, PICKS). An element is four of the values that could
// have been picked. It looks through its row's picks, so no two invocations add to one place.

{% include "lib/elements.wgsl" %}

fn element(row: u32, column: u32) {
    let own = vec4f(channels_of(column));
    var sum = vec4f();
    for (var pick = 0u; pick < rolled(PICK_COLUMNS); pick++) {
        // The lanes past the last pick hold a gradient of zero.
        let places = load_places(row, pick);
        let dy = load_dy(row, pick);
{% for lane in range([PICKS, 4] | min) %}
        sum += select(vec4f(), vec4f(dy[{{ lane }}]), own == vec4f(places[{{ lane }}]));
{% endfor %}
    }
    emit(row, column, sum);
}
