"""The store: kept records, derived results and published versions. Each is written whole or not at all."""
