"""One module for each command; `dstc` re-exports their functions."""
