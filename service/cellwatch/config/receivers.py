"""Who is told about incidents."""

from cellwatch.config.section import Section


class Receiver(Section):
    pass


class Notify(Section):
    pass
