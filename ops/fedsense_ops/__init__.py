"""Running a home: its local services, its web server, backups and the doctor."""
