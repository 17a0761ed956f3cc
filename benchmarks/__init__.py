"""Measurements of real time, which is why none of them is a test."""
