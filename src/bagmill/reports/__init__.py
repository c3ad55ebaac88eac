"""Questions about a project that change nothing: status, lineage and diff."""
