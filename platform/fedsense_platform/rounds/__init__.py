"""The life of a task: publishing it, and opening, closing and settling its rounds."""
