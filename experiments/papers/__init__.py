"""A package for each paper, and a module for each of its figures or tables."""
