# A counterfactual change to one estimate, rounded as in the explanation's text.

int64 subgoal
string property  # p_success, success_cost or exploration_cost
float64 before
float64 after
