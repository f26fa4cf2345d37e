# A frontier between reachable and unknown space. Distances are in metres.

int64 id                      # stable while the frontier exists, and never reused within a trip
geometry_msgs/Point position  # the point on the frontier to drive to
float64 heading               # the yaw that faces unknown space from that point
uint32 cells                  # number of this subgoal's cells in Subgoals.frontiers
float64 length                # of the frontier
float64 robot_distance        # through known free space
float64 least_success_cost    # to the goal, if all unknown space were free
float64 unseen_distance       # the same, without returning to reachable space; inf for a dead end
