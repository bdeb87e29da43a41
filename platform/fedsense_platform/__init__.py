"""The platform: its database, the lifecycle of rounds, and the web server.

Each of these imports only those after it: web, recovery, rounds, tasks, backend, db.
"""
