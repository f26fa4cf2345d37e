"""Store a trip's decisions and maps in one SQLite file, and read them back.

Start with `trip_file.py` (the format and its reader); `recorder.py` is the writer.
"""
