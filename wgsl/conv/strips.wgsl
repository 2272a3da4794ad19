// Strips of STRIP neighbouring positions in one row, numbered across the batch.

{% include "lib/window.wgsl" %}
{% include "lib/elements.wgsl" %}

fn first_position(strip: u32) -> u32 {
    return strip / STRIPS_PER_ROW * GRID.x + strip % STRIPS_PER_ROW * STRIP;
}

// A row's last strip may be short.
fn has_position(strip: u32, place: u32) -> bool {
    return GRID.x % STRIP == 0 || strip % STRIPS_PER_ROW * STRIP + place < GRID.x;
}

fn pixel_at(corner: Point, reach: Point, column: u32) -> vec4f {
    return select(vec4f(), load_x(source_row(corner, reach), column), is_inside(corner, reach));
}

// What one row of the filter meets at each place of a strip: `under[place][tap]`.
// Places that meet the same pixel share its load.
fn pixels_under(strip: u32, tap_row: u32, column: u32) -> array<array<vec4f, {{ TAPS[0] or 1 }}>, STRIP> {
    let corner = corner_of(first_position(strip));
    let down = i32(tap_row) * DILATION.y;
    var under = array<array<vec4f, {{ TAPS[0] or 1 }}>, STRIP>();
{% set loaded = [] %}
{% for place in range(STRIP) %}
{% for tap in range(TAPS[0]) %}
{% set across = place * STRIDE[0] + tap * DILATION[0] %}
{% if across not in loaded %}
    let pixel{{ loaded | length }} = pixel_at(corner, Point(vec2i({{ across }}, down), down * SOURCE.x + {{ across }}), column);
{% set _ = loaded.append(across) %}
{% endif %}
    under[{{ place }}][{{ tap }}] = pixel{{ loaded.index(across) }};
{% endfor %}
{% endfor %}
    return under;
}
