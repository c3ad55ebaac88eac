"""Archive, convert, catalog, export and publish: the plain functions that the assets call."""
