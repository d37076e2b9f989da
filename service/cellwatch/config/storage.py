"""The store's shape, and how long things are kept."""

from cellwatch.config.section import Section


class Storage(Section):
    pass
