"""Turn an accepted explanation into a lasting correction of the estimates, so that the robot takes that subgoal.

Start with `manager.py`. `successor.py` follows the subgoal to the current map, `margin.py` strengthens the changes,
`record.py` applies them, and `store.py` persists them.
"""
