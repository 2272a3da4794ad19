// The gradient of pooling with respect to its input (N, H, W, C). An element is four channels of
// one input pixel. It gathers from the windows that cover it, so no two invocations write one place.

{% include "lib/window.wgsl" %}
{% include "lib/elements.wgsl" %}
{% include "pool/divisor.wgsl" %}

fn element(row: u32, column: u32) {
    let sample = row / (SOURCE.x * SOURCE.y);
    let padded = coordinates(row, SOURCE) - OFFSET;
    let last_window = vec2i(vec2u(padded) / STRIDE);
    var sum = vec4f();
    for (var back = 0u; back < OVERLAP.x * OVERLAP.y; back++) {
        let window = last_window - coordinates(back, OVERLAP);
        let reach = vec2u(padded - window * STRIDE);
        let tap = reach / DILATION;
        let covers = all(vec2u(window) < GRID) && all(tap < TAPS) && all(tap * DILATION == reach);
        // On a GPU a load is cheaper than a branch around it, which would be waited for alone.
        if covers || {{ cooperates | literal }} {
            let nearest = clamp(window, vec2i(), GRID - vec2i(1));
            let position = (sample * GRID.y + u32(nearest.y)) * GRID.x + u32(nearest.x);
            let dy = load_upstream(position, column);
{% if MAXIMUM %}
            let won = load_winner(position, column) == vec4f(f32(tap.y * TAPS.x + tap.x));
            sum += select(vec4f(), dy, won & vec4(covers));
{% else %}
            sum += select(vec4f(), dy / divisor_at(nearest * STRIDE + OFFSET), covers);
{% endif %}
        }
    }
    emit(row, column, sum);
}
