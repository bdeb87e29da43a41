"""A task apart from its rounds: publication, members, funds, auditors, edges and disputes."""
