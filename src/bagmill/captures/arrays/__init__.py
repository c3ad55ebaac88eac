"""Episodes that were never a bag: LeRobot, RLDS, HDF5 and tables. Their arrays appear as topics."""
