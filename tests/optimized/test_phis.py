"""The phi graph on graphs that are denser than modules make them."""

from random import Random

from hlocheck.optimized._phis import PhiGraph


def origins(phi, inputs):
    reached = [phi]
    for value in reached:
        reached += [new for new in inputs.get(value, ()) if new not in reached]
    return {value for value in reached if value not in inputs}


def settled_by_definition(inputs):
    """What each merge holds, after replacing needless phis one at a time."""
    held = {phi: {phi} for phi in inputs}
    while True:
        for phi, values in inputs.items():
            replacement = values - {phi} if len(values - {phi}) == 1 else origins(phi, inputs)
            if len(replacement) <= 1:
                break
        else:
            return held
        inputs, held = (
            {key: values - {phi} | replacement if phi in values else values for key, values in table.items()}
            for table in (inputs, held)
        )
        del inputs[phi]


def test_random_graphs():
    rng = Random(0)
    for _ in range(3000):
        count = rng.randint(1, 10)
        inputs = {phi: {rng.randrange(count + 3) for _ in range(rng.randint(1, 3))} for phi in range(count)}
        graph = PhiGraph(inputs, inputs)
        graph.settle()
        assert {phi: set(graph.substitute((phi,))) for phi in inputs} == settled_by_definition(inputs), inputs


def test_a_row_of_needless_phis_is_not_gone_over_again_for_each():
    looks = []

    class Watched(PhiGraph):
        def retire(self, phi, replacement):
            revisited = super().retire(phi, replacement)
            looks.extend(revisited)
            return revisited

    inputs = {0: {1000, 1001}, **{phi: {phi - 1, phi} for phi in range(1, 500)}}
    graph = Watched(inputs, inputs)
    graph.settle()
    assert graph.substitute((499,)) == (0,)
    assert len(looks) < 5 * len(inputs)
