"""Reading a user's own files and folders as documents."""
