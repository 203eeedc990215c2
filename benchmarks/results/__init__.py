"""The measurements of docs/evidence/results.md: a module for each section, and the template."""
