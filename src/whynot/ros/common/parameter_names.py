"""Parameter names that validation treats specially. The launch files import this, so it imports no library."""

NODE_PREFIX = "whynot_"
BUILT_IN_PARAMETER_PREFIXES = ("use_sim_time", "start_type_description_service", "qos_overrides.")

# Planner parameters that restrict motion, and whose names other programs are unlikely to use.
DISTINCTIVE_PARAMETERS = {"boundary", "keepout_topic", "publish_only"}
# Old name to new name. An old name is an error, since the node would otherwise run with the default value.
RENAMED_PARAMETERS = {"tries": "max_nav2_attempts", "retries": "max_target_retries", "patience": "sync_timeout"}

# The difflib ratio from which an unknown name counts as a misspelling of a known one.
MISSPELLING_SIMILARITY = 0.85
