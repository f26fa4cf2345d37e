# Requests the saliency of one estimate. The explainer sends it to the estimator, which has the model.

uint64 trip
string decision  # as JSON
int64 subgoal
string property  # p_success, success_cost or exploration_cost
