"""The store: what is kept, what is derived, and how either is written whole or not at all."""
