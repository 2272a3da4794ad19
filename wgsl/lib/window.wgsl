// A window sliding over a source of (N, SOURCE.y, SOURCE.x) pixels. The constants are (x, y) pairs,
// defined by `Walk` in gpuconv/ops/window.py. A *position* numbers the window's places across the
// batch, and a *tap* numbers the points of the window.

const POSITIONS = GRID.x * GRID.y;
const TAP_COUNT = TAPS.x * TAPS.y;

// A point of the source, or a displacement in it, both as coordinates and as a row of the tensor.
struct Point {
    at: vec2i,
    row: i32,
}

// What differs between the stride phases of a data gradient.
struct Phase {
    offset: vec2i,
    taps: vec2u,
    first_tap: vec2i,
    first_target: vec2i,
}

{% if PHASES is defined %}
// All PHASES share this dispatch. A phase meets the taps that agree with it, plus the padding, modulo the stride.
var<private> phase: Phase;

fn phase_of(number: u32) -> Phase {
    let first_target = vec2u(coordinates(number, PHASES));
    let first_tap = (first_target + PADDING) % TARGET_STEP;
    let taps = (KERNEL + TARGET_STEP - 1 - first_tap) / TARGET_STEP;
    let offset = (first_target + PADDING) / TARGET_STEP;
    return Phase(vec2i(offset), taps, vec2i(min(first_tap, KERNEL - vec2u(1))), vec2i(first_target));
}
{% else %}
const phase = Phase(OFFSET, TAPS, FIRST_TAP, FIRST_TARGET);
{% endif %}

fn coordinates(index: u32, size: vec2u) -> vec2i {
    return vec2i(vec2u(index % size.x, index / size.x % size.y));
}

// The window's first tap at this position.
fn corner_of(position: u32) -> Point {
    let at = coordinates(position, GRID) * STRIDE + phase.offset;
{% if SAME_GRID %}
    return Point(at, i32(position) + (phase.offset.y * SOURCE.x + phase.offset.x));
{% else %}
    return Point(at, (i32(position / POSITIONS) * SOURCE.y + at.y) * SOURCE.x + at.x);
{% endif %}
}

// A stride phase of a gradient can have no taps at all; nothing may divide by that zero.
fn tap_coordinates(tap: u32) -> vec2i {
    let across = max(phase.taps.x, 1);
    return vec2i(vec2u(tap % across, min(tap / across, max(phase.taps.y, 1) - 1)));
}

fn reach_of(tap: u32) -> Point {
    let at = tap_coordinates(tap) * DILATION;
    return Point(at, at.y * SOURCE.x + at.x);
}

fn is_inside(corner: Point, reach: Point) -> bool {
    // A negative coordinate wraps around to a huge one.
    return !PADDED || all(vec2u(corner.at + reach.at) < SOURCE);
}

// The source row under a tap. For a tap in the padding it is some valid row, to be discarded.
fn source_row(corner: Point, reach: Point) -> u32 {
    return select(0, u32(corner.row + reach.row), is_inside(corner, reach));
}

// The tap's number in the whole filter.
fn filter_tap(tap: u32) -> u32 {
    let at = phase.first_tap + tap_coordinates(tap) * TAP_STEP;
    return u32(at.y * KERNEL.x + at.x);
}

fn target_of(position: u32) -> vec2u {
    return vec2u(phase.first_target + coordinates(position, GRID) * TARGET_STEP);
}

// Phases that share a dispatch share the largest of their grids.
fn has_target(position: u32) -> bool {
    return !OVERHANGS || all(target_of(position) < TARGET);
}

fn target_row(position: u32) -> u32 {
{% if WHOLE_TARGET %}
    return position;
{% else %}
    let at = target_of(position);
    return (position / POSITIONS * TARGET.y + at.y) * TARGET.x + at.x;
{% endif %}
}
