// Draws maps as a grid of tiles, straight from the tensor's buffer: values [rows, channels] -> pixels.
// An invocation finds its pixel's tile and cell, reads the value there and looks up its colour.
// Dawn's device checks no index, so each one that the host's numbers lead to is clamped here.

alias Word = u32;
{% include "viewer/maps.wgsl" %}
@group(0) @binding(2) var<storage, read> statistics: Statistics;

// The members of Look in viewer/ui/palettes.py. Each but AUTOMATIC and PICTURE has a row in `palettes`.
{% for look in looks %}
const {{ look.name }} = {{ look.value }}u;
{% endfor %}

// Lengths are in the target's pixels.
struct Mosaic {
    origin: vec2f,
    tile: vec2f,
    gap: f32,
    radius: f32,
    across: u32,
    first: u32,  // The channel of the first tile.
    count: u32,
    look: u32,
    own_scale: f32,  // From 0, where colours span the layer's values, to 1, where they span the channel's.
}
@group(1) @binding(0) var<uniform> mosaic: Mosaic;
@group(1) @binding(1) var palettes: texture_2d<f32>;

const NOT_FINITE = vec4f(0, 1, 0.4, 1);
const MOST_TAPS = 3.0;

// One triangle that covers the target. The scissor rectangle cuts the mosaic out of it.
@vertex
fn cover(@builtin(vertex_index) corner: u32) -> @builtin(position) vec4f {
    return vec4f(f32(corner & 1) * 4 - 1, f32(corner >> 1) * 4 - 1, 0, 1);
}

fn shade(look: u32, level: f32) -> vec4f {
    return textureLoad(palettes, vec2u(min(u32(saturate(level) * 256), 255), min(look, CATEGORIES)), 0);
}

fn span(extremes: Extremes) -> vec2f {
    return vec2f(-float_of(extremes.lowest), float_of(extremes.highest));
}

fn range_of(channel: u32) -> vec2f {
    return (1 - mosaic.own_scale) * span(statistics.whole) + mosaic.own_scale * span(statistics.channels[channel]);
}

fn rising(value: f32, range: vec2f) -> f32 {
    return (value - range.x) / max(range.y - range.x, 1e-30);
}

fn centred(value: f32, range: vec2f) -> f32 {
    return 0.5 + 0.5 * value / max(max(-range.x, range.y), 1e-30);
}

fn row_of(cell: vec2u) -> u32 {
    let within = cell % maps.window;
    let patch_at = cell / maps.window;
    let input = patch_at.y * maps.patches.x + patch_at.x;
    return select(maps.rows, (within.y * maps.window.x + within.x) * maps.depth + input, input < maps.depth);
}

fn stored(index: u32) -> f32 {
    return values[min(index, arrayLength(&values) - 1)];
}

fn cell_colour(channel: u32, cell: vec2u, look: u32, range: vec2f) -> vec4f {
    let row = row_of(cell);
    if row >= maps.rows {
        return vec4f();
    }
    let at = row * maps.stride + channel;
    if maps.in_colour != 0 {
        let rgb = vec3f(stored(at + maps.colours.r), stored(at + maps.colours.g), stored(at + maps.colours.b));
        let weights = vec3f(centred(rgb.r, range), centred(rgb.g, range), centred(rgb.b, range));
        return vec4f(select(weights, rgb, look == PICTURE), 1);
    }
    let value = stored(at);
    if !is_finite(value) {
        return NOT_FINITE;
    }
    if look == CATEGORIES {
        return textureLoad(palettes, vec2u(u32(value) % 256, CATEGORIES), 0);
    }
    return shade(look, select(rising(value, range), centred(value, range), look == DIVERGING));
}

// A tile with fewer pixels than cells takes the mean of a few, or it would shimmer.
fn map_colour(channel: u32, pixel: vec2f, range: vec2f) -> vec4f {
    var look = mosaic.look;
    if look == AUTOMATIC {
        look = select(SEQUENTIAL, DIVERGING, float_of(statistics.whole.lowest) > 0);
    }
    let cells = maps.window * maps.patches;
    let cells_per_pixel = vec2f(cells) / mosaic.tile;
    let taps = u32(clamp(round(cells_per_pixel.x), 1, MOST_TAPS));
    var sum = vec4f();
    for (var tap = 0u; tap < taps * taps; tap++) {
        let offset = (vec2f(vec2u(tap % taps, tap / taps)) + 0.5) / f32(taps) - 0.5;
        let cell = min(vec2u((pixel + offset) * cells_per_pixel), cells - 1);
        sum += cell_colour(channel, cell, look, range);
    }
    return sum / f32(taps * taps);
}

fn value_at(channel: u32, cell: vec2f) -> f32 {
    let row = row_of(vec2u(clamp(cell, vec2f(), vec2f(maps.window - 1))));
    return stored(min(row, maps.rows - 1) * maps.stride + channel);
}

// A coarse map, smoothed to lie over the picture. Only what is above zero glows.
fn heat_colour(channel: u32, pixel: vec2f, range: vec2f) -> vec4f {
    let point = pixel / mosaic.tile * vec2f(maps.window) - 0.5;
    let corner = floor(point);
    let share = point - corner;
    let above = mix(value_at(channel, corner), value_at(channel, corner + vec2f(1, 0)), share.x);
    let below = mix(value_at(channel, corner + vec2f(0, 1)), value_at(channel, corner + 1), share.x);
    return shade(HEAT, rising(mix(above, below, share.y), vec2f(0, range.y)));
}

// How much of a pixel lies inside its tile's rounded corners.
fn coverage(pixel: vec2f) -> f32 {
    let beyond = abs(pixel - mosaic.tile / 2) - mosaic.tile / 2 + mosaic.radius;
    return saturate(mosaic.radius + 0.5 - length(max(beyond, vec2f())));
}

@fragment
fn paint(@builtin(position) position: vec4f) -> @location(0) vec4f {
    let point = position.xy - mosaic.origin;
    let place = floor(point / (mosaic.tile + mosaic.gap));
    let pixel = point - place * (mosaic.tile + mosaic.gap);
    let number = u32(place.y) * mosaic.across + u32(place.x);
    if any(place < vec2f()) || any(pixel > mosaic.tile) || u32(place.x) >= mosaic.across || number >= mosaic.count {
        return vec4f();
    }
    let channel = min(mosaic.first + number, maps.channels - 1);
    var colour: vec4f;
    if mosaic.look == HEAT {
        colour = heat_colour(channel, pixel, range_of(channel));
    } else {
        colour = map_colour(channel, pixel, range_of(channel));
    }
    return vec4f(colour.rgb, colour.a * coverage(pixel));
}
