"""Answer "why not subgoal X?" from a `Decision` alone, with a minimal counterfactual change to its estimates.

Start with `explanation.py`. `counterfactual.py` searches for the changes, and `templates.py` puts them into English.
"""
