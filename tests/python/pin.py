"""Prints the line of known_answers.txt for each case on the command line, as today's code has it."""

import sys

from backends import on_xla

import randhlo
from randhlo.check.answers import Case, answer

for case in map(Case.parse, sys.argv[1:]):
    results = on_xla(randhlo.lower(case.op, *case.inputs, **case.attrs), case.inputs)
    print(case.text, "->", *map(answer, results))
