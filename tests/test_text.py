"""Names and choices as a person sees them."""

import pytest

from tracelens_core import suggestion
from tracelens_core.model.names import is_framework_file
from tracelens_core.text import short_kernel


def test_kernel_names_are_spelt_out_as_far_as_their_template():
    assert short_kernel("_ZN2ns6kernelIfEEvPT_") == "ns::kernel<…>"
    assert short_kernel("_Z4saxpifPf") == "saxp"
    assert short_kernel("void add<float>(int)") == "add<float>(int)"
    assert short_kernel("_Zebra") == "_Zebra"


def test_a_long_list_of_choices_is_cut():
    assert suggestion("x", ["b", "a"]) == "Choose from: a, b."
    assert suggestion("x", map(str, range(200))).count(", ") == 25


@pytest.mark.parametrize(
    ("path", "is_framework"),
    [
        ("torch/nn/modules/linear.py", True),
        ("/env/lib/python3.12/site-packages/torch/storage.py", True),
        ("C:\\env\\Lib\\site-packages\\einops\\einops.py", True),
        ("/src/fork/torch/autograd/graph.py", True),
        ("/tmp/torchinductor_me/ab/cab.py", True),
        ("/usr/lib/python3.12/runpy.py", True),
        ("threading.py", True),
        ("/projects/torch/train.py", False),
        ("/envs/torch/lib/python3.12/site-packages/transformers/trainer.py", False),
        ("model/layers.py", False),
    ],
)
def test_which_files_are_the_frameworks(path, is_framework):
    assert is_framework_file(path) == is_framework
