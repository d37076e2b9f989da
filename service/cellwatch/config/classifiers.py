"""Limits on classifier jobs."""

from cellwatch.config.section import Section


class Classifiers(Section):
    pass
