"""The way from inputs to an answer, which `line.py` spells out, and the jobs that take it."""
