# A never-go (keepout) zone, in the map frame.

string name
geometry_msgs/Point[] polygon  # if not empty, the zone is this polygon's interior
geometry_msgs/Point[] places   # otherwise, everything within `radius` metres of any of these points
float64 radius
