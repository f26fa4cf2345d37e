# The state of the trip. The planner publishes it, latched, whenever a field other than the header changes.

uint8 IDLE=0         # no goal has been given
uint8 PLANNING=1     # standing until the next decision
uint8 EXPLORING=2    # driving to a subgoal
uint8 APPROACHING=3  # driving to the goal through known free space
uint8 RECOVERING=4   # driving to a viewpoint, to see whether a blockage has moved
uint8 WAITING=5      # standing for a blockage to clear, or before a failed target is retried
uint8 ASKING=6       # standing until a question is answered or times out
uint8 PAUSED=7       # standing until whynot/resume is called
uint8 PLAN_ONLY=8    # deciding without sending goals to Nav2 (publish_only)
uint8 HOLDING=9      # standing until an input or Nav2 is usable again
uint8 SUCCEEDED=10   # this and the following states last until the next goal
uint8 FAILED=11
uint8 CANCELED=12

int64 NO_SUBGOAL=-1

std_msgs/Header header
uint64 trip                     # the id on whynot/trip, which a finished trip keeps here; 0 before the first goal
uint8 state
string reason                   # a sentence for a person; programs should read the other fields
geometry_msgs/Point[<=1] target # where the robot is driving, in the map frame; empty while it stands
int64 subgoal -1                # the target's subgoal id while EXPLORING, otherwise NO_SUBGOAL
uint16 error_code               # as in the action's result, if FAILED
