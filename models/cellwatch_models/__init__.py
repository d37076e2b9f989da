"""The maths of cellwatch: arrays in, arrays out, with no files, clock or network."""
