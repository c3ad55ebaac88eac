"""`bagmill view`: a local web page on the catalog, its episodes and its datasets."""
