"""The measurements behind docs/results.md: a module for each section, and the page's template."""
