"""The training recipe."""

from fbocc_core.config.group import Group


class TrainingConfig(Group):
    pass
