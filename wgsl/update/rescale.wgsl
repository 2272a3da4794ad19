// Halves the loss scale after a step that overflowed, and doubles it after GROWTH_STEPS that did not.
// Each tensor is one number.

{% include "update/assign.wgsl" %}

fn update() {
    let overflowed = factor.x < 0;
    let calm = select(calm_steps.x + 1, 0, overflowed);
    let grows = calm >= GROWTH_STEPS;
    let change = select(select(1.0, 2.0, grows), 0.5, overflowed);
    scale = vec4f(clamp(scale.x * change, 0x1p-24, 0x1p24));
    calm_steps = vec4f(select(calm, 0, grows));
}
