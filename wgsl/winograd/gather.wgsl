// Spread -> plain, by the transposed matrix. An element emits the first STRIDE values of one tile.
// Where tiles overlap, the ones before it add their tails.

{% include "winograd/tiles.wgsl" %}

fn point_value(at: Place, back: u32, point: u32, column: u32) -> vec4f {
    let tile = at.position - back;
    return select(vec4f(), load_x(spread_row(at, min(tile, TILES - 1), point), column), (back == 0 && POSITIONS == TILES) || tile < TILES);
}

fn element(row: u32, column: u32) {
    let at = place_of(row);
    var sums = array<vec4f, STRIDE>();
{% for first in range(0, MATRIX[0] | length, STRIDE) %}
{% for weights in MATRIX %}
    {
        let value = point_value(at, {{ first // STRIDE }}, {{ loop.index0 }}, column);
{% for weight in weights[first : first + STRIDE] %}
{% if weight %}
        sums[{{ loop.index0 }}] += {{ weight }} * value;
{% endif %}
{% endfor %}
    }
{% endfor %}
{% endfor %}
{% for step in range(STRIDE) %}
    if (OFFSET == 0 && LENGTH % STRIDE == 0) || along(at, {{ step }}) < LENGTH {
        emit(plain_row(at, along(at, {{ step }})), column, sums[{{ step }}]);
    }
{% endfor %}
}
