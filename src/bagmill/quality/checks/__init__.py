"""The built-in checks, each with its flag, column, threshold, wording and version.

To add one, write a file here and list it in `quality/registry.py`. Every command imports these files, so each
imports numpy and other heavy modules only within its `measure`.
"""
