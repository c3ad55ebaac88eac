"""From the catalog to published versions, in the store and in a bucket."""
