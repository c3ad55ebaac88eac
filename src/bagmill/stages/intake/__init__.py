"""From the robots' sources into the archive."""
