"""Serves a running robot to a browser. Start with server.py; robot.py has the interface that a robot implements."""
