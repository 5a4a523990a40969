"""Runs the standard library's lib2to3 on one of its files, for ever. Its stacks are deep."""

import argparse
import importlib
from pathlib import Path

refactor = importlib.import_module("lib2to3.refactor")
tool = refactor.RefactoringTool(refactor.get_fixers_from_package("lib2to3.fixes"))
source = Path(argparse.__file__).read_text()
while True:
    tool.refactor_string(source, "argparse")
