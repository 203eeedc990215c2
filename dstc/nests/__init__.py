"""Loop nests written in Python, and named transformations of them. See docs/legality.md."""

FORMS = (
    "reverse i; interchange i j; skew j by i; shift i by 1; tile i j by 32; fuse i j; "
    "distribute i; parallel i"
)
