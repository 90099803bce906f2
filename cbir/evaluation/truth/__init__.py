"""Reading ground truth: protocols, Oxford folders, text files, JSON and mappings."""
