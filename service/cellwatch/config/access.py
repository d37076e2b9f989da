"""Who may call the service."""

from cellwatch.config.section import Section


class Access(Section):
    pass
