"""The platform: its database, the life cycle of rounds, and the web server."""
