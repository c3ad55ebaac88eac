"""HDF5 in the ALOHA layout."""
