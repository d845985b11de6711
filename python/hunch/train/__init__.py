"""Trains a block drafter: `python -m hunch.train --help`, and docs/training.md."""
