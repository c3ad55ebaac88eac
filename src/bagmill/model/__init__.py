"""The values that every step shares: episodes, labels, dates, poses and units."""
