"""A folder that is read again and again as files arrive. Only what has changed is read, with the same result."""
