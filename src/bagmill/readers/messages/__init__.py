"""Reads MCAP files and ROS bags: containers give messages, decoders give fields, and collectors give signals."""
