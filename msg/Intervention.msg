# An accepted why-not answer, whose changes now correct the estimates.

int64 id
int64 subgoal     # the subgoal that the operator preferred, or its successor
int64 decision    # id of the decision at which it took effect
Change[] changes  # the changes to the estimates
bool kept         # true if it persists after its trip
string text       # a description of the changes
