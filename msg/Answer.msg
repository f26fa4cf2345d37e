# The answer to a why-not query, whether from the service or from a click.

uint64 trip
int64 decision
int64 subgoal  # -1 for a position inside a keepout
string summary   # the main reason, in at most 35 plain words
string text      # the full answer, with the counterfactual
bool acceptable  # whynot/accept can send the robot that way
