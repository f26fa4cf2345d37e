# A question to the operator. The planner publishes it, latched, and an empty one when no question is pending.

std_msgs/Header header  # the map's frame, and when it was published
uint64 trip
uint32 number           # sequence number within the trip, from 1; 0 when no question is pending
uint32 left             # number of further questions allowed on this trip

string text
string why              # why the robot is uncertain
string again            # why the last reply was rejected, with examples of valid ones
float64 value           # value of information: metres that a correct reply is expected to save
float64[3] pose         # the x, y and yaw that left and right are relative to
Option[] options        # the robot's choice, then the runner-up; a reply may name any other subgoal too
