// Blends the batch's statistics (C,) into the running ones, by `batch_share()`. The running variance is unbiased.

{% include "update/assign.wgsl" %}

fn update() {
    let count = f32(step_state.samples * pixels);
    // One value says nothing about the variance.
    if count > 1 {
        running_mean = mix(running_mean, mean, batch_share());
        running_variance = mix(running_variance, variance * count / (count - 1), batch_share());
    }
}
