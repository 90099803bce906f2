"""Files on the disk: listing them, and telling whether an indexed one is unchanged, changed, gone or out of reach."""
