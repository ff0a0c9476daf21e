import functools
import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from samerun.model.weights import is_sampled, next_sampled
from samerun.record.integrations.torch.checksums import Checksums
from samerun.record.native.sums import native_sums

torch.set_num_threads(1)  # Its threads spin while other tests have the cores.
#: As on a GPU. One test below holds the C library to the same results.
CHECKSUMS = Checksums(torch, use_library=False)
DTYPES = st.sampled_from([torch.float64, torch.float32, torch.bfloat16, torch.int8])
SIZES = st.sampled_from([2, 7, 4096, 4097, 300_001])


def checksum(tensor):
    return CHECKSUMS.of([tensor])()


def sketches(*tensors):
    return CHECKSUMS.start(tensors, with_sketches=True)()[1]


def tensor_of(size, dtype):
    return (torch.randn(size, generator=torch.Generator().manual_seed(0)) * 40).to(dtype)


@given(SIZES, DTYPES, st.integers(0), st.integers(0, 7))
def test_one_flipped_bit_is_noticed(size, dtype, place, bit):
    tensor = tensor_of(size, dtype)
    before, raw = checksum(tensor), tensor.view(torch.uint8)
    raw[place % len(raw)] ^= 1 << bit
    assert checksum(tensor) != before


@given(SIZES, DTYPES, st.integers(0), st.integers(1) | st.just(4096))
def test_two_swapped_values_are_noticed_even_if_only_their_signs_differ(
    size, dtype, place, distance
):
    tensor, a = tensor_of(size, dtype), place % size
    b = (a + (distance % size or 1)) % size
    tensor[a], tensor[b] = 3, -3
    before = checksum(tensor)
    tensor[a], tensor[b] = -3, 3
    assert checksum(tensor) != before


def signed(value):
    return (value + 2**63) % 2**64 - 2**63


@functools.cache
def mixed(number):
    value = signed(number * 0x9E3779B97F4A7C15)
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        value = signed((value ^ value >> shift) * multiplier)
    return value ^ value >> 31 | 1


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.complex128])
def test_it_is_the_sum_that_the_format_defines(dtype):
    tensor, row = tensor_of(40_000, dtype), 4096
    total = sum(
        word * mixed(place % row + 1) * mixed(place // row + 1) * 0xBF58476D1CE4E5B9
        for place, word in enumerate(tensor.view(torch.int32).tolist())
    )
    assert checksum(tensor) == f"{total % 2**64:016x}"


@pytest.mark.parametrize("shape", [(), (0,), (3, 5)])
def test_the_layout_in_memory_does_not_count(shape):
    tensor = torch.rand(shape)
    assert checksum(tensor) == checksum(tensor.t().contiguous().t())


@pytest.mark.parametrize("dtype", [torch.complex128, torch.float32, torch.bfloat16, torch.int8])
@pytest.mark.parametrize("shape", [(131, 67, 3, 3), (2, 3, 200, 201), (1, 1, 1, 65_537)])
def test_nor_does_it_in_a_tensor_that_is_taken_in_parts(shape, dtype):
    flat = tensor_of(torch.Size(shape).numel(), dtype)
    tensor = flat.view(shape)
    layouts = [
        tensor,
        tensor.to(memory_format=torch.channels_last),
        torch.stack([tensor, tensor], -1)[..., 1],
        tensor.conj().resolve_conj().conj(),
    ]
    assert CHECKSUMS.of(layouts)() == checksum(flat) * len(layouts)


@pytest.mark.parametrize("view", [lambda t: t, lambda t: t[2:], lambda t: t.T])
@pytest.mark.parametrize("kept_bytes", [0, 60])
def test_a_tensor_whose_memory_was_freed_is_never_read(view, kept_bytes):
    tensor, checksums = view(torch.ones(4, 4)), Checksums(torch)
    was_readable = checksums.can_sum(tensor)
    tensor.untyped_storage().resize_(kept_bytes)
    is_readable = checksums.can_sum(tensor)  # pytest would crash as it printed the tensor.
    assert (was_readable, is_readable) == (True, False)


def test_steps_are_sampled_ever_more_sparsely():
    assert [step for step in range(50) if is_sampled(step, None)] == [*range(17), 24, 32, 48]
    assert sum(is_sampled(step, None) for step in range(10**6)) < 55


@pytest.mark.parametrize("every", [None, 1, 7])
def test_the_next_sampled_step_is_the_first_that_a_search_would_find(every):
    for step in range(1000):
        later = (n for n in range(step + 1, 2000) if is_sampled(n, every))
        assert next_sampled(step, every) == next(later)


def test_a_tensor_has_the_same_checksum_in_any_company():
    tensors = [
        tensor_of(size, dtype)
        for size in (300_001, 0, 7, 4096)
        for dtype in (torch.int8, torch.float32)
    ]
    assert CHECKSUMS.of(tensors)() == "".join(map(checksum, tensors))


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.bfloat16, torch.int8])
def test_it_is_the_sketch_that_the_format_defines_in_any_company_and_layout(dtype):
    tensor, expected = tensor_of(70_200, dtype), [0.0] * 16
    for place, value in enumerate(tensor.tolist()):
        row, column, bucket = place // 4096 + 1, place % 4096 + 1, place % 16 + 1
        of_column = signed(mixed(column) * 0x94D049BB133111EB)
        of_row = signed(mixed(row) * mixed(bucket) * 0xBF58476D1CE4E5B9)
        expected[bucket - 1] += value if (of_column < 0) == (of_row < 0) else -value
    turned, before = (
        tensor.view(26, 300, 3, 3).to(memory_format=torch.channels_last),
        tensor.clone(),
    )
    unsound = torch.full((5,), math.nan).to(dtype)
    with torch.autocast("cpu", torch.float16):
        found = sketches(tensor, unsound, tensor[:0], torch.ones(3, dtype=torch.cfloat), turned)
    assert found[0] == pytest.approx(expected, abs=1e-8)
    assert found[4] == pytest.approx(expected, abs=1e-8)
    assert found[2] == (0,) * 16
    assert torch.equal(tensor, before)


@pytest.mark.parametrize("size", [100, 4096, 1_000_000])
@pytest.mark.parametrize("change", ["last bits", "shifted", "scaled"])
def test_the_distance_of_two_sketches_estimates_that_of_the_tensors(size, change):
    a = tensor_of(size, torch.float32)
    b = {"last bits": a.clone(), "shifted": a + 0.5, "scaled": a * 1.01}[change]
    b.view(torch.int32)[:: size // 100 + 1] += 1
    assert 0.5 < math.dist(*sketches(a, b)) / torch.dist(a.double(), b.double()) < 1.6


@pytest.mark.parametrize(
    "dtype", [torch.float64, torch.float32, torch.bfloat16, torch.half, torch.uint8, torch.cfloat]
)
def test_the_c_library_gives_what_torch_does(dtype):
    sizes = (0, 1, 15, 17, 4096, 4097, 9_000_001 if dtype == torch.bfloat16 else 70_001)
    tensors = [tensor_of(size + 1, dtype)[1:] for size in sizes]
    tensors += [tensors[-1][::2], tensors[3].conj(), torch._neg_view(tensors[3])]
    assert native_sums() is not None
    sums, found = Checksums(torch).start(tensors, with_sketches=True)()
    assert sums == Checksums(torch).of(tensors)() == CHECKSUMS.of(tensors)()
    assert found == [pytest.approx(one, abs=1e-6) for one in sketches(*tensors)]
