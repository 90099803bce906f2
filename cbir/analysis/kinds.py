"""The kinds of finding of an audit."""

KINDS = {
    "leak": "Test pictures that are copies of training pictures",
    "conflict": "Copies whose labels differ",
    "mislabel": "Labels that are probably wrong",
    "unreadable": "Files that cannot be read in full",
    "blank": "Blank pictures",
    "copy": "Copies within a split",
    "outlier": "Pictures that are unlike their class, or unlike all the others",
    "blurred": "Blurred pictures",
    "dark": "Dark pictures",
    "bright": "Overexposed pictures",
    "tiny": "Pictures that are far smaller than the others",
}
"""What each means, the worst first."""
