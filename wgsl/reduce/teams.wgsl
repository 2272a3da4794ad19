// The schedule of reductions. Each of TEAM_ROWS x COLUMNS results has a team of TEAM_SIZE invocations, which
// take turns at its run of up to RUN_TERMS terms, out of TERM_COUNT. The including shader supplies:
//   first_term(row)              where the result's run starts
//   take(row, term, column)      merges one term into `tally`
//   finish(row, column, total)   stores the result

{% set members, teams = TEAM_SIZE, TEAMS_DOWN * TEAMS_ACROSS %}
{% if members > 1 %}
var<workgroup> scratch: array<vec4f, {{ tally_vectors }} * WORKGROUP_SIZE>;
{% endif %}
{% include "reduce/merging.wgsl" %}

fn run(workgroup: u32, thread: u32) {
    const BAND = (COLUMNS + TEAMS_ACROSS - 1) / TEAMS_ACROSS;
    let team = thread % {{ teams }};
    let member = thread / {{ teams }};
{% if cooperates %}
    let row = workgroup / BAND * TEAMS_DOWN + team / TEAMS_ACROSS;
    let column = workgroup % BAND * TEAMS_ACROSS + team % TEAMS_ACROSS;
{% else %}
    let row = workgroup / BAND * TEAMS_DOWN + team % TEAMS_DOWN;
    let column = workgroup % BAND * TEAMS_ACROSS + team / TEAMS_DOWN;
{% endif %}
    let has_result = row < TEAM_ROWS && column < COLUMNS;
    let stop = min(first_term(row) + RUN_TERMS, rolled(TERM_COUNT));
    var term = first_term(row) + member;
    // With the test on top, lavapipe runs the body even for lanes that have no term, and under Wine that crashes.
    if has_result && term < stop {
        loop {
            take(row, term, column);
            continuing {
                term += TEAM_SIZE;
                break if term >= stop;
            }
        }
    }
    let total = team_total(thread);
    if has_result && member == 0 {
        finish(row, column, total);
    }
}
