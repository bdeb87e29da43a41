"""How long pages and commands take in a large home, beside a small one."""
