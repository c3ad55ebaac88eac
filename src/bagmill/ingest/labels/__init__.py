"""Label files and labels: which capture they are for, and which of them wins."""
