"""Choose a subgoal from its estimates: select candidates, order them by expected cost, and return a `Decision`.

Start with `decision.py` (the result), then `planner.py` (which builds it) and `ordering.py` (the solver).
"""
