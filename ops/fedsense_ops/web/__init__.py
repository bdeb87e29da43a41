"""The platform's web server: gunicorn, its limits on connections, and its certificate."""
