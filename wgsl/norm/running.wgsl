// Moves batch norm's running statistics (C,) towards the batch's, as PyTorch does.

{% include "norm/blend.wgsl" %}

fn batch_share() -> f32 {
    return momentum;
}
