"""What the trainer fits, and when."""

from cellwatch.config.section import Section


class Training(Section):
    pass


class KpiSetting(Section):
    pass
