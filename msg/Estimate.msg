# The estimated properties of one subgoal.

int64 subgoal
float64 p_success         # probability that the goal can be reached through the subgoal
float64 success_cost      # metres from the subgoal to the goal, on success
float64 exploration_cost  # metres spent exploring and returning, on failure
