"""Reads episodes that are stored as arrays: LeRobot, RLDS, HDF5 and tables."""
