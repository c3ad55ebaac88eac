"""Buckets and robots on the network. What goes to a worker holds URLs, and never a credential."""
