"""Which sensors there are, and how they are matched in time."""

from fbocc_core.config.group import Group


class SensorsConfig(Group):
    pass
