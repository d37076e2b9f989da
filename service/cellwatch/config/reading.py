"""How files and request bodies are read, and how large they may be."""

from cellwatch.config.section import Section


class Reading(Section):
    pass


class Limits(Section):
    pass
