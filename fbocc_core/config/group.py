"""The base of every group of settings."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field


class Group(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


def setting(default: Any, description: str, unit: str = "", **limits: Any) -> Any:
    """A field with what the reference page and the ROS parameter need. Limits are pydantic's: ge, le."""
    return Field(default, description=description, json_schema_extra={"unit": unit}, **limits)
