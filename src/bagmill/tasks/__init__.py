"""What runs in a worker. A task takes keys and paths, writes into the store, and returns little."""
