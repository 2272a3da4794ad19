// Declares each tensor `x` of a kernel, and the only functions that touch it:
//   load_x(row, column), x_at(index)   one vector, by position or by flat index
//   x_stored(index), x_decoded(bits)   the two halves of x_at, so that work can overlap the load
//   store_x(row, column, value)        zeroes the lanes past the last channel
// They hide windows, pages and the stored type from the kernel.

{% include "lib/storage.wgsl" %}

{% if poisoned %}
// Shaders run without bounds checks. Here an access out of range turns all that follows into NaN.
var<private> has_strayed: bool;

fn spoiled(value: vec4f) -> vec4f {
    return select(value, bitcast<vec4f>(vec4u(0x7fc00000 + step_state.zero)), has_strayed);
}
{% endif %}

{% set slots = namespace(next=2 if sliced else 1) %}
{% for name, binding in launch.bindings.items() %}
{% set tensor = binding.tensor %}
{% set vector = "vec4u" if tensor.scalar == "u32" else "vec4f" %}
{% set last = pages[name] - 1 %}
{% for page in range(pages[name]) %}
@group(0) @binding({{ slots.next }})
var<storage, {{ "read_write" if binding.writes else "read" }}> {{ name }}_page{{ page }}: array<Stored_{{ tensor.scalar }}>;
{% set slots.next = slots.next + 1 %}
{% endfor %}

fn place_in_{{ name }}(index: u32) -> u32 {
{% if sliced and tensor.vectors > page_vectors %}
    let start = slice.start_of_{{ name }};
    let place = max(index, start) - start;
{% else %}
    let place = index;
{% endif %}
{% if poisoned %}
    let bound = {{ last * page_vectors }} + arrayLength(&{{ name }}_page{{ last }});
    has_strayed = has_strayed || index >= {{ tensor.vectors }} || place >= bound;
    return min(place, bound - 1);
{% else %}
    return place;
{% endif %}
}

{% if binding.reads %}
alias Stored_{{ name }} = Stored_{{ tensor.scalar }};

fn {{ name }}_stored(index: u32) -> Stored_{{ name }} {
    let place = place_in_{{ name }}(index);
{% for page in range(last) %}
    if place < {{ (page + 1) * page_vectors }} {
        return {{ name }}_page{{ page }}[place - {{ page * page_vectors }}];
    }
{% endfor %}
    return {{ name }}_page{{ last }}[place - {{ last * page_vectors }}];
}

fn {{ name }}_decoded(stored: Stored_{{ name }}) -> {{ vector }} {
    return {{ "spoiled" if poisoned and vector == "vec4f" }}(decode_{{ tensor.scalar }}(stored));
}

fn {{ name }}_at(index: u32) -> {{ vector }} {
    return {{ name }}_decoded({{ name }}_stored(index));
}

fn load_{{ name }}(row: u32, column: u32) -> {{ vector }} {
    return {{ name }}_at(row * {{ tensor.columns }} + {{ binding.first_column }} + column);
}
{% endif %}

{% if binding.writes %}
fn store_{{ name }}(row: u32, column: u32, value: vec4f) {
    let place = place_in_{{ name }}(row * {{ tensor.columns }} + {{ binding.first_column }} + column);
{% if tensor.channels % 4 %}
    let clean = select(vec4f(), value, channels_of({{ binding.first_column }} + column) < vec4u({{ tensor.channels }}));
{% else %}
    let clean = value;
{% endif %}
    let stored = encode_{{ tensor.scalar }}({{ "spoiled(clean)" if poisoned else "clean" }});
{% for page in range(last) %}
    if place < {{ (page + 1) * page_vectors }} {
        {{ name }}_page{{ page }}[place - {{ page * page_vectors }}] = stored;
    } else
{% endfor %}
    {
        {{ name }}_page{{ last }}[place - {{ last * page_vectors }}] = stored;
    }
}
{% endif %}
{% endfor %}

{% for name in launch.discarded %}
fn store_{{ name }}(row: u32, column: u32, value: vec4f) {}
{% endfor %}

fn channels_of(column: u32) -> vec4u {
    return column * 4 + vec4u(0, 1, 2, 3);
}
