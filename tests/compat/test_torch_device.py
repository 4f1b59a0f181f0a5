"""The "npu" device: where tensors end up, which moves copy, and that the rest of torch is unharmed."""

import copy
import io
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

torch = pytest.importorskip("torch")
zeros_imported_before_install = torch.zeros


def side(tensor):
    return tensor.device.type


FACTORIES = {
    "arange": lambda **where: torch.arange(6, **where),
    "as_tensor": lambda **where: torch.as_tensor(np.arange(3.0), **where),
    "as_tensor of a list": lambda **where: torch.as_tensor([1, 2], dtype=torch.int8, **where),
    "asarray": lambda **where: torch.asarray(np.arange(3), **where),
    "empty": lambda **where: torch.empty(2, 3, **where).fill_(1),
    "empty_like of meta": lambda device="cpu": torch.empty_like(
        torch.ones(2, device="meta"), device=device
    ).fill_(1),
    "empty_permuted": lambda **where: torch.empty_permuted((2, 3), (1, 0), **where).fill_(1),
    "empty_strided": lambda **where: torch.empty_strided((2, 3), (1, 2), **where).fill_(1),
    "eye": lambda **where: torch.eye(3, **where),
    "full": lambda **where: torch.full((2,), 2**32 - 1, dtype=torch.uint32, **where),
    "full_like": lambda **where: torch.full_like(torch.ones(2), 7, **where),
    "hann_window": lambda **where: torch.hann_window(4, periodic=False, **where),
    "kaiser_window": lambda **where: torch.kaiser_window(4, **where),
    "linspace": lambda **where: torch.linspace(-1, 1, 5, dtype=torch.float16, **where),
    "logspace": lambda **where: torch.logspace(-1, 1, 5, **where),
    "new_full": lambda **where: torch.ones(2).new_full((3,), 4, **where),
    "new_tensor": lambda **where: torch.ones(2).new_tensor([1, 2], **where),
    "normal": lambda **where: torch.normal(0, 1, (3,), **where),
    "ones": lambda **where: torch.ones(2, dtype=torch.bfloat16, **where),
    "rand": lambda **where: torch.rand(3, **where),
    "randint": lambda **where: torch.randint(0, 99, (4,), dtype=torch.uint16, **where),
    "randn": lambda **where: torch.randn(3, requires_grad=True, **where),
    "randn_like": lambda **where: torch.randn_like(torch.ones(2), **where),
    "randperm": lambda **where: torch.randperm(9, **where),
    "scalar_tensor": lambda **where: torch.scalar_tensor(3, **where),
    "tensor": lambda **where: torch.tensor([[2**64 - 1]], dtype=torch.uint64, **where),
    "tensor of an array": lambda **where: torch.tensor(np.arange(3), **where),
    "tril_indices": lambda **where: torch.tril_indices(3, 3, **where),
    "zeros": lambda **where: zeros_imported_before_install(4, dtype=torch.float8_e5m2, **where),
}


@pytest.mark.parametrize("name", FACTORIES)
def test_a_factory_makes_on_the_device_what_it_makes_on_the_host(name):
    torch.manual_seed(1)
    expected = FACTORIES[name]()
    assert side(expected) == "cpu"
    for device in ("npu", "npu:0", torch.device("npu:0"), torch.device("npu", 0), 0):
        torch.manual_seed(1)
        made = FACTORIES[name](device=device)
        assert made.device == torch.device("npu:0")
        assert made.is_npu and not expected.is_npu
        assert (made.dtype, made.tolist()) == (expected.dtype, expected.tolist())
        assert (made.is_leaf, made.requires_grad) == (expected.is_leaf, expected.requires_grad)


def moves_to(device):
    def there():
        return torch.zeros(1, device=device)

    return [
        lambda x: x.to(device),
        lambda x: x.to(device=device),
        lambda x: x.to(torch.device(device), torch.float32),
        lambda x: x.to(device, dtype=torch.float32, non_blocking=True),
        lambda x: x.to(device, torch.float32, False, False),
        lambda x: x.to(there().device),
        lambda x: x.to(there()),
        lambda x: x.type_as(there()),
        lambda x: x.cpu() if device == "cpu" else x.npu(),
        lambda x: x.cpu(memory_format=torch.preserve_format) if device == "cpu" else x.npu(0),
    ]


@pytest.mark.parametrize("source", ["cpu", "npu"])
@pytest.mark.parametrize("target", ["cpu", "npu"])
def test_a_move_copies_exactly_when_it_changes_sides(source, target):
    for number, move in enumerate(moves_to(target)):
        original = torch.ones(3, device=source)
        moved = move(original)
        moved += 1
        assert (side(original), side(moved)) == (source, target), number
        assert original.tolist() == [2 if source == target else 1] * 3, number


def test_to_takes_dtypes_and_copy_on_the_device():
    x = torch.ones(2, device="npu")
    assert (side(x.to(torch.int8)), x.to(torch.int8).dtype) == ("npu", torch.int8)
    assert (side(x.to("cpu", torch.int8)), x.to("cpu", torch.int8).dtype) == ("cpu", torch.int8)
    assert x.to(torch.float32) is x
    assert x.to("npu", copy=True).data_ptr() != x.data_ptr()
    assert x.to(torch.float32, False, True).data_ptr() != x.data_ptr()
    assert side(x.to("meta")) == "meta"


def test_an_array_is_not_shared_with_the_device():
    array = np.zeros(2, np.float32)
    for tensor in (torch.as_tensor(array, device="npu"), torch.from_numpy(array).npu()):
        tensor += 1
        tensor.cpu().numpy()[:] = 5
        assert (array.tolist(), tensor.tolist()) == ([0, 0], [1, 1])


def test_results_and_views_stay_on_the_device():
    x = torch.arange(6.0, device="npu").reshape(2, 3)
    results = [
        *(x + 1, 2**x, x @ x.T, x[0], x[x > 1], x.view(torch.uint8), x.data, x.detach(), x.half()),
        *(torch.cat([x, x]), torch.empty_like(x), x.new_zeros(2), x.new_tensor([1]), torch.as_tensor(x)),
        *(torch.nn.functional.softmax(x, 1), x * torch.tensor(2), copy.copy(x), copy.deepcopy(x)),
        *(*x.sort(), *x.split(1), *x),
    ]
    assert [side(result) for result in results] == ["npu"] * len(results)
    assert all(result.cpu().data_ptr() != result.data_ptr() for result in results)
    assert side(torch.empty_like(x, device="cpu")) == side(x.new_zeros(1, device="cpu")) == "cpu"


def test_host_memory_stays_on_the_host():
    host, x = torch.zeros(3), torch.ones(3, device="npu")
    results = [host.copy_(x), torch.add(x, x, out=host), host.view_as(x), host.expand_as(x), host]
    assert [side(result) for result in results] == ["cpu"] * len(results)
    assert host.tolist() == [2, 2, 2]


def test_the_device_works_in_other_threads_and_as_the_default():
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(lambda: side(torch.ones(1, device="npu") + torch.ones(1).npu())).result() == "npu"
    with torch.device("npu:0"):
        made = [torch.ones(1), torch.tensor([1]), torch.ones(1, device="cpu"), torch.ones(1).cpu()]
    assert [side(tensor) for tensor in made] == ["npu", "npu", "cpu", "cpu"]


def test_a_tensor_names_the_current_device():
    with torch.npu.device("npu:3"):
        assert torch.ones(1, device="npu:3").device == torch.device("npu:3")
    assert torch.npu.current_device() == 0


def test_comparisons_pass_and_fail_across_sides():
    host = torch.tensor([1, 2**32 - 1], dtype=torch.uint32)
    for actual, expected in [(host.npu(), host.npu()), (host.npu(), host), (host, host.npu())]:
        assert torch.equal(actual, expected)
        torch.testing.assert_close(actual, expected, rtol=0, atol=0)
    with pytest.raises(AssertionError, match="Mismatched elements: 1 / 2"):
        torch.testing.assert_close(torch.tensor([1.0, 2.0]).npu(), torch.tensor([1.0, 3.0]).npu())


def test_seeds_and_generators():
    def draw(generator=None):
        return torch.randn(3, device="npu", generator=generator).tolist()

    for seed in (torch.manual_seed, torch.npu.manual_seed, torch.npu.manual_seed_all):
        seed(5)
        assert draw() == draw(torch.Generator(device="npu:0").manual_seed(5)) != draw()
    with torch.random.fork_rng():
        forked = draw()
    assert draw() == forked
    assert isinstance(torch.default_generator, torch.Generator)
    assert pickle.loads(pickle.dumps(torch.Generator().manual_seed(7))).initial_seed() == 7


def test_gradients_cross_sides():
    host = torch.tensor([1.0, 2.0], requires_grad=True)
    weight = torch.tensor([3.0, 4.0], device="npu", requires_grad=True)
    (host.npu() * weight).cpu().sum().backward()
    assert (side(host.grad), host.grad.tolist()) == ("cpu", [3, 4])
    assert (side(weight.grad), weight.grad.tolist()) == ("npu", [1, 2])
    twin = copy.deepcopy(weight)
    assert twin.requires_grad and twin.grad.tolist() == [1, 2] and twin.data_ptr() != weight.data_ptr()


def test_a_model_trains_alike_on_either_side():
    def train(device):
        torch.manual_seed(0)
        model = torch.nn.Sequential(torch.nn.Linear(2, 2).to(device), torch.nn.Linear(2, 1, device=device))
        for batch in torch.utils.data.DataLoader(torch.randn(4, 2), batch_size=2, pin_memory=True):
            model(batch.to(device)).sum().backward()
        assert side(model(batch.to(device))) == device
        return [parameter.grad.tolist() for parameter in model.parameters()]

    assert train("npu") == train("cpu")
    assert side(torch.nn.ReLU().npu()(torch.ones(1).npu())) == "npu"


def test_saved_tensors_load_on_the_host_and_without_simtemu():
    x = torch.arange(3, device="npu")
    assert b"simtemu" not in pickle.dumps(x)
    file = io.BytesIO()
    torch.save({"x": x}, file)
    for location in (None, "cpu", "npu:0"):
        file.seek(0)
        loaded = torch.load(file, map_location=location)["x"]
        assert (side(loaded), loaded.tolist()) == ("cpu", [0, 1, 2])


def test_printing():
    x = torch.tensor([1, 2], dtype=torch.int8, device="npu")
    assert repr(x) == str(x) == f"{x}" == "tensor([1, 2], device='npu:0', dtype=torch.int8)"
    assert f"{x.sum() / 2:.2f}" == "1.50"
    weight = torch.ones(1, device="npu", requires_grad=True)
    assert repr(weight) == "tensor([1.], device='npu:0', requires_grad=True)"
    assert repr(weight * 2) == "tensor([2.], device='npu:0', grad_fn=<MulBackward0>)"


@pytest.mark.parametrize("name", ["uint16", "uint32", "uint64"])
def test_unsigned_operations_on_the_device_equal_numpy(name):
    def operations(xp, a, b):
        a[b > 2] = 7
        b += a
        return [
            *(a + b, a - b, 3 - a, a // b, a % b, ~a, a << 9, a >> 1, a < b, xp.maximum(a, b), a.max()),
            *(a.argmax(), xp.where(a)[0], xp.flip(a, (0,)), a, b),
        ]

    dtype, top = getattr(torch, name), min(np.iinfo(name).max, 2**62)
    a, b = np.array([0, top, 5, 9], name), np.array([1, 2, 3, 1], name)
    b[1] = 0 if name != "uint64" else 1
    actual = operations(torch, torch.tensor(a, device="npu"), torch.tensor(b, device="npu"))
    for number, (tensor, array) in enumerate(zip(actual, operations(np, a, b), strict=True)):
        assert side(tensor) == "npu"
        assert (tensor.numpy().dtype, tensor.tolist()) == (array.dtype, array.tolist()), number
    steps = torch.arange(2, 7, 2, dtype=dtype, device="npu")
    assert (side(steps), steps.dtype, steps.tolist()) == ("npu", dtype, [2, 4, 6])
    largest = steps.max(0)
    assert (largest.values.dtype, largest.indices.dtype, largest.indices.item()) == (dtype, torch.int64, 2)


def test_an_unsigned_operation_that_int64_would_get_wrong_is_refused():
    with pytest.raises(NotImplementedError, match="UInt64"):
        torch.tensor([2**63, 1], dtype=torch.uint64, device="npu").max()
