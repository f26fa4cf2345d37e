# The subgoals at one time, with all of their inputs, so that no subscriber has to synchronize topics.

std_msgs/Header header  # the map's frame and stamp
Trip trip
PackedMap map           # the raw map, without the trip's keepouts applied
float64[3] pose         # the robot's x, y and yaw at that stamp
Subgoal[] subgoals
# The subgoals' frontier cells, in subgoal order, compressed by zlib. Each is two little-endian int32: its row and column
# minus those of the previous cell.
uint8[] frontiers
