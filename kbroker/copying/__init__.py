"""Copies topics from one cluster to another, with their schemas and their groups' offsets.

`job.py` has the order of the steps, and `journal.py` says why a copy can be interrupted at any point.
"""
