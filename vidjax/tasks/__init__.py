"""The tasks by name. A task gives the examples' targets their meaning."""

from vidjax.base.registry import Registry
from vidjax.tasks.base import Task
from vidjax.tasks.classification import LOSSES, Classification
from vidjax.tasks.number import Number
from vidjax.tasks.tags import Tags

__all__ = ["LOSSES", "TASKS", "Classification", "Task"]

TASKS: Registry[type[Task]] = Registry({"class": Classification, "tags": Tags, "number": Number})
