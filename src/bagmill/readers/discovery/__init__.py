"""Lists the captures and label files in a source."""
