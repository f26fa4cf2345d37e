"""Ask a person for directions: decide when to ask, phrase the question, and turn the reply into advice for the planner.

Start with `question_manager.py`. A policy decides from the `value_of_information`; `reply_parser.py` and
`reference_resolution.py` map a reply to subgoal ids.
"""
