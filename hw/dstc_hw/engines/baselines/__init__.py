"""The dense engines, against which the sparse ones are measured."""
