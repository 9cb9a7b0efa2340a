"""Results folders to values. A damaged file costs a note on the page, and the rest is read."""
