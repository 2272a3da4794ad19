// Takes a batch's gradient into the mean of an update's batches. Both have the weight's shape.

{% include "update/assign.wgsl" %}

fn update() {
    // Not a product with zero, which would keep an earlier update's NaN.
    mean = select(vec4f(), step_state.kept * mean, step_state.kept > 0) + step_state.share * gradient;
}
