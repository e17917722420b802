"""Every module in this folder is loaded by the worker, except tests."""
