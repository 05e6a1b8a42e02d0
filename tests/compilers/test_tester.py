"""What the tester of a compiler makes of files, of single properties and of known findings."""

from dataclasses import replace

import pytest

from hlocheck._campaign.findings import Finding
from hlocheck._compilers.tester import CompilerTester
from hlocheck.generators.programs import Argument, Program

PLAIN = Program("return x + 1\n", (Argument("x", (12, 1), "int32"),))
FLAG = (("xla_gpu_enable_while_loop_double_buffering", True),)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("needed", "present", "is_certain"),
    [
        ({}, {"options": FLAG, "compiler": "gpu:a100", "devices": 2}, True),
        ({"options": FLAG}, {}, False),
        ({"options": FLAG}, {"options": (("xla_gpu_deterministic_ops", True), *FLAG)}, True),
        ({"devices": 2}, {}, False),
        ({"compiler": "gpu:a100"}, {}, False),
        (
            {"compiler": "gpu:small", "options": (("xla_gpu_memory_limit_slop_factor", 0),)},
            {"compiler": "gpu:small"},
            True,
        ),
    ],
)
def test_a_sighting_is_certainly_known_only_if_it_has_what_the_known_bug_needs(needed, present, is_certain):
    known, sighting = (
        Finding("storage", "unsound", "", replace(PLAIN, **settings).script, 1, ("storage/unsound/a cause",))
        for settings in (needed, present)
    )
    assert CompilerTester("gpu", 100).is_certain(known, sighting) == is_certain
