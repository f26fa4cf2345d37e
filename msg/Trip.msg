# The active trip. The planner publishes it, latched, when it begins and ends, and when it changes.

uint64 id                 # unique to the trip; 0 when there is none
geometry_msgs/Point goal  # in the map frame
string settings           # whynot.Settings as JSON, so that every node uses the same settings
string off_limits         # the keepouts, as JSON; in Subgoals, also the costmaps' obstacles
uint32 questions_asked    # so that a restarted planner stays within the question budget
