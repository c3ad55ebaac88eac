"""The formats that a dataset is published in. Each has a folder with its options, its key names and its writer."""
