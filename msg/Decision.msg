# A decision of the planner, with all of its inputs.

std_msgs/Header header           # the frame and stamp of the map that it was made on
uint64 trip
int64 id                         # sequence number within the trip
string revision                  # of the model that made the estimates

int64[] order                    # subgoal ids, best first; empty once the goal can be reached
geometry_msgs/Point[<=1] target  # where to drive; empty if no path to the goal remains
float64 expected_cost            # expected remaining distance in metres

string json                      # the whole decision, for whynot.Decision.from_dict
