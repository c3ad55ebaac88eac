"""Decodes CDR, ROS 1, protobuf and JSON messages."""
