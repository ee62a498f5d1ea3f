"""What the tests share: building the project, and building and running programs on it."""

from support.paths import ROOT
from support.process import Result, run
from support.target import Arm64, OtherGlibc, Target

__all__ = ["ROOT", "Arm64", "OtherGlibc", "Result", "Target", "run"]
