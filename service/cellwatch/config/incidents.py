"""When scores become incidents."""

from cellwatch.config.section import Section


class IncidentPolicy(Section):
    pass
