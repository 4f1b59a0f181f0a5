"""The "npu" device in a training loop: autograd, modules, optimizers and mixed precision."""

import contextlib
import copy
import pickle

import pytest

from simtemu import errors
from tests.support.processes import passes

torch = pytest.importorskip("torch")
nn = torch.nn


def sides(*tensors):
    """Each tensor's side, checked against that of a result: the two differ where tracking is off."""
    assert [each.device for each in tensors] == [torch.empty_like(each).device for each in tensors]
    assert all((each.cpu() is each) != each.is_npu for each in tensors)
    return " ".join(each.device.type for each in tensors)


def leaf(device="npu"):
    return torch.tensor([1.0, 2.0], device=device, requires_grad=True)


BACKWARD_PASSES = {
    "method": lambda y, x: y.sum().backward(),
    "from the host": lambda y, x: y.cpu().sum().backward(),
    "with a seed": lambda y, x: y.backward(torch.ones_like(y)),
    "function": lambda y, x: torch.autograd.backward([y.sum()], inputs=[x]),
    "grad": lambda y, x: torch.autograd.grad(y.cpu().sum(), x, create_graph=True),
}


@pytest.mark.parametrize("run", BACKWARD_PASSES)
@pytest.mark.parametrize("saving", [contextlib.nullcontext, torch.autograd.graph.save_on_cpu])
def test_backward_sees_each_tensor_on_its_side(run, saving):
    seen = []

    class Three(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            y, host = x * 2, x.cpu()
            context.save_for_backward(x, y, x + 1, host)
            return y, host, x * 3

        @staticmethod
        def backward(context, *gradients):
            seen.extend([sides(*gradients), sides(*context.saved_tensors)])
            assert [each.requires_grad for each in context.saved_tensors] == [True, True, False, True]
            return gradients[0] * 2

    x = leaf()
    with saving():
        y = Three.apply(x)[0]
    BACKWARD_PASSES[run](y, x)
    assert seen == ["npu cpu npu", "npu npu npu cpu"]


@pytest.mark.parametrize("run", BACKWARD_PASSES)
def test_tensor_hooks_see_their_tensors_side(run):
    seen = []
    host = leaf("cpu")
    x = host.npu()
    for tensor in (x, host):
        tensor.register_hook(lambda gradient: seen.append(sides(gradient)) or gradient * 2)
    BACKWARD_PASSES[run](x + 1, host)
    assert seen == ["npu", "cpu"]


def test_gradients_are_on_the_side_of_their_inputs():
    x, host, unused = leaf(), leaf("cpu"), leaf()
    gradients = torch.autograd.grad((x + host.npu()).sum(), [x, host, unused], materialize_grads=True)
    assert sides(*gradients) == "npu cpu npu"
    assert [each.tolist() for each in gradients] == [[1, 1], [1, 1], [0, 0]]
    named = torch.autograd.grad((x + host.npu()).sum(), {"x": x, "host": host})
    assert sides(named["x"], named["host"]) == "npu cpu"
    seen = []
    x.register_post_accumulate_grad_hook(lambda tensor: seen.append(sides(tensor, tensor.grad)))
    (x + host.npu()).backward(torch.ones(2, device="npu"))
    assert (seen, sides(x.grad, host.grad)) == (["npu npu"], "npu cpu")


def test_module_hooks():
    seen = []
    layer = nn.Linear(2, 2).npu()
    layer.register_forward_hook(lambda module, inputs, output: seen.append(sides(*inputs, output)))
    layer.register_full_backward_pre_hook(lambda module, outputs: seen.append(sides(*outputs)))
    layer.register_full_backward_hook(lambda module, inputs, outputs: seen.append(sides(*inputs, *outputs)))
    layer(leaf()).sum().backward()
    assert seen == ["npu npu", "npu", "npu npu"]


def test_saved_tensor_hooks_can_offload():
    seen = []

    def pack(tensor):
        seen.append(sides(tensor))
        return tensor.cpu()

    x = leaf()
    with torch.autograd.graph.saved_tensors_hooks(pack, lambda tensor: tensor.npu()):
        y = (x * x).relu()
    x.data.zero_()
    y.sum().backward()
    assert (seen, x.grad.tolist()) == (["npu"] * 3, [2, 4])


@pytest.mark.parametrize("reentrant", [False, True])
@pytest.mark.parametrize("mixed", [False, True])
def test_a_checkpoint_recomputes_on_the_device(reentrant, mixed):
    from torch.utils.checkpoint import checkpoint

    seen = []

    def block(x):
        hidden = layer(x)
        seen.append((sides(x, hidden), hidden.dtype))
        return nn.functional.dropout(hidden).tanh()

    def gradient(call):
        torch.manual_seed(0)
        x = leaf()
        with torch.autocast("npu", enabled=mixed):
            y = call(block, call(block, x))
        y.sum().backward()
        return sides(x.grad), x.grad.tolist()

    layer = nn.Linear(2, 2).npu()
    expected = gradient(lambda function, x: function(x))
    assert gradient(lambda function, x: checkpoint(function, x, use_reentrant=reentrant)) == expected
    assert seen == [("npu npu", torch.float16 if mixed else torch.float32)] * 6


@pytest.mark.filterwarnings("ignore:`torch.jit.script` is deprecated")
def test_gradcheck():
    class Square(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            context.save_for_backward(x)
            context.save_for_forward(x, x)
            return x * x

        @staticmethod
        def jvp(context, tangent):
            return tangent * sum(context.saved_tensors)

        @staticmethod
        def backward(context, gradient):
            assert gradient.is_npu
            return 2 * gradient * context.saved_tensors[0]

    x = leaf().double()
    assert torch.autograd.gradcheck(Square.apply, x, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(Square.apply, x)


def test_a_module_moves_with_its_parameters_buffers_and_gradients():
    model = nn.BatchNorm1d(2)
    weight, on_host = model.weight, model.weight.detach()
    model(torch.eye(2)).sum().backward()
    for move, side in [(nn.Module.npu, "npu"), (nn.Module.double, "npu"), (nn.Module.cpu, "cpu")]:
        move(model)
        assert model.weight is weight and isinstance(weight, nn.Parameter) and weight.is_leaf
        assert (
            sides(weight, weight.grad, model.running_mean, model.state_dict()["bias"]).split() == [side] * 4
        )
        assert not isinstance(weight * 2, nn.Parameter)
    assert type(weight) is nn.Parameter and weight.data_ptr() != on_host.data_ptr()


def test_a_module_is_built_on_meta_and_then_given_memory():
    assert sides(nn.Linear(2, 2, device="meta").to_empty(device="npu").weight) == "npu"


def test_a_parameter_that_cannot_move_is_named():
    with pytest.warns(UserWarning, match="class UninitializedParameter on the npu"):
        nn.LazyLinear(2).npu()


@pytest.mark.parametrize("device", ["cpu", "npu"])
def test_a_compiled_module_gives_the_eager_result(device):
    class Twice(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            return x * 2

        @staticmethod
        def backward(context, gradient):
            return gradient * 2

    def gradient(function):
        x = leaf(device)
        function(x).sum().backward()
        return sides(x.grad), x.grad.tolist()

    def model(x):
        return Twice.apply(layer(x))

    layer = nn.Linear(2, 2).to(device)
    assert gradient(torch.compile(model, backend="aot_eager", fullgraph=device == "cpu")) == gradient(model)


def test_copies_of_a_module_keep_their_parameters():
    model = nn.Linear(2, 2).to("npu")
    model.weight.tag = "kept"
    for twin, side in [(copy.deepcopy(model), "npu"), (pickle.loads(pickle.dumps(model)), "cpu")]:
        assert isinstance(twin.weight, nn.Parameter) and twin.weight.requires_grad
        assert (sides(twin.weight), twin.weight.tag) == (side, "kept")
        assert twin.weight.tolist() == model.weight.tolist()
    model.load_state_dict(nn.Linear(2, 2).state_dict())
    assert sides(model.weight) == "npu"


@pytest.mark.parametrize(
    ("name", "settings", "state"),
    [
        ("SGD", {"momentum": 0.9}, "momentum_buffer"),
        ("Adam", {"foreach": True}, "exp_avg"),
        ("AdamW", {"fused": True}, "exp_avg"),
    ],
)
def test_training_gives_the_hosts_weights(name, settings, state):
    def train(device):
        torch.manual_seed(0)
        model = nn.Sequential(
            nn.Embedding(5, 4), nn.TransformerEncoderLayer(4, 2, 8), nn.Conv1d(3, 3, 1), nn.Flatten()
        ).to(device)
        optimizer = getattr(torch.optim, name)(model.parameters(), lr=0.1, **settings)
        for _ in range(2):
            optimizer.zero_grad()
            tokens = torch.randint(5, (2, 3), device=device)
            nn.functional.cross_entropy(model(tokens), tokens[:, 0]).backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0, foreach=False)
            optimizer.step()
            optimizer.load_state_dict(optimizer.state_dict())
        for weight in model.parameters():
            assert sides(weight, weight.grad, optimizer.state[weight][state]).split() == [device] * 3
        return [weight.tolist() for weight in model.parameters()]

    assert train("npu") == train("cpu")


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_autocast_changes_operations_on_its_own_side(dtype):
    torch.manual_seed(0)
    host = torch.randn(4, 4)
    x, low = host.npu(), host.to(dtype)
    with torch.autocast("npu", dtype):
        product = x @ x
        lowered = [product, nn.functional.linear(x, x), x.mv(x[0]), product.relu(), product.sum(dtype=dtype)]
        lowered.append(nn.LSTM(4, 2).npu()(x)[0])
        kept = [host @ host, x + x, product.softmax(0), product.sum(), product**2, product.exp()]
        kept += [nn.functional.layer_norm(product, [4]), nn.functional.mse_loss(product, product)]
        with torch.autocast("npu", enabled=False):
            kept.append(x @ x)
    with torch.autocast("cpu", dtype):
        lowered.append(host @ host)
        kept.append(x @ x)
    assert [each.dtype for each in lowered] == [dtype] * len(lowered)
    assert [each.dtype for each in kept] == [torch.float32] * len(kept)
    assert (sides(product), product.tolist()) == ("npu", (low @ low).tolist())


def test_the_amp_module_may_be_imported_before_torch():
    source = "import simtemu; simtemu.install(); import torch_npu.npu.amp as a, torch; "
    assert passes("-c", source + "print(a is torch.npu.amp)") == "True\n"


def test_the_amp_module():
    from torch.npu.amp import autocast
    from torch_npu.npu.amp import custom_bwd, custom_fwd

    seen = []

    class InFloat32(torch.autograd.Function):
        @staticmethod
        @custom_fwd(cast_inputs=torch.float32)
        def forward(context, x):
            seen.append((x @ x).dtype)
            return x.clone()

        @staticmethod
        @custom_bwd
        def backward(context, gradient):
            seen.append((gradient @ gradient).dtype)
            return gradient

    x = torch.eye(2, device="npu", requires_grad=True)
    with autocast():
        assert (x @ x).dtype == torch.float16
        InFloat32.apply(x @ x).sum().backward()
    assert seen == [torch.float32] * 2
    with pytest.raises(errors.NotSupported, match="dynamic=False"):
        torch.npu.amp.GradScaler(dynamic=False)


@pytest.mark.parametrize(
    "make", [lambda **k: torch.npu.amp.GradScaler(**k), lambda **k: torch.GradScaler("npu", **k)]
)
def test_a_scaler_skips_the_step_that_overflows(make):
    weight = nn.Parameter(torch.ones(1, 1, device="npu"))
    optimizer, scaler = torch.optim.SGD([weight], lr=0.25), make(init_scale=2.0**16)
    history = []
    for _ in range(2):
        optimizer.zero_grad()
        with torch.autocast("npu"):
            loss = (weight @ torch.ones(1, 1, device="npu")).sum()
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        history.append((weight.item(), scaler.get_scale()))
    assert history == [(1, 2**15), (0.75, 2**15)]
