import subprocess
import sys
import time
from collections import Counter
from random import Random

import pytest
from hypothesis import find, given, settings
from support import MODULES

from hlocheck import hlo
from hlocheck.generators import modules, random_edit
from hlocheck.generators._features import FEATURES, features_of
from hlocheck.generators._sampling import BATCH_SIZE, sample


def drawn(seed, batches, **options):
    return [one.module for batch in range(batches) for one in sample(seed, batch, **options)]


def texts(some):
    return [hlo.to_text(module) for module in some]


@pytest.fixture(scope="module")
def many():
    return drawn(1, 24)


def test_modules_are_valid_flat_and_survive_printing(many):
    for module in many:
        hlo.verify(module)
        assert hlo.CallGraph(module).is_flat
        assert hlo.to_text(hlo.parse(hlo.to_text(module))) == hlo.to_text(module)
        assert len({instruction.name for instruction in module.instructions()}) == module.instruction_count


def test_modules_are_large_and_distinct(many):
    assert len(many) == 24 * BATCH_SIZE
    assert 25 <= sum(module.instruction_count for module in many) / len(many) <= 45
    assert len(set(texts(many))) >= 0.99 * len(many)


def test_every_feature_is_produced_and_the_main_ones_often(many):
    counts = Counter(feature for module in many for feature in features_of(module))
    assert set(FEATURES) - set(counts) == {"tuple-select", "shared-computation"}
    assert set(counts) <= set(FEATURES)
    for feature in ("while", "conditional", "dynamic-update-slice", "scatter", "alias-config"):
        assert counts[feature] > 0.13 * len(many)
    for feature in ("async", "root-has-user", "tuple-copy"):
        assert counts[feature] < 0.15 * len(many)


@pytest.mark.parametrize(
    ("option", "feature"), [("selects", "tuple-select"), ("shared", "shared-computation")]
)
def test_an_option_changes_only_a_minority_of_modules(many, option, feature):
    asked = drawn(1, 8, **{option: True})
    for module in asked:
        hlo.verify(module)
    changed = sum(a != b for a, b in zip(texts(asked), texts(many), strict=False))
    assert 0 < sum(feature in features_of(module) for module in asked) <= changed < 0.2 * len(asked)


def test_a_batch_is_the_same_in_another_process(many):
    script = "from hlocheck.generators._sampling import sample\n"
    script += "print(*(s.module for s in sample(1, 7)), sep='', end='')"
    for hash_seed in "12":
        environment = {"PYTHONHASHSEED": hash_seed, "CI": "true"}
        printed = subprocess.check_output([sys.executable, "-P", "-c", script], env=environment, text=True)
        assert printed == "".join(texts(many[7 * BATCH_SIZE : 8 * BATCH_SIZE]))


def test_seeds_give_other_modules(many):
    assert set(texts(drawn(2, 1))).isdisjoint(texts(many))


@settings(max_examples=50, derandomize=True, database=None, deadline=None)
@given(modules(selects=True, shared=True))
def test_the_strategy_gives_valid_modules(module):
    hlo.verify(module)


def test_the_strategy_shrinks():
    quick = settings(derandomize=True, database=None, max_examples=500)
    smallest = find(modules(), lambda module: "while" in features_of(module), settings=quick)
    assert smallest.instruction_count <= 20


def has_update(module):
    return "dynamic-update-slice" in features_of(module)


def test_a_sample_shrinks_by_losing_steps():
    failing = [one for one in sample(3, 0) if has_update(one.module)]
    shrunk = [one.shrink(has_update, time.monotonic() + 600) for one in failing]
    assert len(shrunk) > 5 and all(map(has_update, shrunk))
    before = sum(one.module.instruction_count for one in failing)
    assert sum(module.instruction_count for module in shrunk) < 0.6 * before


def test_shrinking_stops_at_the_deadline_and_passes_errors_on():
    one = max(sample(3, 0), key=lambda one: one.module.instruction_count)
    assert hlo.to_text(one.shrink(pytest.fail, time.monotonic())) == hlo.to_text(one.module)
    with pytest.raises(ZeroDivisionError):
        one.shrink(lambda module: 1 / 0, time.monotonic() + 600)


def test_real_modules_are_varied_and_left_unchanged():
    start = hlo.flatten(hlo.load(MODULES / "jax" / "kv_cache_decode-opt.hlo"))
    original = hlo.to_text(start)
    varied = [module for module in drawn(1, 2, starts=[start]) if module.name == start.name]
    for module in varied:
        hlo.verify(module)
    assert hlo.to_text(start) == original
    assert len(set(texts(varied)) - {original}) > BATCH_SIZE
    assert any(len(module.computations) > len(start.computations) for module in varied)


def test_edits_keep_modules_valid_and_are_of_every_kind(many):
    rng, kinds = Random(0), set()
    for module in many[:150]:
        module = module.clone()
        for _ in range(6):
            before = hlo.to_text(module)
            change = random_edit(module, rng)
            hlo.verify(module)
            assert hlo.to_text(module) != before
            kinds.add(
                change.description.split()[0] + (" root" if " the root of " in change.description else "")
            )
    assert kinds == {"make", "make root", "insert", "remove", "add", "delete"}


@pytest.mark.parametrize(
    ("case", "features"),
    [
        ("bug_fusion_repeated_operand", {"fusion", "fusion-repeated-operand", "sort"}),
        ("bug_fusion_first_use_unread", {"fusion", "fusion-tuple-operand"}),
        ("bug_copy_insertion_crash_operands_merge", {"fusion", "fusion-repeated-operand", "alias-config"}),
        ("bug_copy_insertion_tuple_copy", {"tuple-copy", "alias-config"}),
        ("bug_copy_insertion_control_cycle", {"control-edge", "control-edge-on-plumbing"}),
        ("bug_phi_in_multi_value_set", {"while", "call", "shared-computation"}),
        ("contract_in_place_fusion_reads_itself", {"fusion", "in-place-fusion", "dynamic-update-slice"}),
    ],
)
def test_features_name_the_structure_and_not_the_arithmetic(case, features):
    assert features_of(hlo.load(MODULES / "cases" / f"{case}.hlo")) == features
