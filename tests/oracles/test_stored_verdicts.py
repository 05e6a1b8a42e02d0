"""Inputs about layouts, tiles, scatter, loops, trust and versions, each with its verdict on each target."""

import pytest
from support import MODULES

import hlocheck
from hlocheck import hlo
from hlocheck.oracles import Target, judge
from hlocheck.oracles._targets import Rule, has_rule

JUDGED = MODULES / "judged"
RIGHT = {
    "safe": {"safe"},
    "unsafe": {"unsafe"},
    "doubtful": {"unsafe", "unknown"},
    "harmless": {"safe", "unknown"},
}


@pytest.mark.parametrize("path", sorted(JUDGED.iterdir()), ids=lambda path: path.stem)
def test_the_last_word_of_a_name_is_right(path):
    (checked,) = hlocheck.check_dump(path)
    assert checked.status in RIGHT[path.stem.rpartition("_")[2]]


@pytest.mark.parametrize(
    ("name", "safe", "unsafe"),
    [
        (
            "versions_disagree_doubtful",
            "xla-2.21 jaxlib-0.4.20-cpu jaxlib-0.10.1-gpu",
            "xla-2.22 jaxlib-0.10.2-cpu",
        ),
        (
            "scatter_base_inside_fusion_doubtful",
            "xla-2.22 jaxlib-0.4.18-gpu",
            "jaxlib-0.4.19-gpu jaxlib-0.10.2-cpu",
        ),
        ("reduce_side_output_harmless", "jaxlib-0.12.1-gpu", "jaxlib-0.12.1-cpu xla-2.21"),
        ("../hazards/bitcast_in_place_unsafe", "jaxlib-0.4.34-gpu", "jaxlib-0.4.35-cpu xla-2.21"),
    ],
)
def test_where_targets_disagree_each_has_its_verdict_and_together_they_have_none(name, safe, unsafe):
    module, safe, unsafe = hlo.load(JUDGED / f"{name}.hlo"), safe.split(), unsafe.split()
    assert {judge(module, target=target).status for target in [*safe, safe]} == {"safe"}
    assert {judge(module, target=target).status for target in [*unsafe, unsafe]} == {"unsafe"}
    verdict = judge(module, target=[safe[0], unsafe[0]])
    hazard = judge(module, target=unsafe[0]).witness.text.removesuffix(".")
    assert (verdict.status, verdict.reason) == (
        "unknown",
        f"the versions and back ends of XLA that could have made it disagree: for {unsafe[0]} it is unsafe "
        f"({hazard}), and for {safe[0]} it is safe; say which it is with --target",
    )


@pytest.mark.parametrize(
    ("name", "kind", "text"),
    [
        ("alias_too_small_doubtful.hlo", "assignment", "b takes 32 bytes, but must lie on the 16 of p."),
        ("tile_padding_unsafe", "assignment", "a takes 4096 bytes, but is given 60."),
        (
            "cublaslt_bias_vector_unsafe",
            "in-place",
            "mm is written over its operand bias, and nothing promises that the custom-call reads all of that first.",
        ),
        (
            "two_scatter_results_one_base_unsafe.hlo",
            "outputs-overlap",
            "Two outputs of one instruction, out{0} and out{1}, are written to the same storage.",
        ),
        (
            "scatter_beside_reader_unsafe.hlo",
            "in-place",
            "f{0} is written over its operand p. The step that writes f{1}[0] reads p[0] (through n), but the step "
            "that scatters update [0] to f{0}[0] overwrites that element.",
        ),
        (
            "async_annotation_vouches_unsafe.hlo",
            "in-place",
            "f is written over its operand a. The step that writes f[2] reads a[1] (through head, d), but the step "
            "that writes f[1] overwrites that element. Here d starts at [1]. The result is wrong even in ascending "
            "order of elements.",
        ),
        (
            "three_trips_rotation_unsafe.hlo",
            "clobber",
            "When w makes 3 trips, in the order y x, x overwrites y, which the module returns through out. "
            "One element that is spoiled is out[0].",
        ),
    ],
)
def test_a_witness_in_words(name, kind, text):
    (checked,) = hlocheck.check_dump(JUDGED / name)
    assert (checked.witness.kind, checked.witness.text) == (kind, text)


@pytest.mark.parametrize(
    ("rule", "having", "lacking"),
    [
        (Rule.RESHAPES_AROUND_UPDATE, "jaxlib-0.10.2-gpu", "jaxlib-0.10.1-gpu jaxlib-0.12-cpu xla-2.22"),
        (Rule.NVSHMEM_IN_PLACE, "jaxlib-0.11.0-gpu xla-2.22", "jaxlib-0.10.2-gpu xla-2.21"),
        (Rule.ASYNC_UPDATE_WRITES_CONTEXT, "xla-2.22", "jaxlib-0.12.1-gpu xla-2.21"),
    ],
)
def test_the_first_target_with_a_rule(rule, having, lacking):
    assert all(has_rule(Target.named(name), rule) for name in having.split())
    assert not any(has_rule(Target.named(name), rule) for name in lacking.split())


def test_no_copy_repairs_a_scatter_whose_base_is_made_inside():
    (checked,) = hlocheck.check_dump(
        JUDGED / "scatter_base_inside_fusion_doubtful.hlo", target="jaxlib-0.12.1-gpu"
    )
    assert checked.witness.text.endswith("and the base is made inside the fusion.")
    assert checked.blame == "No copy can repair this."


def test_names_of_targets():
    assert all(Target.named(str(target)) == target for target in Target.all())
    assert {target.backend for target in Target.all()} == {None, "cpu", "gpu", "tpu"}
    assert (
        Target.named("jaxlib-0.11-gpu")
        == Target.named("jaxlib-0.11.0.1-gpu")
        == ("jaxlib", (0, 11, 0), "gpu")
    )
    assert Target.named("jaxlib-0.4-cpu").version == (0, 4, 0)


@pytest.mark.parametrize(
    "name", ["", "gpu", "xla-2.20", "jaxlib-0.3.25-cpu", "jaxlib-0.10.2", "xla-2.21-gpu"]
)
def test_a_name_that_is_no_target(name):
    with pytest.raises(hlo.HloError, match=r"is no target: give xla-2.21, xla-2.22, or a jaxlib from 0.4 on"):
        Target.named(name)
