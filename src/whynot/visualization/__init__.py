"""Renders results for people: the HTML trip report (start with `save_report` in report.py) and figures (plots/)."""
