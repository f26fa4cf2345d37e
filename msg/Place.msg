# A subgoal's position, and its straight-line distance and bearing from the robot at the decision.

int64 subgoal
geometry_msgs/Point position  # in the map frame
float64 distance              # metres
float64 bearing               # radians to the left of straight ahead
