# A subgoal that a question offers as a reply.

int64 subgoal
geometry_msgs/Point position  # in the map frame
string words                  # such as "the second opening on my left"
