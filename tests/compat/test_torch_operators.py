"""`torch.library` operators on the "npu" device."""

import itertools

import pytest

import simtemu.language as pl
from simtemu import errors

torch = pytest.importorskip("torch")

_numbers = itertools.count()


@pytest.fixture
def library():
    """A new namespace with the operator `f(x)`, which has no kernel yet."""
    with torch.library._scoped_library(f"simtemu_test_{next(_numbers)}", "DEF") as made:
        made.define("f(Tensor x) -> Tensor")
        made.ops = getattr(torch.ops, made.ns)
        yield made


def custom_op(**keywords):
    return torch.library.custom_op(f"simtemu_test::f{next(_numbers)}", **{"mutates_args": (), **keywords})


def placed(tensor):
    return tensor.device.type, tensor.tolist()


@pl.jit(mode="simt", max_threads=4)
def multiply(x: pl.Tensor[[4], pl.DT_FP32], y: pl.Tensor[[4], pl.DT_FP32], out: pl.Tensor[[4], pl.DT_FP32]):
    i = pl.simt.thread_idx().x
    out[i] = x[i] * y[i]


def product_operator():
    @custom_op(device_types="npu")
    def product(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        out = torch.empty_like(x)
        assert x.is_npu and y.is_npu and out.is_npu
        multiply[1, 4](x.contiguous(), y.contiguous(), out)
        return out

    def backward(context, gradient):
        x, y = context.saved_tensors
        return product(gradient, y), product(gradient, x)

    product.register_fake(lambda x, y: torch.empty_like(x))
    product.register_autograd(
        backward, setup_context=lambda ctx, inputs, output: ctx.save_for_backward(*inputs)
    )
    return product


@pytest.mark.parametrize("key", ["NPU", "PrivateUse1", "AutogradNPU"])
@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad])
def test_the_side_chooses_the_kernel(library, key, mode):
    library.impl("f", lambda x: x * 3, "CPU")
    library.impl("f", lambda x: x * 2, key)
    with mode():
        for operator in (library.ops.f, library.ops.f.default):
            assert placed(operator(torch.ones(1, device="npu"))) == ("npu", [2])
            assert placed(operator(x=torch.ones(1, device="npu"))) == ("npu", [2])
            assert placed(operator(torch.ones(1))) == ("cpu", [3])


def test_overloads_lists_and_inference_mode(library):
    library.define("f.many(Tensor[] xs, *, int by=1) -> (Tensor, Tensor)")
    torch.library.impl(
        f"{library.ns}::f.many", "npu", lambda xs, by=1: (sum(xs) * by, xs[0].cpu()), lib=library
    )
    with torch.inference_mode():
        total, first = library.ops.f([torch.ones(1, device="npu")] * 2, by=3)
    assert (placed(total), placed(first)) == (("npu", [6]), ("cpu", [1]))


def test_a_kernel_for_the_device_alone_refuses_host_tensors(library):
    library.impl("f", lambda x: x * 2, "NPU")
    with pytest.raises(NotImplementedError, match="'CPU' backend"):
        library.ops.f(torch.ones(1))


def test_without_a_kernel_for_the_device_the_one_for_the_cpu_runs(library):
    library.impl("f", lambda x: torch.from_numpy(x.numpy() * 3), "CPU")
    assert placed(library.ops.f(torch.ones(1, device="npu"))) == ("npu", [3])


@pytest.mark.parametrize("key", ["NPU", "CompositeExplicitAutograd", "CompositeImplicitAutograd"])
def test_moves_inside_a_kernel_copy(library, key):
    def kernel(x):
        host = x.cpu()
        host += 1
        assert [each.device.type for each in (x, x + 1, host, host + 1)] == ["npu", "npu", "cpu", "cpu"]
        return host.to(x.device)

    library.impl("f", kernel, key)
    x = torch.ones(1, device="npu")
    assert (placed(library.ops.f(x)), placed(x)) == (("npu", [2]), ("npu", [1]))


def test_an_autograd_kernel_reaches_the_kernel_below_it(library):
    class Twice(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            with torch._C._AutoDispatchBelowAutograd():
                return library.ops.f(x)

        @staticmethod
        def backward(context, gradient):
            return library.ops.f(gradient) + 5

    library.impl("f", lambda x: x * 2, "NPU")
    library.impl("f", Twice.apply, "AutogradNPU")
    x = torch.ones(1, device="npu", requires_grad=True)
    library.ops.f(x).backward()
    assert placed(x.grad) == ("npu", [7])


@pytest.mark.parametrize("key", ["Autograd", "AutogradNPU", "AutocastNPU", "ADInplaceOrView"])
def test_a_key_may_fall_through(library, key):
    library.impl("f", lambda x: x * 2, "NPU")
    library.impl("f", torch.library.fallthrough_kernel, key)
    with torch.autocast("npu"):
        assert placed(library.ops.f(torch.ones(1, device="npu"))) == ("npu", [2])


def test_a_custom_op_launches_kernels_forward_and_backward():
    product = product_operator()
    x = torch.tensor([1.0, 2, 3, 4], device="npu", requires_grad=True)
    cube = product(product(x, x), x)
    (slope,) = torch.autograd.grad(cube.sum(), x, create_graph=True)
    slope.cpu().sum().backward()
    assert [placed(each) for each in (cube, slope, x.grad)] == [
        ("npu", [1, 8, 27, 64]),
        ("npu", [3, 12, 27, 48]),
        ("npu", [6, 12, 18, 24]),
    ]


def test_custom_ops_that_mutate_and_that_make():
    @custom_op(device_types="npu", mutates_args=["x"])
    def square(x: torch.Tensor) -> None:
        multiply[1, 4](x, x, x)

    @custom_op(device_types="npu")
    def count(size: int, device: torch.device) -> torch.Tensor:
        return torch.arange(float(size), device=device)

    x = count(4, torch.device("npu"))
    version = x._version
    square(x)
    assert placed(x) == ("npu", [0, 1, 4, 9]) and x._version > version
    assert set(torch.library.opcheck(square, (x,)).values()) == {"SUCCESS"}


def test_an_operator_takes_part_in_autocast():
    @custom_op(device_types="npu")
    def copy(x: torch.Tensor) -> torch.Tensor:
        return x.clone()

    copy.register_autocast("npu", torch.bfloat16)
    x = torch.ones(1, device="npu")
    with torch.autocast("npu"):
        assert copy(x).dtype == torch.bfloat16
    assert copy(x).dtype == torch.float32


@pytest.mark.parametrize("requires_grad", [False, True])
def test_opcheck_passes_a_correct_operator(requires_grad):
    x, y = (torch.arange(4.0, device="npu", requires_grad=requires_grad) for _ in range(2))
    assert list(torch.library.opcheck(product_operator(), (x, y)).values()) == ["SUCCESS"] * 4


@pytest.mark.parametrize(
    ("test", "kernel", "fake", "words"),
    [
        ("test_schema", lambda x: x.detach().add_(1).clone(), torch.empty_like, "mutat"),
        ("test_faketensor", lambda x: x.detach() * 2, lambda x: x.new_empty(9), "mismatched"),
        ("test_faketensor", lambda x: x.detach().cpu(), torch.empty_like, "mismatched"),
        ("test_autograd_registration", lambda x: x * 2, torch.empty_like, "no autograd kernel"),
    ],
)
def test_opcheck_finds_a_faulty_operator(library, test, kernel, fake, words):
    library.impl("f", kernel, "NPU")
    torch.library.register_fake(f"{library.ns}::f", fake, lib=library)
    x = torch.ones(2, device="npu", requires_grad=True)
    with pytest.raises(Exception, match=f"{test} failed.*{words}"):
        torch.library.opcheck(library.ops.f.default, (x,), test_utils=test)


def test_replacing_one_of_torchs_own_kernels_is_refused():
    with (
        torch.library._scoped_library("aten", "IMPL") as aten,
        pytest.raises(errors.NotSupported, match="npu kernel of torch's own operator relu"),
    ):
        aten.impl("relu", torch.abs, "NPU")
