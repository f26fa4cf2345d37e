"""`whynot doctor`: `probe` captures a snapshot of a running ROS graph, and `checks` diagnoses it."""
