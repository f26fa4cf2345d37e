"""The planner node, which connects `whynot.navigation`'s executive to ROS and Nav2. Start at `node`."""
