// Picks from each row of x (ROWS, SIZE) the values at that row of `places`. An element is four picks.

{% include "lib/elements.wgsl" %}

fn element(row: u32, column: u32) {
    let wanted = load_places(row, column);
    let place = min(vec4u(max(wanted, vec4f())), vec4u(SIZE - 1));
    let value = vec4f(
{% for lane in "xyzw" %}
        load_x(row, place.{{ lane }} / 4)[place.{{ lane }} % 4],
{% endfor %}
    );
    // A place that does not exist gives NaN, which stops a run. WGSL has no literal for one.
    let nan = bitcast<vec4f>(vec4u(0x7fc00000 + step_state.zero));
    emit(row, column, select(nan, value, vec4f(place) == wanted));
}
