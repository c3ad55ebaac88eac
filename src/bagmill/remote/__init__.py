"""Buckets and robots that are reached over the network. Nothing here holds a credential, so all of it may be pickled."""
