"""Names and choices as a person sees them."""

from tracelens_core import suggestion
from tracelens_core.text import short_kernel


def test_kernel_names_are_spelt_out_as_far_as_their_template():
    assert short_kernel("_ZN2ns6kernelIfEEvPT_") == "ns::kernel<…>"
    assert short_kernel("_Z4saxpifPf") == "saxp"
    assert short_kernel("void add<float>(int)") == "add<float>(int)"
    assert short_kernel("_Zebra") == "_Zebra"


def test_a_long_list_of_choices_is_cut():
    assert suggestion("x", ["b", "a"]) == "Choose from: a, b."
    assert suggestion("x", map(str, range(200))).count(", ") == 25
