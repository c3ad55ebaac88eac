"""The Dagster resource that holds a project's store and workers."""
