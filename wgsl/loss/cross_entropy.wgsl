// Softmax cross-entropy with label smoothing and class weights, and its gradient.
// Scores are measured from the top one, so that no exponential overflows.

{% include "loss/scores.wgsl" %}

// How much each class's log-probability counts.
fn emphasis(sample: Sample, column: u32) -> vec4f {
    let wanted = (1 - SMOOTHING) * one_hot(sample.label, column) + SMOOTHING / CLASSES;
    return wanted * class_weights(column) * sample.counts;
}

fn element(row: u32, unused: u32) {
    let sample = survey(row);
    var exponentials = vec4f();
    var emphases = vec4f();
    var gaps = vec4f();
    for (var column = 0u; column < rolled(SCORE_COLUMNS); column++) {
        let below_top = load_scores(row, column) - sample.top_score;
        exponentials += select(vec4f(), bounded_exp(below_top), is_class(column));
        emphases += emphasis(sample, column);
        gaps -= select(vec4f(), emphasis(sample, column) * below_top, is_class(column));
    }
    let total = lane_sum(exponentials);
    let mass = select(sample.counts, lane_sum(emphases), WEIGHTED);
    store_loss(row, 0, vec4f(mass * log(total) + lane_sum(gaps)));

    for (var column = 0u; column < rolled(SCORE_COLUMNS); column++) {
        let probability = bounded_exp(load_scores(row, column) - sample.top_score) / total;
        store_gradient(row, column, mass * probability - emphasis(sample, column));
    }
}
