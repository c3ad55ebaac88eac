"""Reads the messages out of MCAP, SQLite and ROS 1 files, damaged ones included."""
