"""Commands that change the store outside a run: label, verify, gc and forget."""
