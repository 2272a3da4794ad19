// Each invocation's running `tally`, and its merging with those of its team, in a fixed order, in `scratch`.
// Invocation t is member t / teams of team t % teams. A Tally of zeros is that of no terms.

var<private> tally: Tally;
{% if members > 1 %}

fn share_tally(thread: u32, own: Tally) {
{% for vector in range(tally_vectors) %}
    scratch[{{ vector }} * WORKGROUP_SIZE + thread] = own[{{ vector }}];
{% endfor %}
}

fn tally_of(thread: u32) -> Tally {
    return Tally({% for vector in range(tally_vectors) %}scratch[{{ vector }} * WORKGROUP_SIZE + thread], {% endfor %});
}
{% endif %}

// The whole workgroup must call it. Only each team's first member gets the total, and `tally` starts anew.
fn team_total(thread: u32) -> Tally {
    var total = tally;
    tally = Tally();
{% if members > 1 %}
    workgroupBarrier();
    share_tally(thread, total);
{% for level in range((members - 1).bit_length()) | reverse %}
{% set reach = 2 ** level * teams %}
    workgroupBarrier();
    if thread < {{ [reach, members * teams - reach] | min }} {
        total = merge(total, tally_of(thread + {{ reach }}));
        share_tally(thread, total);
    }
{% endfor %}
{% endif %}
    return total;
}
