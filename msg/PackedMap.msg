# A compressed occupancy grid, small enough to embed in every message that depends on it.

float64 resolution  # metres per cell
float64[3] origin   # x, y and yaw of the corner of the first cell
uint32 width
uint32 height
uint8[] cells       # the data of a nav_msgs/OccupancyGrid, compressed by zlib
