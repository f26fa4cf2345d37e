# The estimator's output for one Subgoals message.

Subgoals judged       # the estimator's input, as the mapper published it
string revision       # of the model
Estimate[] estimates  # none for dead ends, or once the goal can be reached
Estimate[] without_prior_map  # the same without the prior map; none unless one is in use
