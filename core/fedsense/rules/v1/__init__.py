"""The default filter of rules version 1. It is frozen: stored tasks are audited by it.

Start at `defence`, which lists the checks, and `figures`, which defines what they measure. Other
packages import only `adapt`.
"""
